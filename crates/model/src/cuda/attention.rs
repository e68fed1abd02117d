//! Launches the kernels of `attention.cu`, which read and write the pool in place.

use std::sync::Arc;

use candle_core::{DType, Result, Tensor, bail};

use super::Argument::{self, Float, Int};
use super::{Kernels, floats, grid, words};
use crate::attention::Extras;
use crate::config::AttentionKind;
use crate::paged::{PAGE, Placed};

/// The queries that a warp takes at once.
const TILE: usize = 16;
/// Keys are split among warps until there are about this many, which fills a large card twice.
const WANTED_WARPS: usize = 2048;
const MOST_SPLITS: usize = 64;

pub(crate) struct View {
    kernels: Arc<Kernels>,
    window: usize,
    amplitude: f32,
    frequencies: Tensor,
    /// For each row, its position and its slot.
    rows: Tensor,
    /// For each tile: its first query, its number of queries, and where its sequence starts in `pages`.
    tiles: Tensor,
    /// The first slot of each page of each sequence.
    pages: Tensor,
    splits: usize,
}

impl View {
    pub(crate) fn new(kernels: &Arc<Kernels>, kind: &AttentionKind, sequences: &[Placed<'_>]) -> Result<Self> {
        let (group, window) = (kind.heads / kind.kv_heads, kind.window.unwrap_or(usize::MAX).min(i32::MAX as usize));
        let (mut rows, mut tiles, mut pages, mut longest) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for sequence @ Placed { first_row, positions, table } in sequences {
            let slots = positions.clone().zip(sequence.new_slots());
            rows.extend(slots.flat_map(|(position, slot)| [position as u32, slot]));
            let end = (first_row + positions.len()) * group;
            for first in (first_row * group..end).step_by(TILE) {
                tiles.extend([first, TILE.min(end - first), pages.len()].map(|number| number as u32));
            }
            pages.extend((0..positions.end).step_by(PAGE).map(|position| table.slot(position)));
            longest = longest.max(positions.end.min(window));
        }
        let (device, warps) = (kernels.device(), tiles.len() / 3 * kind.kv_heads);
        Ok(Self {
            kernels: Arc::clone(kernels),
            window,
            amplitude: kind.rope.amplitude,
            frequencies: Tensor::new(&kind.rope.frequencies[..], &device)?,
            rows: Tensor::from_vec(rows, ((), 2), &device)?,
            tiles: Tensor::from_vec(tiles, ((), 3), &device)?,
            pages: Tensor::new(pages, &device)?,
            splits: WANTED_WARPS.div_ceil(warps).min(longest.div_ceil(2 * PAGE)).min(MOST_SPLITS),
        })
    }

    /// Stores the keys and values of `projected` in `pool`, and gives `(rows, heads * head size)`.
    pub(crate) fn attend(
        &self,
        kind: &AttentionKind,
        extras: &Extras,
        projected: &Tensor,
        pool: &Tensor,
    ) -> Result<Tensor> {
        let (&AttentionKind { heads, kv_heads, head_size, scale, .. }, kernels) = (kind, &*self.kernels);
        let (rows, tiles, all_heads) = (self.rows.dim(0)?, self.tiles.dim(0)?, heads + 2 * kv_heads);
        if projected.dims2()? != (rows, all_heads * head_size) {
            bail!("attention needs the queries, keys and values of {rows} rows");
        }
        // The results later take the place of the queries.
        let queries = kernels.output((rows, heads * head_size), kernels.half)?;
        let parts = kernels.output((rows * heads, self.splits, head_size + 4), DType::F32)?;

        let norm = |which: usize| Argument::Tensor(extras.norms[which].as_ref().map(|norm| &norm.weight), DType::F32);
        let to_store = [
            kernels.halves(projected),
            words(&self.rows),
            norm(0),
            norm(1),
            Float(extras.norms[0].as_ref().map_or(0.0, |norm| norm.epsilon)),
            floats(&self.frequencies),
            Int(self.frequencies.elem_count()),
            Float(self.amplitude),
            Int(heads),
            Int(kv_heads),
            kernels.halves(&queries),
            kernels.halves(pool),
        ];
        let to_attend = [
            kernels.halves(&queries),
            kernels.halves(pool),
            words(&self.rows),
            words(&self.tiles),
            words(&self.pages),
            Int(tiles),
            Int(heads),
            Int(self.window),
            Float(scale),
            floats(&parts),
        ];
        let to_merge = [floats(&parts), Int(self.splits), kernels.halves(&queries)];
        // Neighbouring tiles of a prompt read the same keys, so they share a block and its cache.
        let warps = tiles.min(4);
        // SAFETY: the slots and pages come from the tables of this pool, which has room for every position of the pass.
        // The tiles cover the queries of `rows`, and the other tensors have the shapes that were checked or given above.
        unsafe {
            kernels.launch(&kernels.store, grid([rows, all_heads.div_ceil(4), 1], [32, 4]), &to_store)?;
            kernels.launch(
                &kernels.attend,
                grid([tiles.div_ceil(warps), kv_heads, self.splits], [32, warps]),
                &to_attend,
            )?;
            kernels.launch(&kernels.merge, grid([rows * heads, 1, 1], [head_size, 1]), &to_merge)?;
        }
        Ok(queries)
    }
}
