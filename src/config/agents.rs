//! `[agents.<name or glob>]`

use super::bans::Bans;
use super::document::{Item, pattern, restriction};
use super::keys::{Keys, keys};
use super::model::ModelConfig;
use super::names::check_name;
use super::network::HostGrant;
use super::patterns::{action_restriction, namespace_pattern};
use super::repeats::RepeatLimit;
use super::sandbox::SandboxConfig;
use super::supervision::Supervision;
use super::{bans, guard, limits, model, quota, repeats, sandbox, supervision};
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Grants, OPERATOR, Pattern};

pub const KEYS: &[Keys] = &[OWN_KEYS, guard::KEYS, repeats::KEYS, bans::KEYS, supervision::KEYS];
const OWN_KEYS: Keys = keys! {
    /// Patterns for what it may see, read and run, such as "tools/github/issues".
    allow: List(&Text),
    /// Patterns for what it may see and read. Only actions whose effect is `read` are there.
    read: List(&Text),
    /// As `allow`, and it may write what is under `memory/shared` or `memory/agents`.
    write: List(&Text),
    /// Patterns for the granted GraphQL actions that take `--select`.
    select: List(&Text),
    /// Patterns for what it cannot see at all, whatever the other keys grant.
    hide: List(&Text),
    /// Patterns for actions that run only with `--confirm`.
    confirm: List(&Text),
    /// Patterns for actions that run only once a person has approved the request.
    ask: List(&Text),
    /// Each narrows the arguments of some actions, or caps their calls.
    limits: List(&Table(&[limits::KEYS])),
    /// Those of its restrictions, such as `hide`, `ask` and `private`, that need not match anything.
    may_match_nothing: List(&Text),
    /// The most that its `memory` and `pad` may hold together, such as "500MB". Its old versions, blobs
    /// and uploads are bounded by it too.
    quota: Size,
    /// Folders, variables and limits for its runs.
    sandbox: Table(&[sandbox::KEYS]),
    /// The hosts that its runs may reach, such as "*.example.com" or "localhost:8080".
    network: List(&Text),
    /// Its own credentials, by source, so that a service's log names this agent.
    credentials: Map(&Table(&[super::own_credentials::KEYS])),
    /// Its model's API, which its runs reach without holding the key.
    model: Table(model::KEYS),
};

#[derive(Clone)]
pub struct AgentConfig {
    pub name: String,
    /// Set where the name has a wildcard.
    pub glob: Option<Pattern>,
    pub grants: Grants,
    pub quota: Option<u64>,
    pub repeat_limit: Option<RepeatLimit>,
    pub sandbox: SandboxConfig,
    pub bans: Bans,
    pub network: Vec<HostGrant>,
    pub model: Option<ModelConfig>,
    pub supervision: Supervision,
}

impl AgentConfig {
    pub fn read(item: &Item) -> Result<Self> {
        let glob = read_glob(item.name).map_err(|why| item.error(why))?;
        let table = item.table_of(KEYS)?;
        let mut grants = Grants {
            allow: table.list("allow", namespace_pattern)?,
            read: table.list("read", namespace_pattern)?,
            write: table.list("write", namespace_pattern)?,
            select: table.list("select", namespace_pattern)?,
            hide: Vec::new(),
            confirm: table.list("confirm", action_restriction)?,
            ask: table.list("ask", action_restriction)?,
            limits: table.list("limits", limits::limit)?,
            may_match_nothing: table.list("may_match_nothing", pattern)?,
            guard: guard::read(&table)?,
        };
        grants.hide = table.list("hide", |item| {
            let hide = namespace_pattern(item).and_then(|_| restriction(item))?;
            grants.check_hide(&hide).map_err(|why| item.error(why))?;
            Ok(hide)
        })?;
        let quota = table.optional("quota", quota::size)?;
        let sandbox = SandboxConfig::read(&table)?;
        let repeat_limit = RepeatLimit::read(&table)?;
        let network = table.list("network", HostGrant::read)?;
        let model = table.optional("model", ModelConfig::read)?;
        let name = item.name.to_owned();
        let supervision = Supervision::read(&table)?;
        let bans = Bans::read(&table)?;
        Ok(Self {
            name,
            glob,
            sandbox,
            bans,
            grants,
            quota,
            network,
            model,
            supervision,
            repeat_limit,
        })
    }
}

fn read_glob(name: &str) -> Result<Option<Pattern>, String> {
    if name == OPERATOR {
        return Err("the operator is built in and sees everything; choose another name".into());
    }
    if name.contains(['*', '?', '[', '{']) && !name.contains('/') {
        return Pattern::new(name).map(Some);
    }
    check_name(name).map(|()| None)
}
