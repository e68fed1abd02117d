//! Hands a model's tensors to the decoder, whatever files they are in, and accounts for every one of them.

mod convert;
pub(crate) mod safetensors;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use candle_core::{DType, Tensor};

use crate::linear::{Linear, Matrix};
use crate::ops::{Kernels, Norm, Ops};
use crate::placement::{Formats, is_quantised};
use crate::{Config, ModelError, Placement, Source};
pub(crate) use stored::Stored;

/// What a model's weights come to, once loaded.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The formats of the matrices: `q8_0`, or `q4_k+q6_k`.
    pub formats: String,
    /// The number of weights.
    pub parameters: usize,
    /// The size of the matrices in those formats.
    pub bytes: usize,
    /// Whether they came from GGUF, and not from safetensors.
    pub is_gguf: bool,
    /// Whether they are on a GPU.
    pub is_on_gpu: bool,
}

/// Tensors go by the names that they have in the transformers library.
pub(crate) struct Weights<'a> {
    source: &'a Source,
    config: &'a Config,
    pub ops: Ops,
    pub formats: Formats,
    /// Those that nobody has taken yet.
    remaining: BTreeMap<String, Stored>,
    formats_loaded: BTreeSet<String>,
    taken: Inventory,
}

impl<'a> Weights<'a> {
    pub(crate) fn open(source: &'a Source, config: &'a Config, placement: &Placement) -> Result<Self, ModelError> {
        let remaining = match source.gguf() {
            Some(gguf) => gguf.tensors(config),
            None => safetensors::tensors(source)?,
        };
        let (ops, formats) = placement.resolve(config, remaining.values().any(|tensor| is_quantised(tensor.format)))?;
        let taken =
            Inventory { is_gguf: source.gguf().is_some(), is_on_gpu: !ops.device.is_cpu(), ..Inventory::default() };
        Ok(Self { source, config, ops, formats, remaining, formats_loaded: BTreeSet::new(), taken })
    }

    pub(crate) fn has(&self, layer: &str) -> bool {
        self.remaining.contains_key(&format!("{layer}.weight"))
    }

    pub(crate) fn norm(&mut self, layer: &str, size: usize) -> Result<Norm, ModelError> {
        let &Config { norm_offset, norm_epsilon: epsilon, .. } = self.config;
        let values = self.take(layer, "weight", &[size])?.values()?;
        let values = Vec::from_iter(values.iter().map(|value| value + norm_offset));
        // Half precision would round away a small weight that 1 is added to.
        let may_be_half = matches!(self.ops.kernels, Kernels::Stock) && norm_offset == 0.0;
        let weight = self.vector(&values, if may_be_half { self.ops.activations } else { DType::F32 })?;
        Ok(Norm { values, weight, epsilon })
    }

    pub(crate) fn matrix(&mut self, layer: &str, outputs: usize, inputs: usize) -> Result<Matrix, ModelError> {
        let stored = self.take(layer, "weight", &[outputs, inputs])?;
        self.convert(&[stored])
    }

    /// One linear layer whose outputs are those of the named `(layer, outputs)` parts, side by side.
    pub(crate) fn linear(
        &mut self,
        parts: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
    ) -> Result<Linear, ModelError> {
        let (mut weights, mut bias, formats) = (Vec::new(), Vec::new(), self.formats);
        for (layer, outputs) in parts {
            weights.push(self.take(layer, "weight", &[*outputs, inputs])?);
            if has_bias {
                bias.extend(self.take(layer, "bias", &[*outputs])?.values()?);
            }
        }
        let alike = weights.chunk_by(|a, b| formats.of(a.format) == formats.of(b.format));
        Ok(Linear {
            parts: alike.map(|parts| self.convert(parts)).collect::<Result<_, _>>()?,
            bias: has_bias.then(|| self.vector(&bias, self.ops.activations)).transpose()?,
        })
    }

    /// A tensor that is left over belongs to maths that the decoder would skip.
    pub(crate) fn finish(self) -> Result<Inventory, ModelError> {
        // Some checkpoints also store a tied head, or the rotary frequencies that the config already gives.
        let is_redundant = |name: &str| name == "lm_head.weight" || name.ends_with("rotary_emb.inv_freq");
        match self.remaining.iter().find(|(name, _)| !is_redundant(name)) {
            Some((_, Stored { name, .. })) => {
                Err(self.source.unsupported(format!("its weights hold {name}, which the decoder has no use for")))
            }
            None => Ok(Inventory { formats: Vec::from_iter(self.formats_loaded).join("+"), ..self.taken }),
        }
    }

    fn take(&mut self, layer: &str, kind: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        let name = format!("{layer}.{kind}");
        let reason = match self.remaining.remove(&name) {
            Some(stored) if stored.shape == shape => {
                self.taken.parameters += shape.iter().product::<usize>();
                return Ok(stored);
            }
            Some(Stored { name, shape: found, .. }) => {
                format!("{name} has shape {found:?}, but its config implies {shape:?}")
            }
            None => format!("its weights lack the tensor {name}"),
        };
        Err(self.source.unsupported(reason))
    }

    fn convert(&mut self, parts: &[Stored]) -> Result<Matrix, ModelError> {
        let format = self.formats.of(parts[0].format);
        self.formats_loaded.insert(format!("{format:?}").to_lowercase().replace('k', "_k"));
        let blocks = |part: &Stored| part.rows() * part.columns().div_ceil(format.block_size());
        self.taken.bytes += parts.iter().map(blocks).sum::<usize>() * format.type_size();
        convert::matrix(&self.ops, parts, format)
    }

    fn vector(&self, values: &[f32], dtype: DType) -> Result<Tensor, ModelError> {
        Tensor::new(values, &self.ops.device).and_then(|vector| vector.to_dtype(dtype)).map_err(ModelError::compute)
    }
}
