//! Groups the tokens by the terminals that they end. That depends on the lexer alone, so it is done once for each of its states.
//!
//! Inside SQL's name `ab`, the tokens `c` and `_id` stay in the lexeme: they are a *region*. Before `(x` and `),` the name ends, so
//! the root is an *exit* of it. The parser says what may come after a name, and the lexer's state for that gives a new region from the
//! same root. That has `(` and `)`, and two exits: the trie's nodes of those. So a mask is a tree of regions, and the parser is asked
//! once for each exit, however many tokens pass through it.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use turnstile_syntax::internal::{BitSet, End, GuardId, LexId, Recognizer};
use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{ByteSet, NodeIndex, TokenSet, Trie};

use super::reader::{Reader, UNGUARDED};
use super::{Learned, TextGrammar};
use crate::character::{Decoded, Partial};
use crate::tables::{FOREIGN_HEAD, Summary, Tails};

/// Fewer tokens than this are quicker to walk through than to take from the columns.
const FEW_TOKENS: usize = 256;

/// Some nodes of the trie, below which a lexeme begins or goes on, with what may not come first.
pub(super) type StartId = u32;

#[derive(Default)]
pub(super) struct Regions {
    starts: IndexSet<(Arc<[NodeIndex]>, GuardId), FxBuildHasher>,
    numbers: FxHashMap<(StartId, LexId), u32>,
    pub all: Vec<Region>,
    hints: Vec<Option<Hint>>,
    /// Of each stretch: its classes, and their tokens once they have been needed.
    stretches: IndexSet<BitSet, FxBuildHasher>,
    tails: FxHashMap<u32, Arc<Tails>>,
    pub bytes: usize,
}

pub(super) struct Region {
    pub tokens: SmallVec<[Arc<TokenSet>; 2]>,
    pub exits: Vec<(End, StartId)>,
}

/// What a walk needs to know of a state of the lexer.
#[derive(Clone, Copy)]
pub(super) struct Hint {
    pub first_bytes: ByteSet,
    /// Those of what can come once the lexeme has ended here.
    exit_bytes: ByteSet,
    stretch: Option<Stretch>,
}

/// See [`turnstile_syntax::internal::Stretch`].
#[derive(Clone, Copy)]
struct Stretch {
    classes: u32,
    length: u32,
    is_exact: bool,
    /// The characters that are not among its classes, and those of them that matter.
    outside: Summary,
    leaving: Summary,
}

/// Where a walk is, between two characters.
#[derive(Clone, Copy)]
struct Spot {
    state: LexId,
    guard: GuardId,
    /// The rest of a stretch whose tokens have been taken from the columns.
    taken: Option<Stretch>,
    /// Otherwise, the stretch that starts here.
    ahead: Option<Stretch>,
}

struct Walk<'a> {
    grammar: &'a TextGrammar,
    trie: &'a Trie,
    learned: &'a mut Learned,
    tokens: Vec<TokenId>,
    /// The heads for each stretch's classes and length.
    heads: Vec<((u32, u32), ByteSet)>,
    exits: Vec<(End, Vec<NodeIndex>)>,
}

impl Regions {
    pub(super) fn start(&mut self, nodes: &[NodeIndex], guard: GuardId) -> StartId {
        let (number, is_new) = self.starts.insert_full((nodes.into(), guard));
        self.bytes += if is_new { size_of_val(nodes) + 64 } else { 0 };
        number as StartId
    }

    pub(super) fn get_start(&self, start: StartId) -> (Arc<[NodeIndex]>, GuardId) {
        self.starts[start as usize].clone()
    }
}

