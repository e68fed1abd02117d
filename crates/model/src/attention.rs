//! Causal attention with grouped queries, for one sequence.

use candle_core::{Device, Result, Tensor};

use crate::product::product;

/// What to add to the scores of `new` tokens after `past` ones, so that none sees a later one. One token needs nothing.
pub(crate) fn causal_bias(past: usize, new: usize, device: &Device) -> Result<Option<Tensor>> {
    if new == 1 {
        return Ok(None);
    }
    let row = |query| (0..past + new).map(move |key| if key > query { f32::NEG_INFINITY } else { 0.0 });
    Tensor::from_iter((past..past + new).flat_map(row), device)?.reshape((new, past + new)).map(Some)
}

/// `queries` are `(new, heads, head size)`, and `keys` and `values` are `(kv heads, past + new, head size)`.
/// The result is `(new, heads * head size)`.
pub(crate) fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (new, heads, head_size) = queries.dims3()?;
    let (kv_heads, len, _) = keys.dims3()?;

    // The heads that share a key-value head become rows of one product, so keys and values are never repeated.
    let queries = queries.transpose(0, 1)?.affine((head_size as f64).sqrt().recip(), 0.0)?;
    let mut scores = product(&queries.reshape((kv_heads, (), head_size))?, &keys.t()?)?;
    if let Some(bias) = bias {
        scores = scores.reshape((heads, new, len))?.broadcast_add(bias)?.reshape((kv_heads, (), len))?;
    }
    let mixed = product(&candle_nn::ops::softmax_last_dim(&scores)?, values)?;
    mixed.reshape((heads, new, head_size))?.transpose(0, 1)?.reshape((new, heads * head_size))
}
