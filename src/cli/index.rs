//! `index`: gets the models that search needs.

use std::process::ExitCode;

use super::hub::Hub;
use super::output;
use super::project::{Project, variables};
use crate::config::{Config, ModelSource};
use crate::error::Result;
use crate::models::{Models, Role};

pub fn index(project: &Project, _fetch_only: bool) -> Result<ExitCode> {
    let has_models = get_models(&project.load()?);
    Ok(if has_models { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says whether every model works. Why one does not is printed, since words can still be indexed.
fn get_models(config: &Config) -> bool {
    let models = Models::default();
    models.configure(config, &variables(config));
    let get = |role: Role| {
        if let Some(ModelSource::Hub(name)) = role.source(config) {
            Hub::fetch(config, name, role)?;
        }
        match role {
            Role::Embedder => models.embedder().map(drop),
            Role::Reranker => models.reranker().map(drop),
        }
    };
    let outcomes = [Role::Embedder, Role::Reranker].map(|role| get(role).map_err(output::complain));
    outcomes.iter().all(Result::is_ok)
}
