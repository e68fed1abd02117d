//! The tokens that an automaton lets through from one state, whatever the lengths and the container.

use std::sync::Arc;

use turnstile_schema::rules::{Dfa, State};
use turnstile_vocab::internal::{ByteSet, NodeIndex, Trie, allow};
use turnstile_vocab::{TokenId, Vocab};

use super::Tables;
use super::stretch::{Stretch, bytes_by_class};
use super::string_sets::Bits;
use crate::character::{Decoded, Partial};
use crate::grammar::Prepared;

/// Fewer tokens than this are quicker to walk than to handle as a set.
const FEW_TOKENS: usize = 400;

#[derive(Default)]
pub(crate) struct Inner {
    /// Tokens that stay inside the string: those of each set that hold at most so many characters.
    pub sets: Vec<(Bits, u64)>,
    /// And these.
    pub listed: Vec<TokenId>,
    /// From between characters: whether the string matches after each of `Closers::endings`. Empty if it never does.
    pub endings: Vec<bool>,
    /// From inside a character: the tokens that close the string on a match.
    pub closing: Vec<TokenId>,
}

impl Prepared {
    #[inline]
    pub(crate) fn inner(&self, dfa: &Dfa, state: State, partial: Partial) -> Arc<Inner> {
        let max_bytes = self.schema.limits().cache_bytes;
        // All automata are alike once they accept everything.
        let key = if dfa.is_universal(state) { (u64::MAX, 0, partial) } else { (dfa.id(), state, partial) };
        self.tables.cache.get(
            |entries| &mut entries.inner,
            key,
            max_bytes,
            || {
                let mut builder =
                    Builder { dfa, vocab: &self.vocab, tables: &self.tables, max_bytes, inner: Inner::default() };
                builder.build(state, partial);
                let size = builder.compact();
                (Arc::new(builder.inner), size)
            },
        )
    }
}

struct Builder<'a> {
    dfa: &'a Dfa,
    vocab: &'a Vocab,
    tables: &'a Tables,
    max_bytes: usize,
    inner: Inner,
}

