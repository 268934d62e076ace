//! `check`. It loads the sources in this process, so a running daemon is not disturbed.

mod agent;

use std::path::Path;
use std::process::ExitCode;

use indexmap::IndexMap;

use super::output;
use super::status::summary;
use crate::config::Config;
use crate::daemon::{World, judge_servers};
use crate::error::Result;
use crate::event::Feed;
use crate::policy::{OPERATOR, Policy};
use crate::protocol::{Project, variables};
use crate::secret::Secrets;
use crate::sources::{Catalog, Failed, Host, Registry, Severity};
use crate::store::Store;
use crate::wording::{count, shown};

pub fn check(project: &Project, agent: Option<&str>) -> Result<ExitCode> {
    let (config, secrets) = (project.load()?, Secrets::default());
    let policy = agent.map(|agent| config.policy(agent)).transpose()?;
    project.make_data_dir()?;
    let errors = with_fresh_sources(&config, &project.data, &secrets, |sources| {
        report(&config, policy.as_ref(), sources, &secrets, &project.data)
    })?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Loads every source, shows them to `look`, and ends the servers that it started.
pub fn with_fresh_sources<T>(
    config: &Config,
    data_dir: &Path,
    secrets: &Secrets,
    look: impl FnOnce(&Registry) -> Result<T>,
) -> Result<T> {
    let host = Host { data_dir: data_dir.into(), secrets: secrets.clone(), feed: Feed::default() };
    let sources = Registry::new(host).afresh();
    tokio::runtime::Runtime::new()?.block_on(async {
        sources.apply(config, &variables(config), Failed::Retry).await;
        let seen = look(&sources);
        sources.shut_down().await;
        seen
    })
}

/// What the description demands in error. A schema that actions share is reported once.
fn flaws(catalog: &Catalog) -> Vec<String> {
    let mut found = IndexMap::<String, Vec<String>>::new();
    for action in &catalog.actions {
        for flaw in action.operation.interface().flaws {
            found.entry(flaw).or_default().push(action.path_in_source());
        }
    }
    let line = |(flaw, actions): (String, Vec<String>)| match actions.len() - 1 {
        0 => format!("{}: {flaw}", actions[0]),
        more => format!("{} and {more} more: {flaw}", actions[0]),
    };
    found.into_iter().map(line).collect()
}

/// Gives the number of errors.
fn report(
    config: &Config,
    policy: Option<&Policy>,
    sources: &Registry,
    secrets: &Secrets,
    data_dir: &Path,
) -> Result<usize> {
    let (mut actions, mut errors, mut warnings) = (0, 0, 0);
    let database = config.database(&variables(config)).transpose();
    if let Some(probed) = database.map(|database| Store::probe(&database?)) {
        errors += usize::from(probed.is_err());
        output::line(
            probed.map_or_else(|why| format!("error: {why}"), |name| format!("store: {name}")),
        )?;
    }
    let slots = sources.all();
    for slot in slots.iter() {
        let health = sources.health(slot);
        output::line(format_args!("{} ({}): {}", health.name, health.kind, summary(&health)))?;
        actions += health.actions;
        errors += usize::from(health.error.is_some());
        let Ok(source) = &slot.source else { continue };
        for problem in &source.catalog().problems {
            let (label, total) = match problem.severity {
                Severity::Warning => ("warning", &mut warnings),
                Severity::Error | Severity::Lapse => ("error", &mut errors),
            };
            *total += 1;
            output::line(format_args!("  {label}: {}", secrets.mask(&problem.message)))?;
        }
        for (path, what) in source.withheld() {
            let path = shown(path.as_os_str().as_encoded_bytes());
            output::line(format_args!(
                "  left out: {path}, {what}; `serve_secrets` brings it back"
            ))?;
        }
        for flaw in flaws(&source.catalog()) {
            warnings += 1;
            output::line(format_args!("  warning: {}", secrets.mask(&flaw)))?;
        }
    }
    let world = World::new(config, sources, OPERATOR.into());
    if let Some(policy) = policy {
        agent::describe(&world, policy)?;
        errors += agent::describe_network(config, policy.agent(), secrets)?;
    }
    for (agent, grants) in config.agent_grants() {
        for lapse in world.lapses(agent, grants) {
            errors += 1;
            output::line(format_args!("error: {}", secrets.mask(&lapse.why)))?;
        }
        let policy = Policy::new(agent, grants.clone());
        for lapse in judge_servers(config, &variables(config), sources, data_dir, &policy, false)? {
            errors += 1;
            output::line(format_args!("error: agents.{agent}: {}", secrets.mask(&lapse.why)))?;
        }
        for warning in world.warnings(grants) {
            warnings += 1;
            output::line(format_args!("warning: agents.{agent}.{warning}"))?;
        }
    }
    let totals =
        [(slots.len(), "source"), (actions, "action"), (errors, "error"), (warnings, "warning")];
    output::line(totals.map(|(number, noun)| count(number, noun)).join(", "))?;
    Ok(errors)
}
