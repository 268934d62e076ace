//! `index`: gets the models that search needs, and waits until the daemon has indexed everything.

use std::process::ExitCode;

use super::hub::Hub;
use super::terminal::client;
use super::{output, progress};
use crate::config::{Config, ModelSource};
use crate::error::Result;
use crate::models::{Models, Role};
use crate::protocol::{BuildIndex, LOADING, Project, variables};
use crate::search::Progress;
use crate::wording::count;

pub fn index(project: &Project, fetch_only: bool) -> Result<ExitCode> {
    let has_models = get_models(&project.load()?);
    if !fetch_only {
        let Progress { passages, embedded, .. } = await_index(project)?;
        let how = if embedded.is_some() { "words and meaning" } else { "words alone" };
        output::line(format!("Indexed {} by {how}", count(passages, "passage")))?;
    }
    Ok(if has_models { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn await_index(project: &Project) -> Result<Progress> {
    let request = BuildIndex { setup: project.setup()? };
    let (mut progress, mut updates) = progress::during(LOADING, || {
        let ((), mut updates) = client(project).open(request)?;
        updates.expect_item().map(|first| (first, updates))
    })?;
    let bar = progress::bar(0, "{msg} {wide_bar} {pos}/{len} passages, {eta} left");
    while !progress.is_done() {
        bar.set_message(if progress.is_reading { "Reading" } else { "Embedding" });
        bar.set_length(progress.passages as u64);
        bar.set_position(progress.embedded.unwrap_or(0) as u64);
        progress = updates.expect_item()?;
    }
    Ok(progress)
}

/// Says whether every model works. Why one does not is printed, since words can still be indexed.
fn get_models(config: &Config) -> bool {
    let models = Models::default();
    models.configure(config, &variables(config));
    let get = |role: Role| {
        if let Some(ModelSource::Hub(name)) = role.source(config) {
            Hub::fetch(config, name, role)?;
        }
        models.check(role)
    };
    let outcomes = [Role::Embedder, Role::Reranker].map(|role| get(role).map_err(output::complain));
    outcomes.iter().all(Result::is_ok)
}
