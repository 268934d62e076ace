//! The search models. Nothing is downloaded.

use std::path::Path;

use super::report::Finding;
use ctxfs_config::{Config, MODEL_CACHE, ModelSource};
use ctxfs_protocol::variables;
use ctxfs_search::models::cache::Repository;
use ctxfs_search::models::{Models, Role};

pub fn check(config: &Config, role: Role) -> Finding {
    let variables = variables(config);
    let name = match role.source(config) {
        None => return Finding::ok("turned off"),
        Some(ModelSource::Folder(folder)) => folder.display().to_string(),
        Some(ModelSource::Hub(name)) => {
            let cache = variables.get(MODEL_CACHE).map(|it| Repository::new(Path::new(it), name));
            let Some(cache) = cache.filter(|it| it.complete_snapshot(role).is_some()) else {
                return not_downloaded(name, role);
            };
            if !cache.is_intact(role) {
                let fix = "Run `ctxfs index --fetch-only` to download it again";
                return Finding::fault(format_args!("{name} does not match its checksums"), fix);
            }
            name.clone()
        }
    };
    let models = Models::default();
    models.configure(config, &variables);
    match models.check(role) {
        Ok(()) => Finding::ok(name),
        Err(error) => Finding::explained_fault(error, "Run `ctxfs index --fetch-only`"),
    }
}

fn not_downloaded(name: &str, role: Role) -> Finding {
    let loss = match role {
        Role::Embedder => "search goes by words alone",
        Role::Reranker => "`--rerank` does not work",
    };
    Finding::warning(
        format_args!("{name} is not downloaded, so {loss}"),
        format_args!("Run `ctxfs index`, or set `{} = false` under [search]", role.key()),
    )
}
