//! BERT's encoder: from token numbers to one vector for each token.

use std::num::NonZeroUsize;
use std::path::Path;

use rten_simd::SimdUnaryOp;
use rten_vecmath::Gelu;
use serde::Deserialize;
use serde_json::Value;
use tokenizers::Encoding;

use super::dense::Dense;
use super::files::{self, CONFIG, TOKENIZER, damaged};
use super::layers::{Attention, LayerNorm, add};
use super::weights::{Tensor, Weights};
use ctxfs_core::error::{Error, Result};

/// After attention each token is on its own, and so few stay in the processor's cache.
const TOKENS_AT_ONCE: usize = 64;

#[derive(Debug, Deserialize)]
pub struct Shape {
    hidden_size: NonZeroUsize,
    intermediate_size: NonZeroUsize,
    num_attention_heads: NonZeroUsize,
    num_hidden_layers: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    pub max_position_embeddings: usize,
    layer_norm_eps: Option<f32>,
}

impl Shape {
    fn read(folder: &Path) -> Result<Self> {
        let config: Value = files::json(folder, CONFIG)?;
        let supported = [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ];
        for (key, wanted) in supported {
            if let Some(found) = config.get(key).filter(|found| *found != wanted) {
                let message = format!("its `{key}` is {found}, and ctxfs runs only {wanted:?}");
                return Err(Error::invalid(message));
            }
        }
        let shape = Self::deserialize(config).map_err(|why| damaged(CONFIG, why))?;
        if shape.hidden_size.get() % shape.num_attention_heads != 0 {
            return Err(damaged(CONFIG, "the heads do not divide `hidden_size`"));
        }
        Ok(shape)
    }

    fn layer_norm(&self, weights: &Weights, name: &str) -> Result<LayerNorm> {
        LayerNorm::load(weights, name, self.hidden_size.get(), self.layer_norm_eps.unwrap_or(1e-12))
    }
}

/// Needs only `config.json`, so that a download can stop before the weights.
pub fn check_architecture(folder: &Path) -> Result<()> {
    Shape::read(folder).map(drop)
}

pub struct Bert {
    pub shape: Shape,
    pub weights: Weights,
    /// Half of a small model, and a text needs few rows of it, so it stays on disk.
    words: Tensor,
    positions: Vec<f32>,
    segments: Vec<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn load(folder: &Path) -> Result<Self> {
        let shape = Shape::read(folder)?;
        let weights = Weights::open(folder)?;
        let width = shape.hidden_size.get();
        let table = |name, rows| weights.read(&format!("embeddings.{name}.weight"), &[rows, width]);
        let layers = (0..shape.num_hidden_layers).map(|index| Layer::load(&weights, &shape, index));
        Ok(Self {
            words: weights.find("embeddings.word_embeddings.weight", &[shape.vocab_size, width])?,
            positions: table("position_embeddings", shape.max_position_embeddings)?,
            segments: table("token_type_embeddings", shape.type_vocab_size)?,
            norm: shape.layer_norm(&weights, "embeddings")?,
            layers: layers.collect::<Result<_>>()?,
            shape,
            weights,
        })
    }

    pub fn width(&self) -> usize {
        self.shape.hidden_size.get()
    }

    /// The rows of all texts, one text after another and without padding. No text is empty.
    pub fn run(&self, texts: &[Encoding]) -> Result<Vec<f32>> {
        let lengths: Vec<_> = texts.iter().map(Encoding::len).collect();
        let mut state = vec![0.0; lengths.iter().sum::<usize>() * self.width()];
        let tokens = texts
            .iter()
            .flat_map(|text| text.get_ids().iter().zip(text.get_type_ids()).enumerate());
        for (row, (position, (&word, &segment))) in state.chunks_exact_mut(self.width()).zip(tokens)
        {
            self.look_up(word as usize, position, segment as usize, row)?;
        }
        self.norm.apply(&mut state);
        self.layers.iter().try_for_each(|layer| layer.apply(&mut state, &lengths))?;
        Ok(state)
    }

    fn look_up(&self, word: usize, position: usize, segment: usize, row: &mut [f32]) -> Result<()> {
        let width = self.width();
        let position = self.positions.chunks_exact(width).nth(position);
        let segment = self.segments.chunks_exact(width).nth(segment);
        let (Some(position), Some(segment), true) =
            (position, segment, word < self.shape.vocab_size)
        else {
            return Err(Error::invalid(format!("{TOKENIZER} gives tokens that the model lacks")));
        };
        self.weights.read_part(self.words, word * width, row)?;
        add(row, position);
        add(row, segment);
        Ok(())
    }
}

struct Layer {
    attention: Attention,
    projection: Dense,
    attention_norm: LayerNorm,
    widen: Dense,
    narrow: Dense,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(weights: &Weights, shape: &Shape, index: usize) -> Result<Self> {
        let width = shape.hidden_size.get();
        let wide = shape.intermediate_size.get();
        let heads = shape.num_attention_heads.get();
        let name = |part| format!("encoder.layer.{index}.{part}");
        Ok(Self {
            attention: Attention::load(weights, &name("attention.self"), width, heads)?,
            projection: Dense::load(weights, &name("attention.output.dense"), width, width)?,
            attention_norm: shape.layer_norm(weights, &name("attention.output"))?,
            widen: Dense::load(weights, &name("intermediate.dense"), width, wide)?,
            narrow: Dense::load(weights, &name("output.dense"), wide, width)?,
            output_norm: shape.layer_norm(weights, &name("output"))?,
        })
    }

    fn apply(&self, state: &mut [f32], lengths: &[usize]) -> Result<()> {
        let attended = self.attention.apply(state, lengths)?;
        let block = TOKENS_AT_ONCE * state.len() / lengths.iter().sum::<usize>();
        for (state, attended) in state.chunks_mut(block).zip(attended.chunks(block)) {
            add(state, &self.projection.apply(attended)?);
            self.attention_norm.apply(state);
            let mut wide = self.widen.apply(state)?;
            Gelu {}.map_mut(&mut wide);
            add(state, &self.narrow.apply(&wide)?);
            self.output_norm.apply(state);
        }
        Ok(())
    }
}
