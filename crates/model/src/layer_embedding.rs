//! Gemma 4's embeddings per layer: each layer is told again which token a row is.

use candle_core::Tensor;
use turnstile_vocab::TokenId;

use crate::config::Activation;
use crate::linear::{Linear, Matrix};
use crate::ops::{Norm, Ops};
use crate::weights::Weights;
use crate::{Config, ModelError};

/// Makes the embeddings of all layers at once.
pub(crate) struct Embeddings {
    table: Matrix,
    projection: Matrix,
    norm: Norm,
}

/// Adds one layer's embedding to its states.
pub(crate) struct Reminder {
    gate: Linear,
    out: Linear,
    norm: Norm,
    activation: Activation,
}

impl Embeddings {
    pub(crate) fn load(weights: &mut Weights<'_>, config: &Config, size: usize) -> Result<Self, ModelError> {
        let width = config.layers.len() * size;
        Ok(Self {
            table: weights.matrix("model.embed_tokens_per_layer", config.vocab_size, width)?,
            projection: weights.matrix("model.per_layer_model_projection", width, config.hidden_size)?,
            norm: weights.norm("model.per_layer_projection_norm", size)?,
        })
    }

    /// A `(rows, size)` tensor for each layer. `states` are the ordinary embeddings of `tokens`.
    pub(crate) fn of(&self, ops: &Ops, tokens: &[TokenId], states: &Tensor) -> candle_core::Result<Vec<Tensor>> {
        let (size, hidden) = (self.norm.values.len(), states.dim(1)?);
        let projected = (self.projection.multiply(ops, states)? / (hidden as f64).sqrt())?;
        let projected = ops.norm(&projected.reshape(((), size))?, &self.norm)?.reshape(projected.shape())?;
        let sum = ops.add(&projected, &(self.table.rows(ops, tokens)? * (size as f64).sqrt())?)?;
        (sum / 2f64.sqrt())?.chunk(projected.dim(1)? / size, 1)
    }
}

impl Reminder {
    pub(crate) fn load(
        weights: &mut Weights<'_>,
        config: &Config,
        layer: &str,
        size: usize,
    ) -> Result<Self, ModelError> {
        let (name, hidden) = (|part: &str| format!("{layer}.{part}"), config.hidden_size);
        Ok(Self {
            gate: weights.linear(&[(name("per_layer_input_gate"), size)], hidden, false)?,
            out: weights.linear(&[(name("per_layer_projection"), hidden)], size, false)?,
            norm: weights.norm(&name("post_per_layer_input_norm"), hidden)?,
            activation: config.activation,
        })
    }

    /// What is to be added to `states`.
    pub(crate) fn forward(&self, ops: &Ops, states: &Tensor, embedding: &Tensor) -> candle_core::Result<Tensor> {
        let gated = ops.gate_by(&self.gate.forward(ops, states)?, embedding, self.activation)?;
        ops.norm(&self.out.forward(ops, &gated)?, &self.norm)
    }
}
