//! Launches the kernels of `rows.cu`.

use candle_core::{Result, Tensor, bail};

use super::Argument::{self, Float, Int};
use super::{Kernels, floats, grid};
use crate::config::Activation;
use crate::ops::Norm;

impl Kernels {
    /// The sum, and its norm.
    pub(crate) fn add_norm(&self, input: &Tensor, addend: Option<&Tensor>, norm: &Norm) -> Result<(Tensor, Tensor)> {
        let (rows, width) = input.dims2()?;
        if norm.weight.dims() != [width] || addend.is_some_and(|addend| addend.shape() != input.shape()) {
            bail!("a norm's weight and addend must fit its input of {rows} by {width}");
        }
        let sum = if addend.is_some() { self.output((rows, width), self.half)? } else { input.clone() };
        let normed = self.output((rows, width), self.half)?;
        let arguments = [
            self.halves(input),
            Argument::Tensor(addend, self.half),
            floats(&norm.weight),
            Float(norm.epsilon),
            Int(width),
            self.halves(&sum),
            self.halves(&normed),
        ];
        // SAFETY: the weight is one row, and the other tensors have a row for each block.
        unsafe { self.launch(&self.add_norm, grid([rows, 1, 1], [1024, 1]), &arguments) }?;
        Ok((sum, normed))
    }

    pub(crate) fn gate(&self, input: &Tensor, activation: Activation) -> Result<Tensor> {
        let (rows, width) = (input.dim(0)?, input.dims2()?.1 / 2);
        let (output, is_silu) = (self.output((rows, width), self.half)?, matches!(activation, Activation::Silu));
        let arguments = [self.halves(input), Int(width), Int(is_silu.into()), self.halves(&output)];
        // SAFETY: the input is twice as wide as the output, and threads past a row's end do nothing.
        unsafe { self.launch(&self.gate, grid([rows, width.div_ceil(512), 1], [512, 1]), &arguments) }?;
        Ok(output)
    }
}
