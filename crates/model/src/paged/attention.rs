//! Attention over the pool on the stock ops. It takes the same few operations for each [group](super::tiles) of a batch.
//!
//! Every rearrangement is a lookup of whole heads by index, and the indices are made once for all layers.

use candle_core::{DType, Result, Tensor};

use super::Placed;
use super::tiles::{self, Group, Tile, first_seen};
use crate::attention::Extras;
use crate::config::AttentionKind;
use crate::ops::Ops;
use crate::rope::Angles;

/// The head sizes that candle's fused attention on Metal takes, for one row and for several.
const FUSED_HEAD_SIZES: [usize; 5] = [32, 64, 96, 128, 256];

pub(crate) struct View {
    cos: Tensor,
    sin: Tensor,
    /// `(rows, 1, 1)`, if queries grow with their position.
    query_scales: Option<Tensor>,
    /// `(rows, slot size)`: where each number of the new entries goes.
    new_slots: Tensor,
    lookups: Vec<Lookup>,
    /// For each row and head, its place among the results of all groups.
    places: Tensor,
}

/// The indices of one group. A tile is padded with its own last row and key, so it reads nothing of another sequence.
struct Lookup {
    tiles: usize,
    rows: usize,
    /// `(tiles, heads, rows)`, flat.
    queries: Tensor,
    /// `(2, tiles, kv heads, keys)`, flat: the keys, then the values.
    entries: Tensor,
    /// `(tiles, 1, rows, keys)`: minus infinity where a row may not see a key. There is none if all see all.
    bias: Option<Tensor>,
}

impl View {
    pub(crate) fn new(ops: &Ops, kind: &AttentionKind, angles: Angles, sequences: &[Placed<'_>]) -> Result<Self> {
        let upload = |values| Tensor::from_vec(values, ((), angles.pairs), &ops.device)?.to_dtype(ops.activations);
        let new_slots = Tensor::from_iter(sequences.iter().flat_map(Placed::new_slots), &ops.device)?;
        let (rows, slot_size) = (new_slots.dim(0)?, kind.slot_size());

        let groups = tiles::groups(kind, sequences);
        let (mut places, mut first) = (vec![0; rows * kind.heads], 0);
        for group in &groups {
            for (tile, head) in group.tiles.iter().flat_map(|tile| (0..kind.heads).map(move |head| (tile, head))) {
                for (index, position) in tile.rows.clone().enumerate() {
                    places[row_of(sequences, tile, position) * kind.heads + head] = (first + index) as u32;
                }
                first += group.rows;
            }
        }
        let lookups = groups.iter().map(|group| Lookup::new(ops, kind, sequences, group));
        let scales = Some(angles.query_scales).filter(|scales| !scales.is_empty());
        let scales =
            scales.map(|scales| Tensor::from_vec(scales, (rows, 1, 1), &ops.device)?.to_dtype(ops.activations));
        Ok(Self {
            query_scales: scales.transpose()?,
            cos: upload(angles.cos)?,
            sin: upload(angles.sin)?,
            new_slots: new_slots.unsqueeze(1)?.broadcast_as((rows, slot_size))?.contiguous()?,
            lookups: lookups.collect::<Result<_>>()?,
            places: Tensor::new(places, &ops.device)?,
        })
    }

    /// Stores any keys and values of `projected` in `pool`, and gives `(rows, heads * head size)`.
    pub(crate) fn attend(
        &self,
        ops: &Ops,
        kind: &AttentionKind,
        extras: &Extras,
        projected: &Tensor,
        pool: &Tensor,
    ) -> Result<Tensor> {
        let &AttentionKind { heads, kv_heads, head_size, scale, .. } = kind;
        let projected = projected.reshape((projected.dim(0)?, (), head_size))?;
        let normed = |part: usize, first: usize, count: usize| match &extras.norms[part] {
            Some(norm) => ops.norm(&projected.narrow(1, first, count)?, norm),
            None => projected.narrow(1, first, count),
        };
        if projected.dim(1)? > heads {
            let entries =
                [self.rotate(&normed(1, heads, kv_heads)?)?, normed(2, heads + kv_heads, kv_heads)?.contiguous()?];
            pool.scatter_set(&self.new_slots, &Tensor::cat(&entries, 1)?.flatten_from(1)?, 0)?;
        }
        let mut queries = self.rotate(&normed(0, 0, heads)?)?.affine(scale.into(), 0.0)?;
        if let Some(scales) = &self.query_scales {
            queries = queries.broadcast_mul(scales)?;
        }
        let (queries, pool) = (queries.reshape(((), head_size))?, pool.reshape(((), head_size))?);
        let sinks = extras.sinks.as_ref().map(|(_, on_device)| on_device);
        let mixed = self.lookups.iter().map(|lookup| lookup.attend(kind, sinks, &queries, &pool));
        let mixed = Tensor::cat(&mixed.collect::<Result<Vec<_>>>()?, 0)?;
        mixed.index_select(&self.places, 0)?.reshape(((), heads * head_size))
    }

    /// Rotates `(rows, heads, head size)`.
    fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        let (turning, size) = (2 * self.cos.dim(1)?, heads.dim(2)?);
        let part = heads.narrow(2, 0, turning)?.contiguous()?.unsqueeze(0)?;
        let rotated = candle_nn::rotary_emb::rope_thd(&part, &self.cos, &self.sin)?.squeeze(0)?;
        if turning == size {
            Ok(rotated)
        } else {
            Tensor::cat(&[rotated, heads.narrow(2, turning, size - turning)?.contiguous()?], 2)
        }
    }
}

