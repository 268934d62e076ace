//! The arithmetic of a transformer. Values are row-major, with one row for each token.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::SimdOp;
use rten_tensor::Matrix;
use rten_vecmath::{Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};

use super::dense::{Dense, Quantized};
use super::weights::Weights;
use ctxfs_core::error::{Error, Result};

pub struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, width: usize, epsilon: f32) -> Result<Self> {
        let read = |part| weights.read(&format!("{name}.LayerNorm.{part}"), &[width]);
        Ok(Self { scale: read("weight")?, bias: read("bias")?, epsilon })
    }

    pub fn apply(&self, values: &mut [f32]) {
        let width = self.scale.len();
        for row in values.chunks_exact_mut(width) {
            let mean = Sum::new(row).dispatch() / width as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}

pub struct Attention {
    query: Dense,
    key: Dense,
    value: Dense,
    heads: usize,
    width: usize,
}

impl Attention {
    pub fn load(weights: &Weights, name: &str, width: usize, heads: usize) -> Result<Self> {
        let dense = |part| Dense::load(weights, &format!("{name}.{part}"), width, width);
        Ok(Self {
            query: dense("query")?,
            key: dense("key")?,
            value: dense("value")?,
            heads,
            width,
        })
    }

    /// `input` holds texts of these `lengths` one after another. Each attends only to itself.
    pub fn apply(&self, input: &[f32], lengths: &[usize]) -> Result<Vec<f32>> {
        let width = self.width;
        let depth = self.width / self.heads;
        let rows = Quantized::new(input, width);
        let queries = self.query.apply_to(&rows)?;
        let keys = self.key.apply_to(&rows)?;
        let values = self.value.apply_to(&rows)?;
        let scaled = GemmOptions { alpha: (depth as f32).sqrt().recip(), ..GemmOptions::default() };
        let mut output = vec![0.0; input.len()];
        let mut text_start = 0;
        for &length in lengths {
            let mut scores = vec![0.0; length * length];
            let mut mixed = vec![0.0; length * depth];
            for start in (text_start..text_start + width).step_by(depth) {
                let queries = matrix(&queries[start..], [length, depth], [width, 1])?;
                let keys = matrix(&keys[start..], [depth, length], [1, width])?;
                multiply(&mut scores, queries, GemmInputB::Unpacked(keys), scaled.clone())?;
                for row in scores.chunks_exact_mut(length) {
                    Softmax::new_mut(row).dispatch();
                }
                let shares = matrix(&scores, [length, length], [length, 1])?;
                let values = matrix(&values[start..], [length, depth], [width, 1])?;
                multiply(&mut mixed, shares, GemmInputB::Unpacked(values), GemmOptions::default())?;
                for (to, from) in output[start..].chunks_mut(width).zip(mixed.chunks_exact(depth)) {
                    to[..depth].copy_from_slice(from);
                }
            }
            text_start += length * width;
        }
        Ok(output)
    }
}

pub fn add(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

pub fn matrix<T>(values: &[T], shape: [usize; 2], strides: [usize; 2]) -> Result<Matrix<'_, T>> {
    Matrix::from_slice_with_strides(shape, values, strides).map_err(mismatch)
}

fn multiply(
    product: &mut [f32],
    left: Matrix<f32>,
    right: GemmInputB<f32>,
    options: GemmOptions<f32, f32, f32>,
) -> Result<()> {
    let left = GemmInputA::Unpacked(left);
    GemmExecutor::<f32>::new().gemm(product, left, right, options).map_err(mismatch)
}

pub fn mismatch(why: impl std::fmt::Display) -> Error {
    Error::io(format!("the model's layers do not fit together: {why}"))
}
