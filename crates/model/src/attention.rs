//! Causal attention with grouped queries over a ragged batch, handed to the kernels in use.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};
use half::f16;

use crate::Config;
use crate::cache::Entries;
use crate::kernels::Isa;
use crate::kernels::attention::{Attention, Sequence};
use crate::ops::{Kernels, Norm, Ops};
use crate::paged::{self, Placed};
use crate::rope::{Angles, Rope};

/// One sequence's share of a batch.
pub(crate) struct Span<'a> {
    pub first_row: usize,
    /// Where its rows are in the sequence.
    pub positions: Range<usize>,
    pub entries: &'a mut Entries,
}

/// What the layers of one kind of attention have in common during a pass.
pub(crate) enum View {
    Cpu {
        isa: Isa,
        window: Option<usize>,
        angles: Angles,
    },
    Stock(paged::View),
    #[cfg(feature = "cuda")]
    Cuda(crate::cuda::View),
}

impl View {
    pub(crate) fn new(
        ops: &Ops,
        config: &Config,
        rope: &Rope,
        window: Option<usize>,
        spans: &[Span<'_>],
    ) -> Result<Self> {
        let placed = || Vec::from_iter(spans.iter().filter_map(Placed::of));
        Ok(match &ops.kernels {
            &Kernels::Cpu(isa) => {
                Self::Cpu { isa, window, angles: rope.at(spans.iter().flat_map(|span| span.positions.clone())) }
            }
            Kernels::Stock => Self::Stock(paged::View::new(ops, config, rope, window, &placed())?),
            #[cfg(feature = "cuda")]
            Kernels::Cuda(kernels) => Self::Cuda(crate::cuda::View::new(kernels, config, rope, window, &placed())?),
        })
    }
}

/// What the layers share during a pass.
pub(crate) struct Pass<'a> {
    pub ops: &'a Ops,
    pub config: &'a Config,
    pub spans: Vec<Span<'a>>,
    /// Each layer's part of the pool of pages. The CPU's kernels have none.
    pub pool: &'a [Tensor],
}

/// The attention of one layer.
pub(crate) struct LayerAttention {
    pub layer: usize,
    /// On queries, and on keys.
    pub norms: Option<[Norm; 2]>,
}

impl LayerAttention {
    /// Each row of `projected` is its queries, keys and values. The result is `(rows, heads * head size)`.
    pub(crate) fn forward(&self, pass: &mut Pass<'_>, view: &View, projected: &Tensor) -> Result<Tensor> {
        let (config, norms) = (pass.config, self.norms.as_ref());
        match view {
            View::Cpu { isa, window, angles } => {
                let norms = norms.map(|norms| norms.each_ref().map(|norm| &norm.values[..]));
                self.on_cpu(
                    &Attention { isa: *isa, config, window: *window, norms, angles },
                    projected,
                    &mut pass.spans,
                )
            }
            View::Stock(view) => view.attend(pass.ops, config, norms, projected, &pass.pool[self.layer]),
            #[cfg(feature = "cuda")]
            View::Cuda(view) => view.attend(config, norms, projected, &pass.pool[self.layer]),
        }
    }

    fn on_cpu(&self, attention: &Attention<'_>, projected: &Tensor, spans: &mut [Span<'_>]) -> Result<Tensor> {
        let (mut halves, mut floats) = (Vec::<Sequence<'_, f16>>::new(), Vec::new());
        for Span { first_row, positions, entries } in spans {
            let (first_row, positions) = (*first_row, positions.clone());
            match entries {
                Entries::Halves(layers) => {
                    halves.push(Sequence { first_row, positions, pages: &mut layers[self.layer] })
                }
                Entries::Floats(layers) => {
                    floats.push(Sequence { first_row, positions, pages: &mut layers[self.layer] })
                }
                Entries::Pooled(_) => bail!("the CPU's kernels need a cache of their own"),
            }
        }
        // One decoder's caches are all of one kind.
        if floats.is_empty() { attention.run(projected, &mut halves) } else { attention.run(projected, &mut floats) }
    }
}
