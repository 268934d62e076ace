//! `check --agent`: what one agent can see, write and run, and what its limits hide.

use std::path::Path;
use std::sync::Arc;

use crate::action::{Action, CallOption, Effect};
use crate::call::{hidden_for_lack, offer};
use crate::cli::output;
use crate::config::Config;
use crate::daemon::World;
use crate::error::Result;
use crate::policy::{Access, Limit, Pattern, Policy};
use crate::protocol::variables;
use crate::secret::Secrets;
use crate::sources::effect::sounds_like_a_read;
use crate::wording::count;

pub fn describe(world: &World, policy: &Policy) -> Result<()> {
    let (agent, grants) = (policy.agent(), policy.grants());
    let own = ["state".to_owned(), format!("history/{agent}")];
    let others = grants.granted().filter(|grant| !starts_with(grant, &["tools", "knowledge"]));
    let seen =
        own.into_iter().chain(documents(world, policy)).chain(others.map(Pattern::to_string));
    section(&format!("{agent} can see"), seen)?;
    section("except", grants.hide.iter().map(Pattern::to_string))?;

    let shared = grants.write.iter().filter(|grant| may_be_memory(grant)).map(Pattern::to_string);
    section("can write", ["memory", "pad"].map(String::from).into_iter().chain(shared))?;

    let offered = world.actions.iter().filter_map(|action| offer(policy, action));
    let runnable = offered.map(|action| format!("{} ({})", action.path(), gates(policy, &action)));
    section("can run", ["tools/ctx (built in)".to_owned()].into_iter().chain(runnable))?;

    section("`read` leaves out", left_out_by_read(world, policy).into_iter())?;

    grants.limits.iter().try_for_each(|limit| {
        let hidden = world.actions.iter().filter_map(|action| {
            let path = action.path();
            let applies = policy.has_action(&path, action.effect) && limit.covers(&path);
            let rule = applies.then(|| hidden_for_lack(limit, action))??;
            Some(format!("hides {path}, which lacks `{}`", rule.key))
        });
        section(&format!("limit on {}", limit.path), conditions(limit).into_iter().chain(hidden))
    })
}

/// What a run of the agent can reach. Gives the number of errors.
pub fn describe_network(config: &Config, agent: &str, secrets: &Secrets) -> Result<usize> {
    let model = config.model_settings(agent, &variables(config), secrets);
    let url = model
        .iter()
        .flatten()
        .map(|model| format!("{} (its model)", secrets.mask(model.url.as_str())));
    section("can reach", config.host_grants(agent).iter().map(ToString::to_string).chain(url))?;
    let Err(error) = model else { return Ok(0) };
    output::line(format_args!("error: {}", secrets.mask(&error.to_string())))?;
    Ok(1)
}

/// For each source, the actions that the agent would have if they were reads.
fn left_out_by_read(world: &World, policy: &Policy) -> Vec<String> {
    let is_left_out = |action: &&Arc<Action>| {
        !policy.has_action(&action.path(), action.effect)
            && policy.has_action(&action.path(), Effect::Read)
    };
    let left_out: Vec<_> = world.actions.iter().filter(is_left_out).collect();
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

fn documents(world: &World, policy: &Policy) -> Vec<String> {
    let mut seen = Vec::new();
    for slot in world.sources.all().iter() {
        let Ok(source) = &slot.source else { continue };
        let (path, catalog) = (format!("knowledge/{}", slot.name), source.catalog());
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

fn section(title: &str, lines: impl Iterator<Item = String>) -> Result<()> {
    let lines: String = lines.map(|line| format!("\n  {line}")).collect();
    if lines.is_empty() { Ok(()) } else { output::line(format_args!("{title}:{lines}")) }
}
