//! Gets the models that search needs.

mod hub;

use self::hub::Hub;
use ctxfs_config::{Config, ModelSource};
use ctxfs_core::error::Result;
use ctxfs_protocol::{Reporter, variables};
use ctxfs_search::models::{Models, Role};

/// Is told a file's name and size as its download begins. What it gives is told each chunk's size.
pub type OnDownload<'a> = &'a dyn Fn(&str, u64) -> Box<dyn Fn(u64)>;

/// Says whether every model works. Why one does not is only a warning, as words can still be indexed.
pub fn get_models(config: &Config, reporter: &dyn Reporter, on_download: OnDownload) -> bool {
    let models = Models::default();
    models.configure(config, &variables(config));
    let get = |role: Role| {
        if let Some(ModelSource::Hub(name)) = role.source(config) {
            Hub::fetch(config, name, role, reporter, on_download)?;
        }
        models.check(role)
    };
    let outcomes = [Role::Embedder, Role::Reranker]
        .map(|role| get(role).map_err(|error| reporter.warn(&error.to_string())));
    outcomes.iter().all(Result::is_ok)
}
