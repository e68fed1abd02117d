//! What the decoder remembers of one sequence, and the points in it that it can go back to.
//!
//! Attention over all tokens can go back to any. A window holds only the last tokens, and a recurrent layer only a few of its
//! states. Those models can go back a short way, as drafts and probes need, and to the *pins* that later prompts may share.

use std::ops::Range;
use std::sync::Arc;

use half::f16;

use crate::Config;
use crate::kernels::Pages;
use crate::paged::PageTable;
use crate::recurrent::State;

const MOST_PINS: usize = 3;
/// A window is held for this many tokens more than it spans.
const SLACK: usize = 128;
/// Beside the last two states, the first is kept in each of the last few stretches of this many tokens.
const STRETCH: usize = 32;
const STRETCHES: usize = 3;
/// The most states of a recurrent layer that a cache holds.
pub(crate) const MOST_STATES: usize = MOST_PINS + STRETCHES + 2;

/// What the decoder remembers of one sequence.
#[derive(Debug)]
pub struct KvCache {
    pub(crate) layout: Arc<Layout>,
    /// For each kind of attention.
    pub(crate) entries: Vec<Entries>,
    /// Advanced only once a whole pass has succeeded. Whatever the entries hold beyond it is stale.
    len: usize,
    /// The recurrent layers' states after so many tokens, in order. The last is that after `len`.
    states: Vec<(usize, Arc<[State]>)>,
    /// The windows hold all that it takes to go on from here, or from any later token.
    earliest: usize,
    pins: Vec<usize>,
    draft_start: usize,
    /// Whether its keys have LongRoPE's long factors.
    pub(crate) is_long: bool,
}

/// What a decoder's caches have in common. Its address tells decoders apart.
#[derive(Debug)]
pub(crate) struct Layout {
    /// For each kind of attention.
    windows: Vec<Option<usize>>,
    is_recurrent: bool,
    /// The most tokens of a sequence that is not long.
    pub short_context: usize,
}

#[derive(Debug)]
pub(crate) enum Entries {
    /// For each store, as the CPU's kernels hold them.
    Halves(Vec<Pages<f16>>),
    Floats(Vec<Pages<f32>>),
    /// In one of the decoder's pools.
    Pooled(PageTable),
}

/// A point in a [`KvCache`] that it can go back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint {
    len: usize,
}

impl Layout {
    pub(crate) fn new(config: &Config) -> Self {
        let short_contexts = config.attention_kinds.iter().filter_map(|kind| Some(kind.rope.long.as_ref()?.0));
        Self {
            windows: config.attention_kinds.iter().map(|kind| kind.window).collect(),
            is_recurrent: config.recurrent_layers() > 0,
            short_context: short_contexts.min().unwrap_or(usize::MAX),
        }
    }
}

/// The most that a layer with this `window` holds of so many `tokens`, in pages of `page`.
pub(crate) fn most_held(tokens: usize, window: Option<usize>, page: usize) -> usize {
    window.map_or(tokens, |window| tokens.min(SLACK + (1 + MOST_PINS) * (window + 2 * page)))
}

impl KvCache {
    pub(crate) fn new(layout: &Arc<Layout>, entries: Vec<Entries>) -> Self {
        let (layout, states, pins) = (Arc::clone(layout), Vec::new(), Vec::new());
        Self { layout, entries, len: 0, states, earliest: 0, pins, draft_start: 0, is_long: false }
    }

    /// The number of tokens held.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no token is held.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// For each kind of attention, the tokens that its pages have room for.
    pub fn held_tokens(&self) -> Vec<usize> {
        let held = |entries: &Entries| match entries {
            Entries::Halves(stores) => stores[0].held_tokens(),
            Entries::Floats(stores) => stores[0].held_tokens(),
            Entries::Pooled(table) => table.held_tokens(),
        };
        self.entries.iter().map(held).collect()
    }

    /// Tells it that its sequence has so many `tokens`, and then a `draft` that may be taken back.
    ///
    /// Under LongRoPE a sequence that outgrows the original context rotates otherwise from its start, so the cache is emptied.
    pub fn expect(&mut self, tokens: usize, draft: usize) {
        self.draft_start = tokens;
        if self.is_long != (tokens + draft > self.layout.short_context) {
            self.is_long = !self.is_long;
            self.restore(Checkpoint { len: 0 });
        }
    }