impl Lookup {
    fn new(ops: &Ops, kind: &AttentionKind, sequences: &[Placed<'_>], group: &Group) -> Result<Self> {
        let (&AttentionKind { heads, kv_heads, window, .. }, &Group { rows, keys, .. }) = (kind, group);
        let (mut queries, mut slots, mut bias) = (Vec::new(), Vec::new(), Vec::new());
        for tile in &group.tiles {
            let positions = (tile.rows.start..).take(rows).map(|position| position.min(tile.rows.end - 1));
            for head in 0..heads {
                queries.extend(
                    positions.clone().map(|position| (row_of(sequences, tile, position) * heads + head) as u32),
                );
            }
            let (table, padded_keys) = (sequences[tile.sequence].table, tile.keys.start..tile.keys.start + keys);
            slots.extend(padded_keys.clone().map(|key| table.slot(key.min(tile.keys.end - 1)) * 2 * kv_heads as u32));
            for seen in positions.map(|position| first_seen(position, window)..=position) {
                bias.extend(padded_keys.clone().map(|key| if seen.contains(&key) { 0.0 } else { f32::NEG_INFINITY }));
            }
        }

        let tiles = group.tiles.len();
        let within_slot = Tensor::arange(0, 2 * kv_heads as u32, &ops.device)?.reshape((2, 1, kv_heads, 1))?;
        let entries = Tensor::from_vec(slots, (1, tiles, 1, keys), &ops.device)?.broadcast_add(&within_slot)?;
        let bias =
            bias.contains(&f32::NEG_INFINITY).then(|| Tensor::from_vec(bias, (tiles, 1, rows, keys), &ops.device));
        Ok(Self {
            tiles,
            rows,
            queries: Tensor::new(queries, &ops.device)?,
            entries: entries.flatten_all()?,
            bias: bias.map(|bias| bias?.to_dtype(ops.activations)).transpose()?,
        })
    }

    /// Both inputs have a head in each row, and so has the result, in the order of `self.queries`.
    fn attend(&self, kind: &AttentionKind, sinks: Option<&Tensor>, queries: &Tensor, pool: &Tensor) -> Result<Tensor> {
        let (&AttentionKind { heads, kv_heads, head_size, .. }, &Self { tiles, rows, .. }) = (kind, self);
        let queries = queries.index_select(&self.queries, 0)?.reshape((tiles, heads, rows, head_size))?;
        let entries = pool.index_select(&self.entries, 0)?.reshape((2, tiles, kv_heads, (), head_size))?;
        let (keys, values) = (entries.get(0)?, entries.get(1)?);
        let by_head = (tiles, heads, rows, keys.dim(2)?);

        // The fused kernel for a single row takes no bias, and that for several does not fit wide heads in f32.
        let is_fused = pool.device().is_metal() && FUSED_HEAD_SIZES.contains(&head_size) && pool.dtype() != DType::F32;
        if is_fused && sinks.is_none() && (rows > 1 || self.bias.is_none()) {
            let bias = self.bias.as_ref().map(|bias| bias.broadcast_as(by_head)).transpose()?;
            let mixed = candle_nn::ops::sdpa(&queries, &keys, &values, bias.as_ref(), false, 1.0, 1.0)?;
            return mixed.reshape(((), head_size));
        }

        // The heads that share a key-value head become rows of one product, so keys and values are never repeated.
        let mut scores = queries.reshape((tiles, kv_heads, (), head_size))?.matmul(&keys.t()?)?;
        if let Some(bias) = &self.bias {
            scores = scores.reshape(by_head)?.broadcast_add(bias)?.reshape(scores.shape())?;
        }
        let weights = match sinks {
            Some(sinks) => {
                let sinks = sinks.reshape((1, heads, 1, 1))?.broadcast_as((tiles, heads, rows, 1))?;
                let all = Tensor::cat(&[&scores, &sinks.reshape((tiles, kv_heads, (), 1))?], 3)?;
                candle_nn::ops::softmax_last_dim(&all)?.narrow(3, 0, by_head.3)?.contiguous()?
            }
            None => candle_nn::ops::softmax_last_dim(&scores)?,
        };
        weights.matmul(&values)?.reshape(((), head_size))
    }
}

fn row_of(sequences: &[Placed<'_>], tile: &Tile, position: usize) -> usize {
    let sequence = &sequences[tile.sequence];
    sequence.first_row + position - sequence.positions.start
}