impl Builder<'_> {
    fn build(&mut self, state: State, partial: Partial) {
        if partial != Partial::None {
            return self.walk_below(Trie::ROOT, state, partial, None, true);
        }
        let matches = |text: &str| self.dfa.is_accepting(self.dfa.run(state, text));
        let endings: Vec<bool> = self.tables.closers.endings.iter().map(|ending| matches(&ending.text)).collect();
        if endings.contains(&true) {
            self.inner.endings = endings;
        }
        if self.dfa.is_universal(state) {
            return self.inner.sets.push((Arc::clone(&self.tables.strings.free), u64::MAX));
        }
        let classes = bytes_by_class(self.dfa);
        let successors = self.dfa.successors(state);
        let leading = |to: &dyn Fn(State) -> bool| {
            classes
                .iter()
                .zip(successors)
                .filter(|(_, next)| to(**next))
                .fold(ByteSet::EMPTY, |all, (class, _)| all | *class)
        };
        let mut unvisited = leading(&|next| next != Dfa::DEAD) | ByteSet::of(b"\\");
        for &next in successors.iter().filter(|&&next| next != Dfa::DEAD) {
            // A lead byte whose characters part ways is left to the walk.
            let first = unvisited & leading(&|other| other == next) & !leading(&|other| other != next);
            if self.take_stretch(state, first, next, &classes) {
                unvisited = unvisited & !first;
            }
        }
        let trie = self.vocab.trie();
        trie.for_children_in(Trie::ROOT, unvisited, |_, child| self.walk(child, state, Partial::None, None, false));
    }

    /// Adds the tokens that start with one of `first`, all of which lead to `next`, unless they are few.
    fn take_stretch(&mut self, state: State, first: ByteSet, next: State, classes: &[ByteSet]) -> bool {
        let (trie, sets) = (self.vocab.trie(), &self.tables.strings);
        let mut starting = 0;
        trie.for_children_in(Trie::ROOT, first, |_, child| starting += trie.tokens_under(child).len());
        if starting < FEW_TOKENS {
            return false;
        }
        let stretch = Stretch::new(self.dfa, next, classes, sets);
        // One character, such as the next of a fixed text, soon leaves the trie.
        if stretch.exact && (stretch.length == 0 || stretch.bytes.iter().nth(1).is_none()) {
            return false;
        }
        let bits = self.tables.cache.get(
            |entries| &mut entries.made_of,
            (first, stretch.bytes),
            self.max_bytes,
            || (sets.made_of(first, stretch.bytes), size_of_val(&*sets.free)),
        );
        let characters = stretch.length.saturating_add(1);
        self.inner.sets.push((bits, characters));
        trie.for_children_in(Trie::ROOT, first, |_, child| {
            self.walk(child, state, Partial::None, Some((&stretch, characters)), false)
        });
        true
    }

    /// Lists the tokens at and below `node`, whose label has not been read yet.
    ///
    /// `cover` is the stretch that the path has kept to, with the bytes that it surely has left. `closing` says to list
    /// the tokens that close the string too.
    fn walk(
        &mut self,
        node: NodeIndex,
        mut state: State,
        partial: Partial,
        cover: Option<(&Stretch, u64)>,
        closing: bool,
    ) {
        let trie = self.vocab.trie();
        if let Some((stretch, left)) = cover
            && (stretch.exact || u64::from(trie.height(node)) < left)
            && (self.tables.strings.below[node as usize] & stretch.exits).is_empty()
        {
            return;
        }
        let partial = match partial.feed(trie.label(node)) {
            Some(Decoded::Character(character)) => {
                state = self.dfa.step(state, character);
                (state != Dfa::DEAD).then_some(Partial::None)
            }
            Some(Decoded::Partial(partial)) => {
                let successors = self.dfa.successors(state);
                let mut classes = partial.codes().flat_map(|codes| self.dfa.classes_in(codes));
                classes.any(|(_, class)| successors[class] != Dfa::DEAD).then_some(partial)
            }
            Some(Decoded::Close) if closing && self.dfa.is_accepting(state) => {
                return self.inner.closing.extend(trie.tokens_under(node));
            }
            _ => None,
        };
        let Some(partial) = partial else { return };
        if cover.is_none() {
            self.inner.listed.extend(trie.tokens_at(node));
        }
        self.walk_below(node, state, partial, cover, closing);
    }

    fn walk_below(
        &mut self,
        node: NodeIndex,
        state: State,
        partial: Partial,
        cover: Option<(&Stretch, u64)>,
        closing: bool,
    ) {
        let trie = self.vocab.trie();
        for child in trie.child_range(node) {
            let byte = trie.label(child);
            match cover {
                Some((stretch, left)) if partial != Partial::None || stretch.bytes.contains(byte) => {
                    // Counting bytes for characters only leaves a stretch early.
                    let cover = (stretch.exact || left > 1).then(|| (stretch, left.saturating_sub(1)));
                    self.walk(child, state, partial, cover, closing);
                }
                Some((stretch, left)) if !stretch.exits.contains(byte) && (stretch.exact || left > 0) => {}
                _ => self.walk(child, state, partial, None, closing),
            }
        }
    }

    /// Turns a long list into a set, and gives the memory that the entry holds on its own.
    fn compact(&mut self) -> usize {
        let Inner { sets, listed, endings, closing } = &mut self.inner;
        let size = size_of::<Inner>() + endings.len() + size_of_val(&**closing);
        if listed.len() < self.vocab.mask_words() / 2 {
            listed.shrink_to_fit();
            return size + size_of_val(&**listed);
        }
        let mut bits = vec![0; self.vocab.mask_words()];
        std::mem::take(listed).into_iter().for_each(|token| allow(&mut bits, token));
        sets.push((bits.into(), u64::MAX));
        size + size_of::<u32>() * self.vocab.mask_words()
    }
}
