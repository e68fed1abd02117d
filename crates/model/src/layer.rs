//! One transformer layer over a ragged batch: the rows of all sequences go through each linear layer together, and
//! only attention takes them apart.

use candle_core::Tensor;

use crate::attention::{LayerAttention, Pass, View};
use crate::linear::Linear;
use crate::ops::Norm;
use crate::weights::Weights;
use crate::{Config, ModelError};

pub(crate) struct Layer {
    query_key_value: Linear,
    attention: LayerAttention,
    attention_out: Linear,
    gate_up: Linear,
    down: Linear,
    /// Of attention, and of the MLP.
    input_norms: [Norm; 2],
    output_norms: Option<[Norm; 2]>,
}

impl Layer {
    pub(crate) fn load(weights: &mut Weights<'_>, config: &Config, layer: usize) -> Result<Self, ModelError> {
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let (queries, keys) = (config.heads * config.head_size, config.kv_heads * config.head_size);

        let mut norms = |parts: [&str; 2], size| {
            Ok::<_, ModelError>([weights.norm(&name(parts[0]), size)?, weights.norm(&name(parts[1]), size)?])
        };
        let (input_norms, output_norms) = if config.norms_outputs {
            let outputs = norms(["post_attention_layernorm", "post_feedforward_layernorm"], hidden)?;
            (norms(["input_layernorm", "pre_feedforward_layernorm"], hidden)?, Some(outputs))
        } else {
            (norms(["input_layernorm", "post_attention_layernorm"], hidden)?, None)
        };
        let head_norms = config.norms_heads.then(|| norms(["self_attn.q_norm", "self_attn.k_norm"], config.head_size));
        let attention = LayerAttention { layer, norms: head_norms.transpose()? };

        // Some files store the parts of a layer as one tensor.
        let mut linear = |whole: &str, parts: &[(&str, usize)], inputs, has_bias| {
            let mut parts = Vec::from_iter(parts.iter().map(|&(part, outputs)| (name(part), outputs)));
            if weights.has(&name(whole)) {
                parts = vec![(name(whole), parts.iter().map(|(_, outputs)| outputs).sum())];
            }
            weights.linear(&parts, inputs, has_bias)
        };
        let projections = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Self {
            query_key_value: linear("self_attn.qkv_proj", &projections, hidden, config.query_key_value_bias)?,
            attention,
            attention_out: linear("self_attn.o_proj", &[("self_attn.o_proj", hidden)], queries, false)?,
            gate_up: linear("mlp.gate_up_proj", &[("mlp.gate_proj", inner), ("mlp.up_proj", inner)], hidden, false)?,
            down: linear("mlp.down_proj", &[("mlp.down_proj", hidden)], inner, false)?,
            input_norms,
            output_norms,
        })
    }

    /// It takes the states as two terms, each `(rows, hidden size)`, and gives them so. Their sum is left to the next norm,
    /// which a GPU does in the same kernel.
    pub(crate) fn forward(
        &self,
        pass: &mut Pass<'_>,
        view: &View,
        states: &Tensor,
        addend: Option<&Tensor>,
    ) -> candle_core::Result<(Tensor, Tensor)> {
        let ops = pass.ops;
        let finish = |output: Tensor, part: usize| match &self.output_norms {
            Some(norms) => ops.norm(&output, &norms[part]),
            None => Ok(output),
        };
        let (states, normed) = ops.add_norm(states, addend, &self.input_norms[0])?;
        let mixed = self.attention.forward(pass, view, &self.query_key_value.forward(ops, &normed)?)?;
        let output = finish(self.attention_out.forward(ops, &mixed)?, 0)?;

        let (states, normed) = ops.add_norm(&states, Some(&output), &self.input_norms[1])?;
        let gated = ops.gate(&self.gate_up.forward(ops, &normed)?, pass.config.activation)?;
        Ok((states, finish(self.down.forward(ops, &gated)?, 1)?))
    }
}
