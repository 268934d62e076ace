//! Turns a text into a vector, as the model's sentence-transformers files say.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::cache;
use super::encoder::{Cores, Encoder, finite};
use super::files::{self, INPUT, MODULES, POOLING, PROMPTS, TOKENIZER, WEIGHTS};
use super::layers::add;
use ctxfs_config::Prefixes;
use ctxfs_core::error::{Error, Result};

pub struct Embedder {
    encoder: Encoder,
    pooling: Pooling,
    lower_case: bool,
    query_prefix: String,
    passage_prefix: String,
    identity: u64,
}

#[derive(Debug, Default, Deserialize)]
struct Input {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

impl Embedder {
    pub(super) fn load(folder: &Path, prefixes: &Prefixes) -> Result<Self> {
        let input: Input = files::optional_json(folder, INPUT)?.unwrap_or_default();
        let prompts: Prompts = files::optional_json(folder, PROMPTS)?.unwrap_or_default();
        let pooling = Pooling::read(folder)?;
        let encoder = Encoder::load(folder, input.max_seq_length)?;
        let query_prefix = prefixes.query.clone().unwrap_or_else(|| prompts.first(&["query"]));
        let passage_prefix = prefixes.passage.clone();
        let passage_prefix =
            passage_prefix.unwrap_or_else(|| prompts.first(&["document", "passage", "corpus"]));

        let mut identity = Sha256::new();
        identity.update(cache::checksum(&folder.join(WEIGHTS))?);
        identity.update(files::read(folder, TOKENIZER)?);
        identity.update(format!("{:?} {input:?} {pooling:?} {passage_prefix}", encoder.bert.shape));
        let identity = u64::from_be_bytes(identity.finalize().as_chunks().0[0]);

        let lower_case = input.do_lower_case;
        let embedder =
            Self { encoder, pooling, lower_case, query_prefix, passage_prefix, identity };
        // Some faults show only in use.
        embedder.embed_query("")?;
        Ok(embedder)
    }

    /// Stable across runs. It differs when a passage's vector could.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    pub fn dimensions(&self) -> usize {
        self.encoder.bert.width()
    }

    /// Of unit length. It takes one core, at the calling thread's priority.
    pub fn embed_query(&self, text: &str) -> Result<Vec<f32>> {
        Ok(self.embed(&self.query_prefix, &[text], Cores::One)?.concat())
    }

    /// Of unit length too, and at the calling thread's priority.
    pub fn embed_passages(&self, texts: &[&str], cores: Cores) -> Result<Vec<Vec<f32>>> {
        self.embed(&self.passage_prefix, texts, cores)
    }

    fn embed(&self, prefix: &str, texts: &[&str], cores: Cores) -> Result<Vec<Vec<f32>>> {
        let tokenize = |text: &&str| {
            let text = [prefix, self.encoder.head(text)].concat();
            self.encoder.tokenize(if self.lower_case { text.to_lowercase() } else { text })
        };
        let texts = texts.iter().map(tokenize).collect::<Result<Vec<_>>>()?;
        self.encoder.run(&texts, cores, |rows| self.pool(rows))
    }

    fn pool(&self, rows: &[f32]) -> Result<Vec<f32>> {
        let (first, others) = rows.split_at(self.dimensions());
        let mut vector = first.to_vec();
        if self.pooling == Pooling::Mean {
            // The sum points the same way as the mean.
            others.chunks_exact(first.len()).for_each(|row| add(&mut vector, row));
        }
        let length = finite(vector.iter().map(|value| value * value).sum::<f32>().sqrt())?;
        let scale = finite(length.recip())?;
        Ok(vector.into_iter().map(|value| value * scale).collect())
    }
}

#[derive(Debug, PartialEq)]
enum Pooling {
    Mean,
    FirstToken,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

impl Pooling {
    fn read(folder: &Path) -> Result<Self> {
        let modules: Vec<Module> = files::optional_json(folder, MODULES)?.unwrap_or_default();
        let mut steps = modules.iter().filter_map(|module| module.r#type.rsplit('.').next());
        if let Some(step) =
            steps.find(|step| !["Transformer", "Pooling", "Normalize"].contains(step))
        {
            return Err(Error::invalid(format!(
                "it has a {step:?} module, which ctxfs cannot run"
            )));
        }
        let config: Map<String, Value> = match files::json(folder, POOLING) {
            Err(error) if error.is_not_found() && modules.is_empty() => return Ok(Self::Mean),
            config => config?,
        };
        if config.get("include_prompt").is_some_and(|included| *included == false) {
            return Err(Error::invalid("it pools without the prompt, which ctxfs cannot do"));
        }
        let modes = config.iter().filter_map(|(key, value)| match value {
            Value::Bool(true) => key.strip_prefix("pooling_mode_"),
            Value::String(mode) if key == "pooling_mode" => Some(mode.as_str()),
            _ => None,
        });
        match modes.collect::<Vec<_>>().as_slice() {
            ["mean" | "mean_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::FirstToken),
            modes => Err(Error::invalid(format!("it pools by {modes:?}, not by mean or CLS"))),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prompts {
    prompts: HashMap<String, String>,
    default_prompt_name: Option<String>,
}

impl Prompts {
    fn first(&self, names: &[&str]) -> String {
        let names = names.iter().copied().chain(self.default_prompt_name.as_deref());
        let mut prompts = names.filter_map(|name| self.prompts.get(name));
        prompts.find(|prompt| !prompt.is_empty()).cloned().unwrap_or_default()
    }
}
