//! What one agent can see, write and run, and what its limits hide.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::service::patterns::Inventory;
use ctxfs_core::action::{Action, CallOption, Effect};
use ctxfs_core::policy::{Access, GuardRules, Limit, Pattern, Policy};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::count;
use ctxfs_protocol::variables;
use ctxfs_sources::effect::sounds_like_a_read;
use ctxfs_vfs::call::{hidden_for_lack, offer};

/// Each list holds lines for a person.
pub struct AgentAccess {
    pub agent: Arc<str>,
    pub visible: Vec<String>,
    pub hidden: Vec<String>,
    pub writable: Vec<String>,
    pub runnable: Vec<String>,
    pub left_out_by_read: Vec<String>,
    /// Each limit's pattern, with its conditions and what it hides.
    pub limits: Vec<(String, Vec<String>)>,
    /// Whether it is on, and its rules.
    pub guard: Vec<String>,
    /// By a run's network.
    pub reachable: Vec<String>,
    pub model_error: Option<String>,
}

impl AgentAccess {
    pub(in crate::service) fn of(
        inventory: &Inventory,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Self {
        let agent = policy.agent();
        let grants = policy.grants();
        let own = ["state".to_owned(), format!("history/{agent}")];
        let others = grants.granted().filter(|grant| !starts_with(grant, &["tools", "knowledge"]));
        let visible = own
            .into_iter()
            .chain(documents(inventory, policy))
            .chain(others.map(Pattern::to_string));
        let shared = grants.write.iter().filter(|it| may_be_memory(it)).map(Pattern::to_string);
        let offered = inventory.actions.iter().filter_map(|action| offer(policy, action));
        let runnable = offered.map(|it| format!("{} ({})", it.path(), gates(policy, &it)));
        let limit = |limit: &Limit| (limit.path.to_string(), effects(inventory, policy, limit));
        let hosts = inventory.config.host_grants(agent);
        let model = inventory.config.model_settings(agent, &variables(inventory.config), secrets);
        let urls = model.iter().flatten().map(|model| secrets.mask(model.url.as_str()));
        let urls = urls.map(|url| format!("{url} (its model)"));
        Self {
            agent: agent.clone(),
            visible: Vec::from_iter(visible.collect::<IndexSet<_>>()),
            hidden: grants.hide.iter().map(Pattern::to_string).collect(),
            writable: ["memory", "pad"].map(String::from).into_iter().chain(shared).collect(),
            runnable: ["tools/ctx (built in)".to_owned()].into_iter().chain(runnable).collect(),
            left_out_by_read: left_out_by_read(inventory, policy),
            limits: grants.limits.iter().map(|it| limit(it)).collect(),
            guard: guard(policy.guard()),
            reachable: hosts.iter().map(ToString::to_string).chain(urls).collect(),
            model_error: model.err().map(|error| secrets.mask(&error.to_string())),
        }
    }
}

fn guard(rules: &GuardRules) -> Vec<String> {
    let GuardRules { is_on, trusted, untrusted, private, vouch, free, steering } = rules;
    let lists = [
        ("trusted", trusted),
        ("untrusted", untrusted),
        ("private", private),
        ("vouched for", vouch),
    ];
    let patterns = lists
        .into_iter()
        .flat_map(|(word, list)| list.iter().map(move |it| format!("{word}: {it}")));
    let arguments =
        [("free", free), ("steering", steering)].into_iter().flat_map(|(word, table)| {
            table
                .iter()
                .map(move |(pattern, names)| format!("{word} in {pattern}: {}", names.join(", ")))
        });
    [if *is_on { "on" } else { "off" }.to_owned()]
        .into_iter()
        .chain(patterns)
        .chain(arguments)
        .collect()
}

fn effects(inventory: &Inventory, policy: &Policy, limit: &Limit) -> Vec<String> {
    let hidden = inventory.actions.iter().filter_map(|action| {
        let path = action.path();
        let applies = policy.has_action(&path, action.effect) && limit.covers(&path);
        let rule = applies.then(|| hidden_for_lack(limit, action))??;
        Some(format!("hides {path}, which lacks `{}`", rule.key))
    });
    conditions(limit).into_iter().chain(hidden).collect()
}

/// For each source, the actions that the agent would have if they were reads.
fn left_out_by_read(inventory: &Inventory, policy: &Policy) -> Vec<String> {
    let is_left_out = |action: &&Arc<Action>| {
        !policy.has_action(&action.path(), action.effect)
            && policy.has_action(&action.path(), Effect::Read)
    };
    let left_out: Vec<_> = inventory.actions.iter().filter(is_left_out).collect();
    let line = |actions: &[&Arc<Action>]| {
        let source = &actions[0].source;
        let likely = actions.iter().find(|action| sounds_like_a_read(&action.name));
        let example = likely.map_or("GROUP/ACTION".into(), |action| action.path_in_source());
        format!(
            "{} of {source}; for one that only reads, as a POST that lists does, \
             set `effects = {{ {example:?} = \"read\" }}` in [tools.{source}]",
            count(actions.len(), "action")
        )
    };
    left_out.chunk_by(|one, other| one.source == other.source).map(line).collect()
}

fn starts_with(pattern: &Pattern, roots: &[&str]) -> bool {
    pattern.literal_prefix().next().is_some_and(|root| roots.contains(&root))
}

fn may_be_memory(pattern: &Pattern) -> bool {
    !starts_with(pattern, &["tools", "knowledge", "history", "state"])
}

fn documents(inventory: &Inventory, policy: &Policy) -> Vec<String> {
    let mut seen = Vec::new();
    for slot in inventory.sources.all().iter() {
        let Ok(source) = &slot.source else { continue };
        let path = format!("knowledge/{}", slot.name);
        let catalog = source.catalog();
        if catalog.browsable
            && !policy.hides(Path::new(&path))
            && catalog.actions.iter().any(|action| offer(policy, action).is_some())
        {
            seen.push(format!("{path} (what its actions can get)"));
        } else if source.documents(policy.agent()).is_some() {
            match policy.access(Path::new(&path)) {
                Access::None => {}
                Access::Read | Access::Write => seen.push(path),
                Access::OnTheWay => {
                    let inside = policy.grants().granted().filter(|it| it.enters(&path));
                    seen.extend(inside.map(|grant| format!("{path} (only {grant})")));
                }
            }
        }
    }
    seen
}

fn gates(policy: &Policy, action: &Action) -> String {
    let can_select = action.operation.options().contains(&CallOption::Select);
    let terms = action.operation.narrows().map(|(_, terms)| terms);
    let notes = [
        (action.needs_confirm(), ", needs --confirm"),
        (terms.is_some_and(|terms| terms.ask), ", needs approval"),
        (terms.is_some_and(|terms| !terms.limits.is_empty()), ", limited"),
        (can_select && policy.may_select(&action.path()), ", may --select"),
    ];
    let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note));
    notes.fold(action.effect.to_string(), |all, note| all + note)
}

fn conditions(limit: &Limit) -> Vec<String> {
    let rules = limit.rules.iter().map(|rule| format!("{} must fit {}", rule.key, rule.schema));
    let caps = limit.caps.iter().map(|cap| format!("{} = {}", cap.name, cap.most));
    let except = limit.except.iter().map(|except| format!("except {except}"));
    let otherwise = limit.asks.then(|| "otherwise a person is asked".to_owned());
    except.chain(rules).chain(caps).chain(otherwise).collect()
}
