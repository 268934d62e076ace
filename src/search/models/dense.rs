//! A fully connected layer, in 8-bit integers: a quarter of the memory, and several times the speed.
//!
//! Each output has a scale of its own, and so has each token. A text's result therefore does not
//! depend on what else is in its batch.

use rten_gemm::{
    GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams,
};
use rten_simd::{Isa, SimdOp};
use rten_vecmath::{MinMax, Sum};

use super::files::{WEIGHTS, damaged};
use super::layers::{matrix, mismatch};
use super::weights::Weights;
use ctxfs_core::error::Result;

thread_local! {
    /// Making one asks the processor what it can do, which is slow in a virtual machine.
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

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
        let mut rows = Self { bytes: vec![0; values.len()], zeros: vec![], scales: vec![] };
        for (row, bytes) in values.chunks_exact(width).zip(rows.bytes.chunks_exact_mut(width)) {
            let (least, most) = MinMax::new(row).dispatch();
            let least = least.min(0.0);
            let scale = ((most.max(0.0) - least) / 255.0).max(f32::MIN_POSITIVE);
            let zero = (-least / scale).round() as u8;
            Quantize { row, bytes, scale, zero }.dispatch();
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
        // Without VNNI, an x86 processor adds pairs of products in 16 bits.
        let largest = if GEMM.with(GemmExecutor::may_saturate) { 63.0 } else { 127.0 };
        let mut bytes = vec![0; weight.len()];
        let mut scales = Vec::with_capacity(outputs);
        for (row, bytes) in weight.chunks_exact(inputs).zip(bytes.chunks_exact_mut(inputs)) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(-least) / largest).max(f32::MIN_POSITIVE);
            Quantize { row, bytes, scale, zero: 128 }.dispatch();
            scales.push(scale);
        }
        let bytes: Vec<_> = bytes.into_iter().map(|byte: u8| (byte ^ 128).cast_signed()).collect();
        let weight = matrix(&bytes, [inputs, outputs], [1, inputs])?;
        Ok(Self {
            weight: GEMM.with(|gemm| gemm.prepack_b(weight)),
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
        let sums = GEMM
            .with(|gemm| gemm.gemm_uninit(room, left, GemmInputB::Packed(&self.weight), options));
        let sums = sums.map_err(mismatch)?;
        Ok(Dequantize { sums, rows: &input.scales, layer: self }.dispatch())
    }
}

// These two are plain loops, which `dispatch` has the compiler vectorize for the processor at hand.

/// rten-vecmath has one too, but its inner closure is not inlined, which makes it ten times slower.
struct Quantize<'a> {
    row: &'a [f32],
    bytes: &'a mut [u8],
    scale: f32,
    zero: u8,
}

impl SimdOp for Quantize<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        /// Added to a small number, it leaves that, rounded, in the lowest bits.
        const ROUNDER: f32 = 8_388_608.0;
        let (factor, zero) = (self.scale.recip(), f32::from(self.zero));
        for (byte, value) in self.bytes.iter_mut().zip(self.row) {
            *byte = ((value * factor + zero).clamp(0.0, 255.0) + ROUNDER).to_bits() as u8;
        }
    }
}

struct Dequantize<'a> {
    sums: &'a [i32],
    rows: &'a [f32],
    layer: &'a Dense,
}

impl SimdOp for Dequantize<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let Dense { scales, bias, .. } = self.layer;
        let width = scales.len();
        let mut output = vec![0.0; self.sums.len()];
        let rows = output.chunks_exact_mut(width).zip(self.sums.chunks_exact(width));
        for ((output, sums), row) in rows.zip(self.rows) {
            for (((output, sum), column), bias) in output.iter_mut().zip(sums).zip(scales).zip(bias)
            {
                *output = *sum as f32 * (row * column) + bias;
            }
        }
        output
    }
}