impl Reader<'_> {
    /// The number of the region from `start` in `state`.
    #[inline]
    pub(super) fn region(&mut self, start: StartId, state: LexId) -> u32 {
        self.learned.regions.numbers.get(&(start, state)).copied().unwrap_or_else(|| self.add_region(start, state))
    }

    fn add_region(&mut self, start: StartId, state: LexId) -> u32 {
        let (grammar, (nodes, guard)) = (self.grammar, self.learned.regions.get_start(start));
        let mut walk = Walk {
            grammar,
            trie: grammar.vocab.trie(),
            learned: &mut self.learned,
            tokens: Vec::new(),
            heads: Vec::new(),
            exits: Vec::new(),
        };
        nodes.iter().for_each(|&node| walk.below(node, state, guard, None, true));
        let Walk { tokens, heads, exits, learned: Learned { regions, .. }, .. } = walk;

        let mut region = Region { tokens: SmallVec::new(), exits: Vec::new() };
        for ((classes, length), heads) in heads {
            let tails =
                regions.tails.entry(classes).or_insert_with(|| grammar.tails(&regions.stretches[classes as usize]));
            region.tokens.push(grammar.columns.tokens(heads, tails, length, grammar.cache_bytes()));
        }
        // The columns' sets are shared, but only while their cache has them.
        regions.bytes += region.tokens.iter().map(|tokens| tokens.heap_size() / 4).sum::<usize>();
        if !tokens.is_empty() {
            let tokens = TokenSet::from_tokens(tokens, grammar.vocab.mask_words());
            regions.bytes += tokens.heap_size();
            region.tokens.push(Arc::new(tokens));
        }
        for (end, mut nodes) in exits {
            nodes.sort_unstable();
            nodes.dedup();
            region.exits.push((end, regions.start(&nodes, end.guard)));
        }
        regions.bytes += 2 * size_of::<Region>() + size_of_val(&region.exits[..]);
        regions.numbers.insert((start, state), regions.all.len() as u32);
        regions.all.push(region);
        regions.all.len() as u32 - 1
    }

    pub(super) fn hint(&mut self, state: LexId) -> Hint {
        self.learned.hint(self.grammar, state)
    }
}

impl Learned {
    #[inline]
    fn hint(&mut self, grammar: &TextGrammar, state: LexId) -> Hint {
        self.regions.hints.get(state as usize).copied().flatten().unwrap_or_else(|| self.add_hint(grammar, state))
    }

    #[cold]
    fn add_hint(&mut self, grammar: &TextGrammar, state: LexId) -> Hint {
        let Self { recognizer, regions, .. } = self;
        let summary = |classes: &mut dyn Iterator<Item = u32>| {
            classes.fold(0, |all, class| all | grammar.classes[class as usize].summary.0)
        };
        let stretch = recognizer.stretch(state, grammar.tables.longest_token as u32).map(|stretch| Stretch {
            length: stretch.length,
            is_exact: stretch.is_exact,
            outside: Summary(
                Summary::INVALID.0
                    | summary(&mut (0..grammar.classes.len() as u32).filter(|&class| !stretch.classes.contains(class))),
            ),
            leaving: Summary(summary(&mut stretch.leaving.iter())),
            classes: regions.stretches.insert_full(stretch.classes).0 as u32,
        });
        let exits =
            (0..).map_while(|number| recognizer.end(state, number).map(|(_, follow)| grammar.first_bytes(follow)));
        let exit_bytes = exits.fold(ByteSet::EMPTY, |all, bytes| all | bytes);
        let hint = Hint { first_bytes: grammar.first_bytes(recognizer.live(state)), exit_bytes, stretch };
        if regions.hints.len() <= state as usize {
            regions.hints.resize(state as usize + 1, None);
        }
        *regions.hints[state as usize].insert(hint)
    }
}

impl TextGrammar {
    /// Whether the lexer can take one of the characters that `partial` can become.
    pub(super) fn may_take(&self, recognizer: &mut Recognizer, state: LexId, guard: GuardId, partial: Partial) -> bool {
        let mut classes = partial.codes().flat_map(|codes| self.compiled.alphabet.spans(codes)).map(|span| span.1);
        classes.any(|class| recognizer.live(state).contains(class) && !recognizer.guard(guard).contains(class))
    }

    fn tails(&self, classes: &BitSet) -> Arc<Tails> {
        let mut codes: Vec<(u32, u32)> = Vec::new();
        for (span, _) in self.compiled.alphabet.all_spans().filter(|span| classes.contains(span.1)) {
            match codes.last_mut() {
                Some(last) if last.1 + 1 == *span.start() => last.1 = *span.end(),
                _ => codes.push(span.into_inner()),
            }
        }
        self.columns.tails(codes, self.cache_bytes())
    }
}

