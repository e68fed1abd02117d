//! Causal attention with grouped queries over a ragged batch: on candle's stock ops here, or handed to our kernel.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use half::f16;

use crate::Config;
use crate::cache::LayerCache;
use crate::kernels::attention::{Attention, Sequence};
use crate::ops::{Norm, Ops};
use crate::rope::{Angles, Rope};

/// One sequence's share of a batch.
pub(crate) struct Span<'a> {
    pub first_row: usize,
    /// Where its rows are in the sequence.
    pub positions: Range<usize>,
    pub caches: &'a mut [LayerCache],
}

/// What the layers of one kind, sliding or not, have in common during a pass.
pub(crate) struct View {
    window: Option<usize>,
    angles: Angles,
    /// For the stock ops: the cosines and sines, and for each sequence what hides keys from queries.
    rotation: Vec<Tensor>,
    biases: Vec<Option<Tensor>>,
}

impl View {
    pub(crate) fn new(ops: &Ops, rope: &Rope, window: Option<usize>, spans: &[Span<'_>]) -> Result<Self> {
        let angles = rope.at(spans.iter().flat_map(|span| span.positions.clone()));
        let mut view = Self { window, angles, rotation: Vec::new(), biases: Vec::new() };
        if ops.kernels.is_none() {
            let upload = |values: &[f32], columns| {
                Tensor::from_slice(values, ((), columns), &ops.device)?.to_dtype(ops.activations)
            };
            view.rotation =
                vec![upload(&view.angles.cos, view.angles.pairs)?, upload(&view.angles.sin, view.angles.pairs)?];
            // A single query sees all of the keys that it is given.
            let bias = |span: &Span<'_>| {
                let keys = view.first_seen(span.positions.start)..span.positions.end;
                let row = |query| {
                    let seen = view.first_seen(query)..=query;
                    keys.clone().map(move |key| if seen.contains(&key) { 0.0 } else { f32::NEG_INFINITY })
                };
                let rows = || Vec::from_iter(span.positions.clone().flat_map(row));
                (span.positions.len() > 1).then(|| upload(&rows(), keys.len())).transpose()
            };
            view.biases = spans.iter().map(bias).collect::<Result<_>>()?;
        }
        Ok(view)
    }

    fn first_seen(&self, position: usize) -> usize {
        self.window.map_or(0, |window| (position + 1).saturating_sub(window))
    }

    /// Rotates `(rows, heads, head size)`.
    fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        let (turning, size) = (2 * self.angles.pairs, heads.dim(2)?);
        let part = heads.narrow(2, 0, turning)?.contiguous()?.unsqueeze(0)?;
        let rotated = candle_nn::rotary_emb::rope_thd(&part, &self.rotation[0], &self.rotation[1])?.squeeze(0)?;
        if turning == size {
            Ok(rotated)
        } else {
            Tensor::cat(&[rotated, heads.narrow(2, turning, size - turning)?], 2)
        }
    }
}

/// The attention of one layer.
pub(crate) struct LayerAttention {
    pub layer: usize,
    /// On queries, and on keys.
    pub norms: Option<[Norm; 2]>,
}

impl LayerAttention {
    /// Each row of `projected` is its queries, keys and values. The result is `(rows, heads * head size)`.
    pub(crate) fn forward(
        &self,
        ops: &Ops,
        config: &Config,
        view: &View,
        projected: &Tensor,
        spans: &mut [Span<'_>],
    ) -> Result<Tensor> {
        let Some(isa) = ops.kernels else { return self.on_stock_ops(ops, config, view, projected, spans) };
        let norms = self.norms.as_ref().map(|norms| norms.each_ref().map(|norm| &norm.values[..]));
        let attention = Attention { isa, config, window: view.window, norms, angles: &view.angles };
        let (mut halves, mut floats) = (Vec::<Sequence<'_, f16>>::new(), Vec::new());
        for Span { first_row, positions, caches } in spans {
            let (first_row, positions) = (*first_row, positions.clone());
            match &mut caches[self.layer] {
                LayerCache::HalfPages(pages) => halves.push(Sequence { first_row, positions, pages }),
                LayerCache::Pages(pages) => floats.push(Sequence { first_row, positions, pages }),
                LayerCache::Tensors(_) => bail!("the kernels need a cache of pages"),
            }
        }
        // One decoder's caches are all of one kind.
        if floats.is_empty() { attention.run(projected, &mut halves) } else { attention.run(projected, &mut floats) }
    }

    fn on_stock_ops(
        &self,
        ops: &Ops,
        config: &Config,
        view: &View,
        projected: &Tensor,
        spans: &mut [Span<'_>],
    ) -> Result<Tensor> {
        let &Config { heads, kv_heads, head_size, .. } = config;
        let projected = projected.reshape(((), heads + 2 * kv_heads, head_size))?;
        let (mut queries, mut keys) = (projected.narrow(1, 0, heads)?, projected.narrow(1, heads, kv_heads)?);
        let values = projected.narrow(1, heads + kv_heads, kv_heads)?;
        if let Some([on_queries, on_keys]) = &self.norms {
            (queries, keys) = (ops.norm(&queries, on_queries)?, ops.norm(&keys, on_keys)?);
        }
        let (queries, keys) = (view.rotate(&queries)?.affine(config.attention_scale.into(), 0.0)?, view.rotate(&keys)?);

        let attend_span = |(span, bias): (&mut Span<'_>, &Option<Tensor>)| {
            let LayerCache::Tensors([key_cache, value_cache]) = &mut span.caches[self.layer] else {
                bail!("the stock ops need a cache of tensors");
            };
            let (Range { start, end }, first) = (span.positions.clone(), view.first_seen(span.positions.start));
            let own = |all: &Tensor| all.narrow(0, span.first_row, end - start);
            let keys = key_cache.append(start, &own(&keys)?)?.narrow(1, first, end - first)?;
            let values = value_cache.append(start, &own(&values)?)?.narrow(1, first, end - first)?;
            attend(&own(&queries)?, &keys, &values, bias.as_ref())
        };
        Tensor::cat(&spans.iter_mut().zip(&view.biases).map(attend_span).collect::<Result<Vec<_>>>()?, 0)
    }
}

/// `queries` are `(new, heads, head size)`, and `keys` and `values` are `(kv heads, seen, head size)`.
fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (new, heads, head_size) = queries.dims3()?;
    let (kv_heads, seen, _) = keys.dims3()?;

    // The heads that share a key-value head become rows of one product, so keys and values are never repeated.
    let mut scores = queries.transpose(0, 1)?.reshape((kv_heads, (), head_size))?.matmul(&keys.t()?)?;
    if let Some(bias) = bias {
        scores = scores.reshape((heads, new, seen))?.broadcast_add(bias)?.reshape((kv_heads, (), seen))?;
    }
    let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(values)?;
    mixed.reshape((heads, new, head_size))?.transpose(0, 1)?.reshape((new, heads * head_size))
}
