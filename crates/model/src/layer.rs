//! One transformer layer over a ragged batch: the rows of all sequences go through each linear layer together, and
//! only attention takes them apart.

use candle_core::{Result, Tensor};
use candle_nn::ops::rms_norm;

use crate::attention::attend;
use crate::cache::LayerCache;
use crate::linear::Linear;
use crate::rope::Rotation;
use crate::weights::Weights;
use crate::{Config, ModelError};

/// One sequence's share of a batch.
pub(crate) struct Span<'a> {
    pub first_row: usize,
    pub rows: usize,
    /// Tokens that the caches held before this pass.
    pub past: usize,
    pub bias: Option<Tensor>,
    pub caches: &'a mut [LayerCache],
}

pub(crate) struct Layer {
    index: usize,
    attention_norm: Tensor,
    query_key_value: Box<dyn Linear>,
    attention_out: Box<dyn Linear>,
    mlp_norm: Tensor,
    gate_up: Box<dyn Linear>,
    down: Box<dyn Linear>,
}

impl Layer {
    pub(crate) fn load(
        weights: &mut Weights<'_>,
        config: &Config,
        index: usize,
    ) -> std::result::Result<Self, ModelError> {
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let (queries, keys) = (config.heads * config.head_size, config.kv_heads * config.head_size);
        let query_key_value =
            [(name("self_attn.q_proj"), queries), (name("self_attn.k_proj"), keys), (name("self_attn.v_proj"), keys)];
        Ok(Self {
            index,
            attention_norm: weights.tensor(&name("input_layernorm.weight"), &[hidden])?,
            query_key_value: weights.linear(&query_key_value, hidden)?,
            attention_out: weights.linear(&[(name("self_attn.o_proj"), hidden)], queries)?,
            mlp_norm: weights.tensor(&name("post_attention_layernorm.weight"), &[hidden])?,
            gate_up: weights.linear(&[(name("mlp.gate_proj"), inner), (name("mlp.up_proj"), inner)], hidden)?,
            down: weights.linear(&[(name("mlp.down_proj"), hidden)], inner)?,
        })
    }

    /// `states` is `(rows, hidden size)`, and so is the result.
    pub(crate) fn forward(
        &self,
        states: &Tensor,
        config: &Config,
        rotation: &Rotation,
        spans: &mut [Span<'_>],
    ) -> Result<Tensor> {
        let normed = rms_norm(states, &self.attention_norm, config.norm_epsilon)?;
        let states = (states + self.attention(&normed, config, rotation, spans)?)?;

        let inner = config.intermediate_size;
        let gate_up = self.gate_up.forward(&rms_norm(&states, &self.mlp_norm, config.norm_epsilon)?)?;
        let gated = (gate_up.narrow(1, 0, inner)?.silu()? * gate_up.narrow(1, inner, inner)?.contiguous()?)?;
        states + self.down.forward(&gated)?
    }

    fn attention(
        &self,
        normed: &Tensor,
        config: &Config,
        rotation: &Rotation,
        spans: &mut [Span<'_>],
    ) -> Result<Tensor> {
        let &Config { heads, kv_heads, head_size, .. } = config;
        let projected = self.query_key_value.forward(normed)?.reshape(((), heads + 2 * kv_heads, head_size))?;
        let rotated = rotation.apply(&projected.narrow(1, 0, heads + kv_heads)?)?;
        let (queries, keys) = (rotated.narrow(1, 0, heads)?, rotated.narrow(1, heads, kv_heads)?);
        let values = projected.narrow(1, heads + kv_heads, kv_heads)?;

        let attend_span = |span: &mut Span<'_>| {
            let own = |all: &Tensor| all.narrow(0, span.first_row, span.rows);
            let cache = &mut span.caches[self.index];
            let keys = cache.keys.append(span.past, &own(&keys)?)?;
            let values = cache.values.append(span.past, &own(&values)?)?;
            attend(&own(&queries)?, &keys, &values, span.bias.as_ref())
        };
        let mixed = spans.iter_mut().map(attend_span).collect::<Result<Vec<_>>>()?;
        self.attention_out.forward(&Tensor::cat(&mixed, 0)?)
    }
}
