//! Turns stored tensors into a matrix of the wanted format, on the device.

use std::ops::Range;

use candle_core::quantized::{GgmlDType, QTensor, ggml_file};
use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;

use super::{Format, Stored};
use crate::ModelError;
use crate::kernels::{Isa, Packed, Packing, Rows};
use crate::linear::Matrix;
use crate::ops::{Kernels, Ops};

/// The weights that a thread reads and converts at a time.
const PIECE: usize = 1 << 21;

/// The matrix whose rows are those of `parts`, one after another.
pub(super) fn matrix(ops: &Ops, parts: &[Stored], format: Format) -> Result<Matrix, ModelError> {
    let stack = Stack { parts, rows: parts.iter().map(Stored::rows).sum(), columns: parts[0].columns() };
    match (&ops.kernels, format.packing(), format) {
        (&Kernels::Cpu(isa), Some(packing), _) => stack.packed(isa, packing, format),
        (_, _, Format::Ggml(blocks)) if format.is_quantised() => stack.quantised(&ops.device, blocks),
        _ => stack.dense(&ops.device, ops.activations).map(Matrix::Dense),
    }
}

struct Stack<'a> {
    parts: &'a [Stored],
    rows: usize,
    columns: usize,
}

impl Stack<'_> {
    fn packed(&self, isa: Isa, packing: Packing, format: Format) -> Result<Matrix, ModelError> {
        let mut packed = Packed::zeros(isa, packing, self.rows, self.columns)
            .map_err(|error| ModelError::Compute(format!("there is no memory for its weights: {error}")))?;
        packed.fill(|rows| match self.is_all(format) {
            true => self.read(rows, Stored::bytes).map(Rows::Stored),
            false => self.read(rows, Stored::floats).map(Rows::Floats),
        })?;
        Ok(Matrix::Packed(packed))
    }

    /// candle's `quantize_onto` would leave the memory after the last row unset, and CUDA's products read it.
    fn quantised(&self, device: &Device, format: GgmlDType) -> Result<Matrix, ModelError> {
        let padding = self.columns.next_multiple_of(format.block_size()) - self.columns;
        let quantise = |rows| {
            let padded = self.piece(rows, DType::F32)?.pad_with_zeros(1, 0, padding);
            let blocks = padded.and_then(|padded| Ok(QTensor::quantize(&padded, format)?.data()?.into_owned()));
            blocks.map_err(ModelError::compute)
        };
        let bytes = if self.is_all(Format::Ggml(format)) {
            self.read(0..self.rows, Stored::bytes)?
        } else if let Some(widened) = self.widened_to(format)? {
            widened
        } else {
            self.pieces().into_par_iter().map(quantise).collect::<Result<Vec<_>, _>>()?.concat()
        };
        let weights = ggml_file::qtensor_from_ggml(format, &bytes, vec![self.rows, self.columns + padding], device);
        Ok(Matrix::Quantised { weights: weights.map_err(ModelError::compute)?.into(), padding })
    }

    /// Q8_0 holds the numbers of a format with a table as they are.
    fn widened_to(&self, format: GgmlDType) -> Result<Option<Vec<u8>>, ModelError> {
        let stored = self.parts[0].format;
        match (format, stored, stored.packing()) {
            (_, Format::Ggml(_), _) => Ok(None),
            (GgmlDType::Q8_0, _, Some(Packing::Blocks(blocks))) if self.is_all(stored) => {
                Ok(blocks.to_q8_0(&self.read(0..self.rows, Stored::bytes)?))
            }
            _ => Ok(None),
        }
    }

    fn dense(&self, device: &Device, dtype: DType) -> Result<Tensor, ModelError> {
        let whole = Tensor::zeros((self.rows, self.columns), dtype, device).map_err(ModelError::compute)?;
        for pieces in self.pieces().chunks(rayon::current_num_threads()) {
            let tensors = pieces.par_iter().map(|rows| self.piece(rows.clone(), dtype));
            for (rows, tensor) in pieces.iter().zip(tensors.collect::<Result<Vec<_>, _>>()?) {
                let placed = tensor.to_device(device).and_then(|tensor| whole.slice_set(&tensor, 0, rows.start));
                placed.map_err(ModelError::compute)?;
            }
        }
        Ok(whole)
    }

    fn pieces(&self) -> Vec<Range<usize>> {
        let step = PIECE.div_ceil(self.columns);
        (0..self.rows).step_by(step).map(|first| first..self.rows.min(first + step)).collect()
    }

    /// Some rows, on the CPU.
    fn piece(&self, rows: Range<usize>, dtype: DType) -> Result<Tensor, ModelError> {
        let shape = [rows.len(), self.columns];
        let tensor = match dtype {
            DType::BF16 if self.is_all(Format::Ggml(GgmlDType::BF16)) => {
                Tensor::from_raw_buffer(&self.read(rows, Stored::bytes)?, dtype, &shape, &Device::Cpu)
            }
            _ => Tensor::from_vec(self.read(rows, Stored::floats)?, &shape, &Device::Cpu)
                .and_then(|tensor| tensor.to_dtype(dtype)),
        };
        tensor.map_err(ModelError::compute)
    }

    fn is_all(&self, format: Format) -> bool {
        self.parts.iter().all(|part| part.format == format)
    }

    fn read<T>(
        &self,
        rows: Range<usize>,
        read: fn(&Stored, Range<usize>) -> Result<Vec<T>, ModelError>,
    ) -> Result<Vec<T>, ModelError> {
        let (mut all, mut first) = (Vec::new(), 0);
        for part in self.parts {
            let within = rows.start.saturating_sub(first)..rows.end.saturating_sub(first).min(part.rows());
            first += part.rows();
            if within.is_empty() {
                continue;
            }
            let mut more = read(part, within)?;
            if all.is_empty() { all = more } else { all.append(&mut more) }
        }
        Ok(all)
    }
}
