//! A cross-encoder: it reads a query and a text together, and says how well they match.

use std::path::Path;

use super::dense::Dense;
use super::encoder::{Cores, Encoder, finite};
use ctxfs_core::error::{Context, Result};

pub struct Reranker {
    encoder: Encoder,
    pooler: Dense,
    classifier: Dense,
}

impl Reranker {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let encoder = Encoder::load(folder, None)?;
        let weights = &encoder.bert.weights;
        let width = encoder.bert.width();
        let dense = |name, outputs| {
            Dense::load(weights, name, width, outputs)
                .context(|| "it is not a cross-encoder with one score")
        };
        let pooler = dense("pooler.dense", width)?;
        let classifier = dense("classifier", 1)?;
        let reranker = Self { encoder, pooler, classifier };
        // Some faults show only in use.
        reranker.score("", &[""])?;
        Ok(reranker)
    }

    /// A logit for each text; higher is better. It takes every core.
    pub fn score(&self, query: &str, texts: &[&str]) -> Result<Vec<f32>> {
        let encoder = &self.encoder;
        let pairs =
            texts.iter().map(|text| encoder.tokenize((encoder.head(query), encoder.head(text))));
        encoder.run(&pairs.collect::<Result<Vec<_>>>()?, Cores::All, |rows| {
            let pooled = self.pooler.apply(&rows[..encoder.bert.width()])?;
            let pooled: Vec<_> = pooled.into_iter().map(f32::tanh).collect();
            finite(self.classifier.apply(&pooled)?[0])
        })
    }
}
