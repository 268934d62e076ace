//! The neural models behind search, run on the CPU. Nothing here touches the network.

mod bert;
pub mod cache;
mod dense;
mod embedder;
mod encoder;
mod files;
mod layers;
mod reranker;
#[cfg(test)]
mod tests;
mod weights;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::bert::check_architecture;
pub use self::cache::Repository;
pub(crate) use self::embedder::Embedder;
pub(crate) use self::encoder::Cores;
pub use self::files::{CONFIG, Role};
pub(crate) use self::reranker::Reranker;
use ctxfs_config::{Config, MODEL_CACHE, ModelSource, Prefixes, Variables};
use ctxfs_core::error::{Error, Result};

/// The models that the config chooses. Each is loaded at its first use, and kept.
///
/// Errors may reach an agent, so they name no path of the host, except those of `check`.
#[derive(Default)]
pub struct Models {
    embedder: LazyModel<Embedder>,
    reranker: LazyModel<Reranker>,
}

impl Models {
    /// Loads nothing. A model stays loaded while its choice and the cache's place are the same.
    pub fn configure(&self, config: &Config, variables: &Variables) {
        let choice = |role: Role, prefixes| {
            let source = role.source(config)?.clone();
            let cache =
                variables.get(MODEL_CACHE).filter(|_| matches!(source, ModelSource::Hub(_)));
            Some(Choice { role, cache: cache.map(PathBuf::from), source, prefixes })
        };
        self.embedder.choose(choice(Role::Embedder, config.search.prefixes.clone()));
        self.reranker.choose(choice(Role::Reranker, Prefixes::default()));
    }

    /// `None` if it is switched off. One that is missing or unusable is tried again next time.
    pub fn embedder(&self) -> Result<Option<Arc<Embedder>>> {
        self.embedder.get(load_embedder, Choice::unusable)
    }

    /// As [`Self::embedder`].
    pub fn reranker(&self) -> Result<Option<Arc<Reranker>>> {
        self.reranker.get(load_reranker, Choice::unusable)
    }

    /// Tries a model that was just fetched. The error is for the operator, and may name a path.
    pub fn check(&self, role: Role) -> Result<()> {
        match role {
            Role::Embedder => self.embedder.get(load_embedder, Choice::unfit).map(drop),
            Role::Reranker => self.reranker.get(load_reranker, Choice::unfit).map(drop),
        }
    }
}

fn load_embedder(folder: &Path, choice: &Choice) -> Result<Embedder> {
    Embedder::load(folder, &choice.prefixes)
}

fn load_reranker(folder: &Path, _: &Choice) -> Result<Reranker> {
    Reranker::load(folder)
}

#[derive(PartialEq)]
struct Choice {
    role: Role,
    source: ModelSource,
    cache: Option<PathBuf>,
    prefixes: Prefixes,
}

impl Choice {
    fn folder(&self) -> Result<PathBuf> {
        let name = match &self.source {
            ModelSource::Folder(folder) => return Ok(folder.clone()),
            ModelSource::Hub(name) => name,
        };
        let repository = self.cache.as_ref().map(|cache| Repository::new(cache, name));
        repository.and_then(|repository| repository.complete_snapshot(self.role)).ok_or_else(|| {
            let message =
                format!("the model {name} is not downloaded; run `ctxfs index` to get it");
            Error::new(libc::ENOENT, message)
        })
    }

    fn unfit(&self, why: &Error) -> Error {
        let model = match &self.source {
            ModelSource::Hub(name) => name.to_string(),
            ModelSource::Folder(folder) => format!("in {}", folder.display()),
        };
        let key = self.role.key();
        Error::invalid(format!("cannot use the model {model}: {why}"))
            .with_advice(format!("Set `{key}` under [search] to another, or to false"))
    }

    fn unusable(&self, why: &Error) -> Error {
        let key = self.role.key();
        Error::invalid(match &self.source {
            ModelSource::Hub(name) => format!(
                "cannot use the model {name}: {why}. Run `ctxfs index` to repair it, \
                 or choose another `{key}` under [search]"
            ),
            ModelSource::Folder(_) => format!(
                "cannot use the folder that `{key}` under [search] names: {why}. \
                 Put a model there or choose another, then run `ctxfs index`"
            ),
        })
    }
}

struct LazyModel<M>(Mutex<Option<Arc<Chosen<M>>>>);

/// Has a lock of its own, so that a new choice need not wait for a load.
struct Chosen<M> {
    choice: Choice,
    loaded: Mutex<Option<Arc<M>>>,
}

impl<M> Default for LazyModel<M> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<M> LazyModel<M> {
    fn choose(&self, choice: Option<Choice>) {
        let mut chosen = self.0.lock();
        if chosen.as_ref().map(|chosen| &chosen.choice) != choice.as_ref() {
            *chosen = choice.map(|choice| Arc::new(Chosen { choice, loaded: Mutex::new(None) }));
        }
    }

    fn get(
        &self,
        load: impl FnOnce(&Path, &Choice) -> Result<M>,
        explain: fn(&Choice, &Error) -> Error,
    ) -> Result<Option<Arc<M>>> {
        let Some(chosen) = self.0.lock().clone() else { return Ok(None) };
        let choice = &chosen.choice;
        let mut loaded = chosen.loaded.lock();
        if loaded.is_none() {
            let model = load(&choice.folder()?, choice).map_err(|why| explain(choice, &why))?;
            *loaded = Some(Arc::new(model));
        }
        Ok(loaded.clone())
    }
}
