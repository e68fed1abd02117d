//! Causal attention with grouped queries over a ragged batch, handed to the kernels in use.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use half::f16;

use crate::cache::Entries;
use crate::config::{Activation, AttentionKind, AttentionPlace};
use crate::kernels::Isa;
use crate::kernels::attention::{Attention, Sequence};
use crate::linear::Linear;
use crate::ops::{Kernels, Norm, Ops};
use crate::paged::{self, Placed};
use crate::recurrent::State;
use crate::rope::Angles;
use crate::weights::Weights;
use crate::{Config, KvCache, ModelError};

/// One sequence's share of a batch.
pub(crate) struct Span<'a> {
    pub first_row: usize,
    /// Where its rows are in the sequence.
    pub positions: Range<usize>,
    pub cache: &'a mut KvCache,
    /// The cache's [stops](KvCache::stops), each with the states of the recurrent layers so far.
    pub states: Vec<(usize, Vec<State>)>,
}

/// What the layers of one kind of attention have in common during a pass.
pub(crate) enum View {
    Cpu(Isa, Angles),
    Stock(paged::View),
    #[cfg(feature = "cuda")]
    Cuda(crate::cuda::View),
}

impl View {
    /// `index` is the place of `kind` among the model's.
    pub(crate) fn new(ops: &Ops, index: usize, kind: &AttentionKind, spans: &[Span<'_>]) -> Result<Self> {
        let placed = || Vec::from_iter(spans.iter().filter_map(|span| Placed::of(span, index)));
        let rows = spans.iter().flat_map(|span| span.positions.clone().map(|position| (position, span.cache.is_long)));
        Ok(match &ops.kernels {
            &Kernels::Cpu(isa) => Self::Cpu(isa, kind.rope.at(rows)),
            Kernels::Stock => Self::Stock(paged::View::new(ops, kind, kind.rope.at(rows), &placed())?),
            #[cfg(feature = "cuda")]
            Kernels::Cuda(kernels) => Self::Cuda(crate::cuda::View::new(kernels, kind, &placed())?),
        })
    }
}

/// What the layers share during a pass.
pub(crate) struct Pass<'a> {
    pub ops: &'a Ops,
    pub config: &'a Config,
    pub spans: Vec<Span<'a>>,
    /// For each kind of attention.
    pub views: Vec<View>,
    /// For each kind, the stores in its pool of pages. The CPU's kernels have none.
    pub pools: Vec<&'a [Tensor]>,
}

/// The attention of one layer.
pub(crate) struct AttentionLayer {
    place: AttentionPlace,
    /// Queries, and unless they are shared, keys and values.
    project: Linear,
    extras: Extras,
    gates: Option<Linear>,
    out: Linear,
}

/// What only some families do to their heads.
#[derive(Default)]
pub(crate) struct Extras {
    /// On queries, keys and values.
    pub norms: [Option<Norm>; 3],
    /// A score for each head, which takes its share of the attention and adds nothing. They are on the host, and on the device.
    pub sinks: Option<(Vec<f32>, Tensor)>,
}

impl AttentionLayer {
    pub(crate) fn load(
        weights: &mut Weights<'_>,
        config: &Config,
        layer: &str,
        place: AttentionPlace,
    ) -> std::result::Result<Self, ModelError> {
        let (name, hidden) = (|part: &str| format!("{layer}.self_attn.{part}"), config.hidden_size);
        let kind @ &AttentionKind { heads, head_size, .. } = &config.attention_kinds[place.kind];
        let (queries, keys) = (heads * head_size, kind.slot_size() / 2);
        let (mut extras, mut gates) = (Extras::default(), None);
        if config.gates_attention {
            weights.split_heads(&name("q_proj"), &name("gates"), head_size, [2 * queries, hidden])?;
            gates = Some(weights.linear(&[(name("gates"), queries)], hidden, false)?);
        }
        if config.has_sinks {
            let sinks = weights.numbers(&name("sinks"), &[heads])?;
            let on_device = weights.vector(&sinks, weights.ops.activations)?;
            extras.sinks = Some((sinks, on_device));
        }
        let mut projections = vec![(name("q_proj"), queries)];
        extras.norms[0] = config.norms_heads.then(|| weights.norm(&name("q_norm"), head_size)).transpose()?;
        if place.is_shared {
            // Published files have these although nothing reads them.
            ["k_proj", "v_proj", "k_norm"].into_iter().for_each(|part| weights.discard(&name(part)));
        } else {
            if config.values_are_keys && kind.window.is_none() {
                weights.copy(&name("k_proj"), &name("v_proj"));
            }
            projections.extend([(name("k_proj"), keys), (name("v_proj"), keys)]);
            extras.norms[1] = config.norms_heads.then(|| weights.norm(&name("k_norm"), head_size)).transpose()?;
            extras.norms[2] = config.norms_values.then(|| weights.norm_of(vec![1.0; head_size])).transpose()?;
        }
        let projections = weights.whole_or(name("qkv_proj"), &projections);
        Ok(Self {
            place,
            project: weights.linear(&projections, hidden, config.query_key_value_bias)?,
            extras,
            gates,
            out: weights.linear(&[(name("o_proj"), hidden)], queries, config.attention_output_bias)?,
        })
    }

    pub(crate) fn forward(&self, pass: &mut Pass<'_>, input: &Tensor) -> Result<Tensor> {
        let (ops, extras, AttentionPlace { kind: index, store, .. }) = (pass.ops, &self.extras, self.place);
        let (kind, projected) = (&pass.config.attention_kinds[index], self.project.forward(ops, input)?);
        let mut mixed = match &pass.views[index] {
            View::Cpu(isa, angles) => {
                self.on_cpu(&Attention { isa: *isa, kind, extras, angles }, &projected, &mut pass.spans)
            }
            View::Stock(view) => view.attend(ops, kind, extras, &projected, &pass.pools[index][store]),
            #[cfg(feature = "cuda")]
            View::Cuda(view) => view.attend(kind, extras, &projected, &pass.pools[index][store]),
        }?;
        if let Some(gates) = &self.gates {
            mixed = ops.gate_by(&gates.forward(ops, input)?, &mixed, Activation::Sigmoid)?;
        }
        self.out.forward(ops, &mixed)
    }

    fn on_cpu(&self, attention: &Attention<'_>, projected: &Tensor, spans: &mut [Span<'_>]) -> Result<Tensor> {
        let (mut halves, mut floats, store) = (Vec::<Sequence<'_, f16>>::new(), Vec::new(), self.place.store);
        for Span { first_row, positions, cache, .. } in spans {
            let (first_row, positions) = (*first_row, positions.clone());
            match &mut cache.entries[self.place.kind] {
                Entries::Halves(stores) => halves.push(Sequence { first_row, positions, pages: &mut stores[store] }),
                Entries::Floats(stores) => floats.push(Sequence { first_row, positions, pages: &mut stores[store] }),
                Entries::Pooled(_) => bail!("the CPU's kernels need a cache of their own"),
            }
        }
        // One decoder's caches are all of one kind.
        if floats.is_empty() { attention.run(projected, &mut halves) } else { attention.run(projected, &mut floats) }
    }
}
