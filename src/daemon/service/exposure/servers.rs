//! A local MCP server reaches its folders on an agent's behalf, so they are judged as that agent's.

use std::path::{Path, PathBuf};

use super::hazards::{Hazards, folders_in};
use super::keep_copies;
use crate::service::patterns::UnmatchedRestriction;
use ctxfs_config::{Config, Footprint, Ledger, Program, Variables};
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_core::policy::{Access, Policy};
use ctxfs_sources::{Capabilities, Registry};
use ctxfs_vfs::call::offer;
use ctxfs_vfs::view::may_use_source;

/// With `is_starting`, changes to the config's files in a writable one wait for the operator from now on.
pub fn judge_servers(
    config: &Config,
    variables: &Variables,
    sources: &Registry,
    data_dir: &Path,
    policy: &Policy,
    is_starting: bool,
) -> Result<Vec<UnmatchedRestriction>> {
    if !is_judged(config, policy) {
        return Ok(Vec::new());
    }
    let hazards = Hazards::of(config, variables, data_dir)?;
    let old = Ledger::read(data_dir)?;
    let mut ledger = old.clone();
    let mut unmatched = Vec::new();
    for Served { program, name, path, is_writable } in
        served(&hazards.footprint, |name| use_of(name, sources, policy))
    {
        let judged = old.resolve(&path).and_then(|folder| {
            hazards.check(&folder, is_writable, policy, Some(name)).map(|()| folder)
        });
        let way_out = match program.sandbox {
            Some(_) => "",
            None => ". A server with a `sandbox` is judged by that alone, not by its arguments",
        };
        match judged {
            Ok(folder) if is_writable && !ledger.folders.contains(&folder) => {
                ledger.folders.push(folder)
            }
            Ok(_) => {}
            Err(why) => unmatched.push(UnmatchedRestriction {
                why: format!("{} would give it {}: {why}{way_out}", program.title, path.display()),
                exposes: ["tools", "knowledge"].map(|root| format!("{root}/{name}")).into(),
            }),
        }
    }
    if is_starting {
        keep_copies(config, variables, data_dir, &old, ledger)?;
    }
    Ok(unmatched)
}

/// The folders that the agent can write through its servers. They are canonical.
pub fn written_through_servers(
    config: &Config,
    variables: &Variables,
    sources: &Registry,
    policy: &Policy,
) -> Vec<PathBuf> {
    if !is_judged(config, policy) {
        return Vec::new();
    }
    let footprint = config.footprint(variables);
    // One that has not loaded may do so while the agent runs.
    let usage = |name: &str| match sources.source(name) {
        Some(_) => use_of(name, sources, policy),
        None => may_use_source(policy, name).then_some(true),
    };
    let writable = served(&footprint, usage).into_iter().filter(|it| it.is_writable);
    writable.flat_map(|it| canonicalize_outside_ctxfs(&it.path)).collect()
}

fn is_judged(config: &Config, policy: &Policy) -> bool {
    !policy.is_operator()
        && config.tool_sources().any(|(_, kind)| Capabilities::of(kind).runs_programs)
}

struct Served<'a> {
    program: &'a Program,
    name: &'a str,
    path: PathBuf,
    is_writable: bool,
}

fn served(footprint: &Footprint, usage: impl Fn(&str) -> Option<bool>) -> Vec<Served<'_>> {
    let mut found = Vec::new();
    for program in &footprint.programs {
        let Some(name) = program.source.as_deref() else { continue };
        let Some(can_write) = usage(name) else { continue };
        let folders = match &program.sandbox {
            Some(sandbox) => sandbox.outer_folders().cloned().collect::<Vec<_>>(),
            None if !program.serves_its_folders => Vec::new(),
            None => folders_in(&program.command).into_iter().map(|folder| (folder, true)).collect(),
        };
        found.extend(folders.into_iter().map(|(path, is_writable)| Served {
            program,
            name,
            path,
            is_writable: is_writable && can_write,
        }));
    }
    found
}

/// Whether the agent can write through the source; `None` if it cannot use it at all.
fn use_of(name: &str, sources: &Registry, policy: &Policy) -> Option<bool> {
    let source = sources.source(name)?;
    let catalog = source.catalog_for(policy.agent());
    let granted = catalog.actions.iter().filter(|action| offer(policy, action).is_some());
    let has_resources = source.documents(policy.agent()).is_some()
        && policy.access(&Path::new("knowledge").join(name)) != Access::None;
    granted.map(|action| action.effect != Effect::Read).max().or(has_resources.then_some(false))
}
