//! `[search]`: which models rank results, and where they are kept.

use std::env;
use std::path::{self, Path, PathBuf};

use super::document::{Item, Table, boolean, text};
use super::expand::Variables;
use super::expand::resolve;
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// Matches by meaning: a Hugging Face name, a folder such as "./model", or false for none.
    model: OrFalse(&Text) = "sentence-transformers/all-MiniLM-L6-v2",
    /// Orders the best results again, for `--rerank`. It is named as `model` is.
    reranker: OrFalse(&Text) = "cross-encoder/ms-marco-MiniLM-L6-v2",
    /// Words to put before each query that `model` embeds. By default the model's own.
    query_prefix: Text,
    /// Words to put before each passage that `model` embeds. By default the model's own.
    passage_prefix: Text,
};

/// Among a caller's [`Variables`], what [`callers_model_cache`] gave in its process.
pub const MODEL_CACHE: &str = "CTXFS_MODEL_CACHE";

#[derive(Clone, Debug, PartialEq)]
pub enum ModelSource {
    /// `owner/name`, safe both in a URL and in a path.
    Hub(String),
    Folder(PathBuf),
}

/// Words put before a text that is embedded. `None` leaves the choice to the model's own files.
#[derive(Clone, Default, PartialEq)]
pub struct Prefixes {
    pub query: Option<String>,
    pub passage: Option<String>,
}

#[derive(Clone)]
pub struct SearchSettings {
    pub model: Option<ModelSource>,
    pub reranker: Option<ModelSource>,
    pub prefixes: Prefixes,
}

impl SearchSettings {
    pub(super) fn read(root: &Table, base: &Path) -> Result<Self> {
        let table = root.section("search", KEYS)?;
        let model = |key| table.or_default(KEYS, key, |item| source(item, base));
        Ok(Self {
            model: model("model")?,
            reranker: model("reranker")?,
            prefixes: Prefixes {
                query: table.optional("query_prefix", text)?,
                passage: table.optional("passage_prefix", text)?,
            },
        })
    }
}

fn source(item: &Item, base: &Path) -> Result<Option<ModelSource>> {
    match item.string() {
        Ok(path) if path.starts_with(['.', '/', '~']) => {
            Ok(Some(ModelSource::Folder(resolve(base, path).map_err(|why| item.error(why))?)))
        }
        Ok(name) if is_hub_name(name) => Ok(Some(ModelSource::Hub(name.into()))),
        _ if boolean(item) == Ok(false) => Ok(None),
        _ => Err(item.error(
            r#"expected a Hugging Face name ("owner/name"), a folder ("./folder"), or false"#,
        )),
    }
}

fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    // The cache writes the slash as `--`.
    !name.contains("--")
        && name.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// The Hugging Face cache, by this process's environment and the rules of `huggingface_hub`.
pub fn callers_model_cache() -> Option<PathBuf> {
    let named = |name| resolve(Path::new(""), &env::var(name).ok()?).ok();
    let caches = || named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = || named("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    let cache = named("HF_HUB_CACHE").or_else(|| named("HUGGINGFACE_HUB_CACHE"));
    path::absolute(cache.or_else(|| Some(home()?.join("hub")))?).ok()
}

impl SearchSettings {
    /// The folders that the models are read from.
    pub(super) fn model_folders(&self, variables: &Variables) -> Vec<PathBuf> {
        let sources = [&self.model, &self.reranker].into_iter().flatten();
        let folders = sources.filter_map(|source| match source {
            ModelSource::Hub(_) => variables.get(MODEL_CACHE).map(PathBuf::from),
            ModelSource::Folder(folder) => Some(folder.clone()),
        });
        folders.collect()
    }
}
