//! The files that make up a model, and reading the small ones.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::DeserializeOwned;

use ctxfs_config::{Config, ModelSource};
use ctxfs_core::error::{Context, Error, Result};

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const MODULES: &str = "modules.json";
pub const POOLING: &str = "1_Pooling/config.json";
pub const INPUT: &str = "sentence_bert_config.json";
pub const PROMPTS: &str = "config_sentence_transformers.json";

const MAX_JSON_MIB: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Embedder,
    Reranker,
}

impl Role {
    /// Under `[search]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Embedder => "model",
            Self::Reranker => "reranker",
        }
    }

    pub fn source(self, config: &Config) -> Option<&ModelSource> {
        match self {
            Self::Embedder => config.search.model.as_ref(),
            Self::Reranker => config.search.reranker.as_ref(),
        }
    }

    /// In the order to fetch them: whoever has `modules.json` has all the optional ones.
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Embedder => &[CONFIG, POOLING, INPUT, PROMPTS, MODULES, TOKENIZER, WEIGHTS],
            Self::Reranker => &[CONFIG, TOKENIZER, WEIGHTS],
        }
    }

    pub fn requires(self, file: &str) -> bool {
        [CONFIG, TOKENIZER, WEIGHTS].contains(&file)
    }
}

pub fn open(folder: &Path, name: &str) -> Result<File> {
    // Opening a pipe would otherwise wait for its writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.join(name));
    let file = file.context(|| format!("cannot read {name}"))?;
    if !file.metadata()?.is_file() {
        return Err(Error::invalid(format!("{name} is not a file")));
    }
    Ok(file)
}

pub fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(folder, name)?.take((MAX_JSON_MIB << 20) + 1).read_to_end(&mut bytes);
    if read.context(|| format!("cannot read {name}"))? as u64 > MAX_JSON_MIB << 20 {
        return Err(Error::invalid(format!("{name} is larger than {MAX_JSON_MIB} MiB")));
    }
    Ok(bytes)
}

pub fn json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    serde_json::from_slice(&read(folder, name)?).map_err(|why| damaged(name, why))
}

pub fn optional_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Option<T>> {
    match json(folder, name) {
        Err(error) if error.is_not_found() => Ok(None),
        read => read.map(Some),
    }
}

pub fn damaged(name: &str, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{name} is damaged ({why})"))
}
