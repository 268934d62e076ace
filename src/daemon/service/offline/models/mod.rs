//! Gets the models that search needs.

mod hub;

use self::hub::Hub;
use ctxfs_config::{Config, MODEL_CACHE, ModelSource};
use ctxfs_core::error::Result;
use ctxfs_protocol::{Reporter, variables};
use ctxfs_search::models::{Models, Repository, Role};

/// Is told a file's name and size as its download begins. What it gives is told each chunk's size.
pub type OnDownload<'a> = &'a dyn Fn(&str, u64) -> Box<dyn Fn(u64)>;

/// Whether any is still to be downloaded.
pub fn lacks_models(config: &Config) -> bool {
    let cache = variables(config).remove(MODEL_CACHE);
    [Role::Embedder, Role::Reranker].into_iter().any(|role| {
        let Some(ModelSource::Hub(name)) = role.source(config) else { return false };
        cache
            .as_ref()
            .is_none_or(|it| Repository::new(it.as_ref(), name).complete_snapshot(role).is_none())
    })
}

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
