//! Hands a model's tensors to the decoder, whatever files they are in, and accounts for every one of them.

mod convert;
mod experts;
mod format;
pub(crate) mod safetensors;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use candle_core::quantized::GgmlDType;
use candle_core::{DType, Tensor};

use crate::linear::{Linear, Matrix};
use crate::ops::{Kernels, Norm, Ops};
use crate::placement::Formats;
use crate::{Config, ModelError, Placement, Source};
pub(crate) use format::Format;
pub(crate) use stored::{Place, Stored};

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
        source.fetch_weights(config)?;
        let mut remaining = match source.gguf() {
            Some(gguf) => gguf.tensors(config),
            None => safetensors::tensors(source)?,
        };
        if let Some(sizes) = config.experts {
            remaining = experts::unstack(remaining, sizes.count, sizes.has_biases && source.gguf().is_none());
        }
        let is_quantised = |tensor: &Stored| tensor.format.is_quantised() && tensor.format != Format::Mxfp4;
        let (ops, formats) = placement.resolve(config, remaining.values().any(is_quantised))?;
        let taken =
            Inventory { is_gguf: source.gguf().is_some(), is_on_gpu: !ops.device.is_cpu(), ..Inventory::default() };
        Ok(Self { source, config, ops, formats, remaining, formats_loaded: BTreeSet::new(), taken })
    }

    pub(crate) fn has(&self, layer: &str) -> bool {
        self.remaining.contains_key(&format!("{layer}.weight"))
    }

    /// `whole` in place of its `parts`, if the file has them as one.
    pub(crate) fn whole_or(&self, whole: String, parts: &[(String, usize)]) -> Vec<(String, usize)> {
        if self.has(&whole) { vec![(whole, parts.iter().map(|(_, outputs)| outputs).sum())] } else { parts.to_vec() }
    }

    /// Leaves `layer` every other run of `size` rows, and makes the runs between them the layer `other`.
    pub(crate) fn split_heads(
        &mut self,
        layer: &str,
        other: &str,
        size: usize,
        shape: [usize; 2],
    ) -> Result<(), ModelError> {
        let whole = self.remove(&format!("{layer}.weight"), &shape)?;
        for (layer, first) in [(layer, 0), (other, size)] {
            self.remaining.insert(format!("{layer}.weight"), whole.runs(shape[0] / 2, first, size, 2 * size));
        }
        Ok(())
    }

    pub(crate) fn discard(&mut self, layer: &str) {
        self.remaining.remove(&format!("{layer}.weight"));
    }

    /// Has the layer `to` be the layer `from`, unless the file has one of its own.
    pub(crate) fn copy(&mut self, from: &str, to: &str) {
        if let Some(stored) = self.remaining.get(&format!("{from}.weight")).cloned() {
            self.remaining.entry(format!("{to}.weight")).or_insert(stored);
        }
    }

    /// A small tensor, by its whole name.
    pub(crate) fn numbers(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        self.take(name, shape)?.values()
    }

    pub(crate) fn norm(&mut self, layer: &str, size: usize) -> Result<Norm, ModelError> {
        let values = self.numbers(&format!("{layer}.weight"), &[size])?;
        self.norm_of(values.iter().map(|value| value + self.config.norm_offset).collect())
    }

    pub(crate) fn norm_of(&self, values: Vec<f32>) -> Result<Norm, ModelError> {
        // Half precision would round away a small weight that 1 is added to.
        let may_be_half = matches!(self.ops.kernels, Kernels::Stock) && self.config.norm_offset == 0.0;
        let weight = self.vector(&values, if may_be_half { self.ops.activations } else { DType::F32 })?;
        Ok(Norm { values, weight, epsilon: self.config.norm_epsilon })
    }

    pub(crate) fn matrix(&mut self, layer: &str, outputs: usize, inputs: usize) -> Result<Matrix, ModelError> {
        let stored = self.take(&format!("{layer}.weight"), &[outputs, inputs])?;
        self.convert(&[stored])
    }

    /// One linear layer whose outputs are those of the named `(layer, outputs)` parts, side by side.
    pub(crate) fn linear(
        &mut self,
        parts: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
    ) -> Result<Linear, ModelError> {
        let (weights, formats) = (self.take_all(parts, inputs)?, self.formats);
        let alike = weights.chunk_by(|a, b| formats.of(a.format) == formats.of(b.format));
        Ok(Linear {
            parts: alike.map(|parts| self.convert(parts)).collect::<Result<_, _>>()?,
            bias: has_bias.then(|| self.bias(parts)).transpose()?,
        })
    }

    /// The same, never quantised. It is for a few outputs that decide much, such as which experts run.
    pub(crate) fn exact_linear(
        &mut self,
        parts: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
    ) -> Result<Linear, ModelError> {
        let (stored, format) = (self.take_all(parts, inputs)?, Format::Ggml(GgmlDType::F32));
        self.taken.bytes +=
            stored.iter().map(Stored::rows).sum::<usize>() * inputs * self.ops.activations.size_in_bytes();
        let matrix = convert::matrix(&self.ops, &stored, format)?;
        Ok(Linear { parts: vec![matrix], bias: has_bias.then(|| self.bias(parts)).transpose()? })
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

    fn take_all(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Vec<Stored>, ModelError> {
        parts.iter().map(|(layer, outputs)| self.take(&format!("{layer}.weight"), &[*outputs, inputs])).collect()
    }

    fn bias(&mut self, parts: &[(String, usize)]) -> Result<Tensor, ModelError> {
        let parts = parts.iter().map(|(layer, outputs)| self.numbers(&format!("{layer}.bias"), &[*outputs]));
        let values = parts.collect::<Result<Vec<_>, _>>()?.concat();
        self.vector(&values, self.ops.activations)
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        self.taken.parameters += shape.iter().product::<usize>();
        self.remove(name, shape)
    }

    /// Files differ in whether they keep a dimension of size 1.
    fn remove(&mut self, name: &str, shape: &[usize]) -> Result<Stored, ModelError> {
        let squeezed = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
        let reason = match self.remaining.remove(name) {
            Some(stored) if squeezed(&stored.shape) == squeezed(shape) => return Ok(stored),
            Some(Stored { name, shape: found, .. }) => {
                format!("{name} has shape {found:?}, but its config implies {shape:?}")
            }
            None => format!("its weights lack the tensor {name}"),
        };
        Err(self.source.unsupported(reason))
    }

    fn convert(&mut self, parts: &[Stored]) -> Result<Matrix, ModelError> {
        let format = self.formats.of(parts[0].format);
        self.formats_loaded.insert(format.to_string());
        self.taken.bytes += parts.iter().map(|part| part.rows() * format.row_size(part.columns())).sum::<usize>();
        convert::matrix(&self.ops, parts, format)
    }

    pub(crate) fn vector(&self, values: &[f32], dtype: DType) -> Result<Tensor, ModelError> {
        Tensor::new(values, &self.ops.device).and_then(|vector| vector.to_dtype(dtype)).map_err(ModelError::compute)
    }
}
