//! Turns stored tensors into a matrix of the wanted format, on the device.

use std::ops::Range;

use candle_core::quantized::{GgmlDType, QTensor, ggml_file};
use candle_core::{DType, Device, Tensor};

use super::Stored;
use crate::ModelError;
use crate::kernels::{Bits, Isa, Packed, Rows};
use crate::linear::Matrix;
use crate::ops::Ops;
use crate::placement::is_quantised;

/// The matrix whose rows are those of `parts`, one after another.
pub(super) fn matrix(ops: &Ops, parts: &[Stored], format: GgmlDType) -> Result<Matrix, ModelError> {
    let stack = Stack { parts, rows: parts.iter().map(Stored::rows).sum(), columns: parts[0].columns() };
    match (ops.kernels, format) {
        (Some(isa), GgmlDType::Q8_0) => stack.packed(isa, Bits::Eight, format),
        (Some(isa), GgmlDType::Q4_0) => stack.packed(isa, Bits::Four, format),
        _ if is_quantised(format) => stack.quantised(&ops.device, format),
        _ => stack.dense(&ops.device, ops.activations).map(Matrix::Dense),
    }
}

struct Stack<'a> {
    parts: &'a [Stored],
    rows: usize,
    columns: usize,
}

impl Stack<'_> {
    fn packed(&self, isa: Isa, bits: Bits, format: GgmlDType) -> Result<Matrix, ModelError> {
        let mut packed = Packed::zeros(isa, bits, self.rows, self.columns)
            .map_err(|error| ModelError::Compute(format!("there is no memory for its weights: {error}")))?;
        packed.fill(|rows| match self.is_all(format) {
            true => self.read(rows, Stored::bytes).map(Rows::Blocks),
            false => self.read(rows, Stored::floats).map(Rows::Floats),
        })?;
        Ok(Matrix::Packed(packed))
    }

    fn quantised(&self, device: &Device, format: GgmlDType) -> Result<Matrix, ModelError> {
        let padding = self.columns.next_multiple_of(format.block_size()) - self.columns;
        let weights = if self.is_all(format) {
            ggml_file::qtensor_from_ggml(
                format,
                &self.read(0..self.rows, Stored::bytes)?,
                vec![self.rows, self.columns],
                device,
            )
        } else {
            let padded = self.dense(&Device::Cpu, DType::F32)?.pad_with_zeros(1, 0, padding);
            padded.and_then(|padded| QTensor::quantize_onto(&padded, format, device))
        };
        Ok(Matrix::Quantised { weights: weights.map_err(ModelError::compute)?.into(), padding })
    }

    fn dense(&self, device: &Device, dtype: DType) -> Result<Tensor, ModelError> {
        let shape = [self.rows, self.columns];
        let tensor = match dtype {
            DType::BF16 if self.is_all(GgmlDType::BF16) => {
                Tensor::from_raw_buffer(&self.read(0..self.rows, Stored::bytes)?, dtype, &shape, device)
            }
            _ => Tensor::from_vec(self.read(0..self.rows, Stored::floats)?, &shape, &Device::Cpu)
                .and_then(|tensor| tensor.to_dtype(dtype)?.to_device(device)),
        };
        tensor.map_err(ModelError::compute)
    }

    fn is_all(&self, format: GgmlDType) -> bool {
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
