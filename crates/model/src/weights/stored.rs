//! A tensor in a file, read a few rows at a time so that the whole file is never in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file};
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::ModelError;

#[derive(Clone, Debug)]
pub(crate) struct Stored {
    /// What the file calls it.
    pub name: String,
    pub path: Arc<Path>,
    pub offset: u64,
    pub format: GgmlDType,
    pub shape: Vec<usize>,
    /// The size of its heads, if the file interleaves the two halves of each.
    pub interleaved_heads: Option<usize>,
}

impl Stored {
    /// The length of the file that holds it, or `None` if its shape makes no sense.
    pub(crate) fn end(&self) -> Option<u64> {
        let count = self.shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        let bytes = (count / self.format.block_size()).checked_mul(self.format.type_size())?;
        self.offset.checked_add(bytes as u64).filter(|_| self.columns().is_multiple_of(self.format.block_size()))
    }

    pub(super) fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    pub(super) fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub(super) fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, ModelError> {
        let row_size = self.columns() / self.format.block_size() * self.format.type_size();
        let read = || {
            let (mut file, mut bytes) = (File::open(&self.path)?, Vec::with_capacity(rows.len() * row_size));
            let mut append = |first: usize, count: usize| {
                file.seek(SeekFrom::Start(self.offset + (first * row_size) as u64))?;
                let found = (&mut file).take((count * row_size) as u64).read_to_end(&mut bytes)?;
                if found == count * row_size { Ok(()) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
            };
            match self.interleaved_heads {
                None => append(rows.start, rows.len())?,
                Some(size) => rows.clone().try_for_each(|row| {
                    let within = row % size;
                    append(row - within + 2 * (within % (size / 2)) + within / (size / 2), 1)
                })?,
            }
            Ok(bytes)
        };
        read().map_err(|cause| ModelError::Read { path: self.path.to_path_buf(), cause })
    }

    pub(super) fn floats(&self, rows: Range<usize>) -> Result<Vec<f32>, ModelError> {
        let (shape, bytes) = (vec![rows.len(), self.columns()], self.bytes(rows)?);
        let words = || bytes.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word));
        Ok(match self.format {
            GgmlDType::F32 => bytes.as_chunks().0.iter().map(|&float| f32::from_le_bytes(float)).collect(),
            GgmlDType::BF16 => words().map(|word| f32::from_bits(u32::from(word) << 16)).collect(),
            GgmlDType::F16 => Vec::from_iter(words().map(f16::from_bits)).to_f32_vec(),
            format => ggml_file::qtensor_from_ggml(format, &bytes, shape, &Device::Cpu)
                .and_then(|blocks| blocks.dequantize(&Device::Cpu)?.flatten_all()?.to_vec1())
                .map_err(ModelError::compute)?,
        })
    }

    /// All of its numbers.
    pub(crate) fn values(&self) -> Result<Vec<f32>, ModelError> {
        self.floats(0..self.rows())
    }
}
