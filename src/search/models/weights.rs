//! `model.safetensors`. It is read rather than mapped: nothing stays resident twice, and a file
//! that shrinks gives an error rather than a signal.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::slice;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::files::{self, WEIGHTS, damaged};
use ctxfs_core::error::{Error, Result};

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub struct Weights {
    file: File,
    metadata: Metadata,
    data_start: u64,
}

/// Where a tensor of a known shape is.
#[derive(Clone, Copy)]
pub struct Tensor {
    start: u64,
    dtype: Dtype,
}

impl Weights {
    pub fn open(folder: &Path) -> Result<Self> {
        let file = files::open(folder, WEIGHTS)?;
        let mut length = [0; 8];
        read_at(&file, &mut length, 0)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(damaged(WEIGHTS, "it has no header; is it a Git LFS pointer?"));
        }
        let mut header = vec![0; length as usize];
        read_at(&file, &mut header, 8)?;
        let metadata: Metadata =
            serde_json::from_slice(&header).map_err(|why| damaged(WEIGHTS, why))?;
        let data_start = 8 + length;
        if data_start.checked_add(metadata.data_len() as u64) != Some(file.metadata()?.len()) {
            return Err(damaged(WEIGHTS, "its length is not what its header says"));
        }
        Ok(Self { file, metadata, data_start })
    }

    pub fn find(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        // Models with a head keep the encoder under `bert.`, and early ones use other names.
        let early = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
        let names = [name.to_owned(), format!("bert.{name}"), format!("bert.{early}"), early];
        let info = names.iter().find_map(|name| self.metadata.info(name));
        let info = info.ok_or_else(|| Error::invalid(format!("{WEIGHTS} has no `{name}`")))?;
        if info.shape != shape {
            let found = &info.shape;
            let message = format!("`{name}` in {WEIGHTS} has the shape {found:?}, not {shape:?}");
            return Err(Error::invalid(message));
        }
        let dtype = info.dtype;
        if !matches!(dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            let message = format!("{WEIGHTS} holds {dtype:?} numbers, not F32, F16 or BF16");
            return Err(Error::invalid(message));
        }
        Ok(Tensor { start: self.data_start + info.data_offsets.0 as u64, dtype })
    }

    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.find(name, shape)?;
        let mut values = vec![0.0; shape.iter().product()];
        self.read_part(tensor, 0, &mut values)?;
        Ok(values)
    }

    /// Fills `values` from the tensor's element number `first` on.
    pub fn read_part(&self, tensor: Tensor, first: usize, values: &mut [f32]) -> Result<()> {
        let offset = tensor.start + (first * (tensor.dtype.bitsize() / 8)) as u64;
        if tensor.dtype == Dtype::F32 {
            const { assert!(cfg!(target_endian = "little")) };
            // SAFETY: these are the bytes of `values`, and any four bytes make an f32.
            let bytes = unsafe {
                slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values))
            };
            return read_at(&self.file, bytes, offset);
        }
        let mut bytes = vec![0; 2 * values.len()];
        read_at(&self.file, &mut bytes, offset)?;
        let widen = if tensor.dtype == Dtype::F16 { from_f16 } else { from_bf16 };
        for (value, half) in values.iter_mut().zip(bytes.as_chunks().0) {
            *value = widen(u16::from_le_bytes(*half));
        }
        Ok(())
    }
}

fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> Result<()> {
    file.read_exact_at(bytes, offset).map_err(|why| match why.kind() {
        std::io::ErrorKind::UnexpectedEof => damaged(WEIGHTS, "it is cut short"),
        _ => Error::io(format!("cannot read {WEIGHTS}: {why}")),
    })
}

fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn from_f16(bits: u16) -> f32 {
    /// 2^112, the difference between the two formats' exponent biases.
    const REBIAS: f32 = f32::from_bits((127 + 112) << 23);
    let magnitude = match bits & 0x7fff {
        0x7c00 => f32::INFINITY,
        0x7c01.. => f32::NAN,
        finite => f32::from_bits(u32::from(finite) << 13) * REBIAS,
    };
    if bits & 0x8000 == 0 { magnitude } else { -magnitude }
}

#[test]
fn half_precision_is_widened() {
    let widened = [0x3c00, 0xc100, 0x7bff, 0x0001, 0xfc00].map(from_f16);
    assert_eq!(widened, [1.0, -2.5, 65504.0, 1.0 / 16_777_216.0, f32::NEG_INFINITY]);
    assert_eq!([0x3f80, 0xc020].map(from_bf16), [1.0, -2.5]);
}
