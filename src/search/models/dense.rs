//! A fully connected layer, in 8-bit integers: a quarter of the memory, and several times the speed.
//!
//! Each output has a scale of its own, and so has each token. A text's result therefore does not
//! depend on what else is in its batch.

use rten_gemm::{
    GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams,
};
use rten_simd::SimdOp;
use rten_vecmath::{ExtendInit, MinMax, Quantize, Sum};

use super::files::{WEIGHTS, damaged};
use super::layers::{matrix, mismatch};
use super::weights::Weights;
use ctxfs_core::error::Result;

type Gemm = GemmExecutor<u8, i8, i32>;

pub struct Dense {
    weight: PackedBMatrix<i8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

/// Rows of bytes. A value is its byte less the row's zero, times the row's scale.
pub struct Quantized {
    bytes: Vec<u8>,
    zeros: Vec<u8>,
    scales: Vec<f32>,
}

impl Quantized {
    pub fn new(values: &[f32], width: usize) -> Self {
        let mut rows =
            Self { bytes: Vec::with_capacity(values.len()), zeros: vec![], scales: vec![] };
        for row in values.chunks_exact(width) {
            let (least, most) = MinMax::new(row).dispatch();
            let least = least.min(0.0);
            let scale = ((most.max(0.0) - least) / 255.0).max(f32::MIN_POSITIVE);
            let zero = (-least / scale).round() as u8;
            rows.bytes.extend_init(|bytes| {
                &*Quantize::new(row, &mut bytes[..width], scale.recip(), zero).dispatch()
            });
            rows.zeros.push(zero);
            rows.scales.push(scale);
        }
        rows
    }
}

impl Dense {
    pub fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let weight = weights.read(&format!("{name}.weight"), &[outputs, inputs])?;
        if !Sum::new(&weight).dispatch().is_finite() {
            return Err(damaged(WEIGHTS, "it yields no numbers"));
        }
        let gemm = Gemm::new();
        // Without VNNI, an x86 processor adds pairs of products in 16 bits.
        let largest = if gemm.may_saturate() { 63.0 } else { 127.0 };
        let mut bytes = Vec::with_capacity(weight.len());
        let mut scales = Vec::with_capacity(outputs);
        for row in weight.chunks_exact(inputs) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(-least) / largest).max(f32::MIN_POSITIVE);
            bytes.extend_init(|bytes| {
                &*Quantize::new(row, &mut bytes[..inputs], scale.recip(), 128_u8).dispatch()
            });
            scales.push(scale);
        }
        let bytes: Vec<_> = bytes.into_iter().map(|byte: u8| (byte ^ 128).cast_signed()).collect();
        Ok(Self {
            weight: gemm.prepack_b(matrix(&bytes, [inputs, outputs], [1, inputs])?),
            scales,
            bias: weights.read(&format!("{name}.bias"), &[outputs])?,
        })
    }

    pub fn apply(&self, input: &[f32]) -> Result<Vec<f32>> {
        self.apply_to(&Quantized::new(input, self.weight.rows()))
    }

    pub fn apply_to(&self, input: &Quantized) -> Result<Vec<f32>> {
        let width = self.weight.rows();
        let rows = input.scales.len();
        let count = rows * self.scales.len();
        let left = GemmInputA::Unpacked(matrix(&input.bytes, [rows, width], [width, 1])?);
        let a_quant = Some(QuantParams { zero_point: &input.zeros });
        let options = GemmUninitOptions { a_quant, ..GemmUninitOptions::default() };
        let mut room = Vec::<i32>::with_capacity(count);
        let room = &mut room.spare_capacity_mut()[..count];
        let sums = Gemm::new().gemm_uninit(room, left, GemmInputB::Packed(&self.weight), options);
        let mut output = Vec::with_capacity(count);
        for (sums, row) in
            sums.map_err(mismatch)?.chunks_exact(self.scales.len()).zip(&input.scales)
        {
            let columns = sums.iter().zip(&self.scales).zip(&self.bias);
            output.extend(columns.map(|((sum, column), bias)| *sum as f32 * (row * column) + bias));
        }
        Ok(output)
    }
}