impl Walk<'_> {
    /// Walks the children of `node`, at whose end the lexer is in `state`.
    fn below(&mut self, node: NodeIndex, state: LexId, guard: GuardId, taken: Option<Stretch>, is_start: bool) {
        let hint = self.learned.hint(self.grammar, state);
        let Learned { recognizer, regions, .. } = &*self.learned;
        let is_open = |stretch: &Stretch| {
            guard == UNGUARDED || !recognizer.guard(guard).meets(&regions.stretches[stretch.classes as usize])
        };
        let ahead = hint.stretch.filter(|stretch| taken.is_none() && is_open(stretch));
        let mut spot = Spot { state, guard, taken, ahead };

        let (mut bytes, is_head) =
            (hint.first_bytes, self.trie.child_range(Trie::ROOT).contains(&node) && self.trie.label(node).is_ascii());
        if let Some(stretch) = ahead {
            let foreign = bytes & !ByteSet::ASCII;
            if node == Trie::ROOT && !foreign.is_empty() {
                self.add_head(FOREIGN_HEAD, stretch);
                self.children(node, foreign, Spot { taken: ahead, ahead: None, ..spot }, Partial::None);
                bytes = bytes & !foreign;
            } else if is_head && (!is_start || self.trie.tokens_under(node).len() > FEW_TOKENS) {
                self.add_head(self.trie.label(node), stretch);
                (spot.taken, spot.ahead) = (ahead, None);
            }
        }
        if spot.taken.is_none_or(|stretch| self.may_have_more(node, stretch, 0)) {
            self.children(node, bytes, spot, Partial::None);
        }
    }

    fn children(&mut self, node: NodeIndex, bytes: ByteSet, spot: Spot, partial: Partial) {
        let trie = self.trie;
        trie.for_children_in(node, bytes, |byte, child| {
            let fits = |stretch: Stretch| {
                self.grammar.columns.summaries[child as usize].0 & stretch.outside.0 == 0
                    && trie.height(child) < stretch.length
            };
            if spot.taken.is_some_and(|stretch| !self.may_have_more(child, stretch, 1)) {
                return;
            } else if spot.ahead.is_some_and(fits)
                && (node != Trie::ROOT || trie.tokens_under(child).len() <= FEW_TOKENS)
            {
                return self.tokens.extend_from_slice(trie.tokens_under(child));
            }
            match partial.feed_text(byte) {
                Some(Decoded::Character(character)) => self.character(child, character, spot),
                Some(Decoded::Partial(partial))
                    if self.grammar.may_take(&mut self.learned.recognizer, spot.state, spot.guard, partial) =>
                {
                    self.tokens.extend_from_slice(trie.tokens_at(child));
                    self.children(child, ByteSet::ALL, spot, partial);
                }
                _ => {}
            }
        });
    }

    /// Steps to `node`, whose byte ends `character`.
    fn character(&mut self, node: NodeIndex, character: char, spot: Spot) {
        let (class, Learned { recognizer, regions, .. }) = (self.grammar.class(character), &mut *self.learned);
        let Some(state) = recognizer.step(spot.state, class).filter(|_| !recognizer.guard(spot.guard).contains(class))
        else {
            return;
        };
        let taken = spot
            .taken
            .filter(|stretch| stretch.length > 0 && regions.stretches[stretch.classes as usize].contains(class));
        if taken.is_none() {
            self.tokens.extend_from_slice(self.trie.tokens_at(node));
        }
        if self.trie.height(node) == 0 {
            return;
        }
        let exit_bytes = self.learned.hint(self.grammar, state).exit_bytes;
        if !exit_bytes.is_empty()
            && self.trie.child_range(node).any(|child| exit_bytes.contains(self.trie.label(child)))
        {
            for end in (0..).map_while(|number| self.learned.recognizer.end(state, number).map(|end| end.0)) {
                match self.exits.iter_mut().find(|exit| exit.0 == end) {
                    Some((_, nodes)) => nodes.push(node),
                    None => self.exits.push((end, vec![node])),
                }
            }
        }
        self.below(
            node,
            state,
            UNGUARDED,
            taken.map(|stretch| Stretch { length: stretch.length - 1, ..stretch }),
            false,
        );
    }

    /// Whether a token at or below `node` could fit that is not among those of a stretch. `own` is 1 if the node's own character
    /// counts towards its length.
    #[inline]
    fn may_have_more(&self, node: NodeIndex, stretch: Stretch, own: u32) -> bool {
        self.grammar.columns.summaries[node as usize].0 & stretch.leaving.0 != 0
            || (!stretch.is_exact && self.trie.height(node) + own > stretch.length)
    }

    fn add_head(&mut self, head: u8, stretch: Stretch) {
        let key = (stretch.classes, stretch.length);
        match self.heads.iter_mut().find(|heads| heads.0 == key) {
            Some((_, heads)) => heads.insert(head),
            None => self.heads.push((key, ByteSet::of(&[head]))),
        }
    }
}
