//! `ban`, `default_bans` and `on_ban`

use std::sync::LazyLock;

use super::document::{Item, Table, boolean};
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;
use ctxfs_core::policy::Ban;
use ctxfs_core::run::Start;

pub const KEYS: Keys = keys! {
    /// Commands that its runs may not start, such as "npm publish".
    ban: List(&Text),
    /// Whether the built-in bans apply too, such as "git push --force".
    default_bans: Boolean = true,
    /// Whether a banned command is only refused, or also ends the run.
    on_ban: Word(&["refuse", "stop"]) = "refuse",
};

static USUAL: LazyLock<Vec<Ban>> = LazyLock::new(|| {
    let rules = [
        "git reset --hard",
        "git clean --force",
        "git push --force",
        "git push --mirror",
        "git push +*",
        "rm -r /",
        "rm -r /workspace",
        "rm -r /workspace/.git",
        "rm -r /home/agent",
        "rm -r /context",
        "rm -r /context/memory",
    ];
    rules.into_iter().flat_map(Ban::new).collect()
});

/// For the operator, and for an agent that the config no longer names.
pub static DEFAULT: Bans = Bans { own: Vec::new(), is_without_usual: false, ends_run: false };

#[derive(Clone, Default)]
pub struct Bans {
    own: Vec<Ban>,
    is_without_usual: bool,
    pub ends_run: bool,
}

impl Bans {
    pub(super) fn read(agent: &Table) -> Result<Self> {
        let ban = |item: &Item| Ban::new(item.string()?).map_err(|why| item.error(why));
        let ends_run = |item: &Item| match item.string()? {
            "refuse" => Ok(false),
            "stop" => Ok(true),
            _ => Err(item.error(r#"expected "refuse", or "stop" to end the run as well"#)),
        };
        Ok(Self {
            own: agent.list("ban", ban)?,
            is_without_usual: !agent.or_default(KEYS, "default_bans", boolean)?,
            ends_run: agent.or_default(KEYS, "on_ban", ends_run)?,
        })
    }

    /// Whether the operator has asked for more than the defaults, and so counts on them.
    pub fn are_required(&self) -> bool {
        !self.own.is_empty() || self.ends_run
    }

    pub fn against(&self, start: &Start) -> Option<&str> {
        let usual = USUAL.iter().filter(|_| !self.is_without_usual);
        self.own.iter().chain(usual).find(|ban| ban.matches(start)).map(|ban| ban.text.as_str())
    }
}
