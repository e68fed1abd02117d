//! Rotary position embeddings.

use candle_core::{Device, Result, Tensor};

use crate::Config;

/// How fast each pair of a head's dimensions turns with the position.
pub(crate) struct Rope {
    frequencies: Vec<f32>,
}

impl Rope {
    pub(crate) fn new(config: &Config) -> Self {
        let frequency = |dimension| config.rope_theta.powf(dimension as f32 / config.head_size as f32).recip();
        Self { frequencies: (0..config.head_size).step_by(2).map(frequency).collect() }
    }

    /// The rotation for rows at these positions. Every layer of a pass shares it, so no table is kept.
    pub(crate) fn at(&self, positions: impl Iterator<Item = usize>, device: &Device) -> Result<Rotation> {
        let angles = positions.flat_map(|position| self.frequencies.iter().map(move |speed| position as f32 * speed));
        let angles = Tensor::from_iter(angles, device)?.reshape(((), self.frequencies.len()))?;
        Ok(Rotation { cos: angles.cos()?, sin: angles.sin()? })
    }
}

pub(crate) struct Rotation {
    cos: Tensor,
    sin: Tensor,
}

impl Rotation {
    /// Rotates `(rows, heads, head size)`.
    pub(crate) fn apply(&self, heads: &Tensor) -> Result<Tensor> {
        candle_nn::rotary_emb::rope_thd(&heads.contiguous()?.unsqueeze(0)?, &self.cos, &self.sin)?.squeeze(0)
    }
}