    /// Makes checkpoints of these points, as it reads past them, in place of its earlier pins.
    pub fn pin(&mut self, points: [usize; MOST_PINS]) {
        let is_in_reach = |&point: &usize| point >= self.len || self.checkpoint(point).len == point;
        self.pins = points.into_iter().filter(is_in_reach).collect();
    }

    /// The latest point that it can go back to, at or before `tokens` tokens.
    pub fn checkpoint(&self, tokens: usize) -> Checkpoint {
        let tokens = self.len.min(tokens);
        let latest = if self.layout.is_recurrent {
            self.states.iter().map(|(len, _)| *len).rfind(|&len| len <= tokens)
        } else if tokens < self.earliest {
            self.pins.iter().copied().filter(|&pin| pin <= tokens).max()
        } else {
            Some(tokens)
        };
        Checkpoint { len: latest.unwrap_or(0) }
    }

    /// Forgets all that came after `checkpoint`.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.len = self.checkpoint(checkpoint.len).len;
        self.earliest = self.earliest.min(self.len);
        self.states.retain(|(len, _)| *len <= self.len);
        for entries in &mut self.entries {
            if let Entries::Pooled(table) = entries {
                table.truncate(self.len);
            }
        }
    }

    /// A cache that starts from `checkpoint`, and goes its own way. The two share the memory of those tokens.
    pub fn fork(&self, checkpoint: Checkpoint) -> Self {
        let len = self.checkpoint(checkpoint.len).len;
        let prefix = |entries: &Entries| match entries {
            Entries::Halves(stores) => Entries::Halves(stores.iter().map(|pages| pages.prefix(len)).collect()),
            Entries::Floats(stores) => Entries::Floats(stores.iter().map(|pages| pages.prefix(len)).collect()),
            Entries::Pooled(table) => Entries::Pooled(table.prefix(len)),
        };
        Self {
            len,
            states: self.states.iter().filter(|(after, _)| *after <= len).cloned().collect(),
            earliest: self.earliest.min(len),
            pins: self.pins.iter().copied().filter(|&pin| pin <= len).collect(),
            is_long: self.is_long,
            ..Self::new(&self.layout, self.entries.iter().map(prefix).collect())
        }
    }

    /// That of one recurrent layer. There is none before the first token.
    pub(crate) fn state(&self, layer: usize) -> Option<&State> {
        self.states.last().map(|(_, states)| &states[layer])
    }

    /// The points after which a pass that reads up to `end` saves the recurrent layers' states, in order. The last is `end`.
    pub(crate) fn stops(&self, end: usize) -> Vec<usize> {
        let wanted = self.pins.iter().copied().chain([self.draft_start, end]);
        let mut stops =
            Vec::from_iter(wanted.filter(|&stop| self.layout.is_recurrent && self.len < stop && stop <= end));
        stops.sort_unstable();
        stops.dedup();
        stops
    }

    /// Takes in a pass that has read up to `end`, with the `states` at each of its stops, and lets go of what is no longer needed.
    pub(crate) fn advance(&mut self, end: usize, states: Vec<(usize, Vec<State>)>) {
        self.len = end;
        self.states.extend(states.into_iter().map(|(len, states)| (len, states.into())));
        self.thin_states();
        for (entries, window) in self.entries.iter_mut().zip(&self.layout.windows) {
            let Some(window) = *window else { continue };
            self.earliest = self.earliest.max(end.saturating_sub(SLACK));
            let is_needed = |page: Range<usize>| {
                let is_seen_from = |point: usize| page.end + window > point;
                is_seen_from(self.earliest) || self.pins.iter().any(|&pin| page.start < pin && is_seen_from(pin))
            };
            match entries {
                Entries::Halves(stores) => stores.iter_mut().for_each(|pages| pages.retain(is_needed)),
                Entries::Floats(stores) => stores.iter_mut().for_each(|pages| pages.retain(is_needed)),
                Entries::Pooled(table) => table.retain(is_needed),
            }
        }
    }

    fn thin_states(&mut self) {
        let mut stretches = 0;
        for index in (0..self.states.len().saturating_sub(2)).rev() {
            let len = self.states[index].0;
            let starts_a_stretch = index == 0 || self.states[index - 1].0 / STRETCH != len / STRETCH;
            stretches += usize::from(starts_a_stretch);
            if !(self.pins.contains(&len) || (starts_a_stretch && stretches <= STRETCHES)) {
                self.states.remove(index);
            }
        }
    }
}
