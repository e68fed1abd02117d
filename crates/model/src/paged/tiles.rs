//! Arranges a ragged batch into a few rectangles, which the stock ops can take whole.
//!
//! A *tile* is some rows of one sequence, with the keys that they see. A *group* is tiles that are padded to one size, and
//! go through attention together. A decode step is one group however many sequences it has. A prompt beside it, or a
//! sequence with far more keys than the rest, gets its own, so that little is padding.

use std::cmp::Reverse;
use std::ops::Range;

use super::Placed;
use crate::config::AttentionKind;

/// The most numbers in a group's keys, values and scores, unless one row needs more.
const MOST_NUMBERS: usize = 1 << 27;
/// A group of up to this many numbers takes less time than to start another would.
const FEW_NUMBERS: usize = 1 << 24;
/// A larger one may be this many times the size of its tiles.
const MOST_PADDING: usize = 3;

#[derive(Debug)]
pub(super) struct Tile {
    pub sequence: usize,
    /// The positions of its rows.
    pub rows: Range<usize>,
    pub keys: Range<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    pub tiles: Vec<Tile>,
    /// The most of any tile.
    pub rows: usize,
    pub keys: usize,
}

pub(super) fn first_seen(position: usize, window: Option<usize>) -> usize {
    window.map_or(0, |window| (position + 1).saturating_sub(window))
}

pub(super) fn groups(kind: &AttentionKind, sequences: &[Placed<'_>]) -> Vec<Group> {
    arrange((kind.heads, kind.slot_size()), kind.window, sequences.iter().map(|sequence| sequence.positions.clone()))
}

fn arrange(
    (heads, slot_size): (usize, usize),
    window: Option<usize>,
    sequences: impl Iterator<Item = Range<usize>>,
) -> Vec<Group> {
    let mut tiles = Vec::new();
    for (sequence, Range { start, end }) in sequences.enumerate() {
        let most_rows = (MOST_NUMBERS / 2 / (heads * (end - first_seen(start, window)))).max(1);
        for first in (start..end).step_by(most_rows) {
            let rows = first..end.min(first + most_rows);
            tiles.push(Tile { sequence, keys: first_seen(first, window)..rows.end, rows });
        }
    }
    let size = |rows: usize, keys: usize| keys * (slot_size + heads * rows);
    tiles.sort_by_key(|tile| Reverse(size(tile.rows.len(), tile.keys.len())));

    let (mut groups, mut group, mut unpadded) = (Vec::new(), Group::default(), 0);
    for tile in tiles {
        let own = size(tile.rows.len(), tile.keys.len());
        let padded = (group.tiles.len() + 1) * size(group.rows.max(tile.rows.len()), group.keys.max(tile.keys.len()));
        if !group.tiles.is_empty() && padded > (MOST_PADDING * (unpadded + own)).clamp(FEW_NUMBERS, MOST_NUMBERS) {
            groups.push(std::mem::take(&mut group));
            unpadded = 0;
        }
        (group.rows, group.keys) = (group.rows.max(tile.rows.len()), group.keys.max(tile.keys.len()));
        group.tiles.push(tile);
        unpadded += own;
    }
    groups.push(group);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of Llama 3 8B.
    const SIZES: (usize, usize) = (32, 2048);

    #[test]
    fn a_decode_step_with_forced_text_is_one_group() {
        let sequences = (0..64).map(|index| 200 + 5 * index..201 + 5 * index + index % 12);
        assert_eq!(arrange(SIZES, None, sequences).len(), 1);
    }

    #[test]
    fn long_prompts_are_cut_to_a_bounded_size_and_every_row_is_in_one_tile() {
        let sequences = [0..20_000, 30_000..30_256, 50..51, 7..9];
        for window in [None, Some(512)] {
            let groups = arrange(SIZES, window, sequences.iter().cloned());
            let size = |group: &Group| group.tiles.len() * group.keys * (SIZES.1 + SIZES.0 * group.rows);
            assert!(groups.iter().all(|group| size(group) <= MOST_NUMBERS));
            for (index, positions) in sequences.iter().enumerate() {
                let own = groups.iter().flat_map(|group| &group.tiles).filter(|tile| tile.sequence == index);
                let mut rows = Vec::from_iter(own.flat_map(|tile| tile.rows.clone()));
                rows.sort_unstable();
                assert_eq!(rows, Vec::from_iter(positions.clone()));
            }
        }
    }
}
