//! Fills a mask. Every path here gives exactly the tokens that the machine would take, and the tests hold it to that.
//!
//! Outside quotes, and in a listed or a quoted string, few tokens are allowed, and `walk` finds them in a trie. In any other string
//! most are allowed, and `open_string` starts from precomputed sets.

mod memo;
mod open_string;
mod repeats;
mod walk;

use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{Trie, allow, forbid, is_allowed};

pub(crate) use self::memo::Memo;
use self::memo::{Found, Walk};
use self::walk::Bulk;
use crate::character::Partial;
use crate::machine::{At, Cursor, Machine};
use crate::style::MAX_WHITESPACE;

impl Machine<'_> {
    pub(crate) fn fill(&mut self, cursor: Cursor, mask: &mut [u32]) {
        let (tables, marks) = (&self.grammar.tables, self.store.marks());
        if cursor.in_quotes() {
            self.fill_open(cursor, mask);
            self.settle_closing(cursor, mask);
            self.add_listed(cursor, mask);
            self.remove_repeats(cursor, mask);
        } else {
            mask.fill(0);
            let walk = |machine: &mut Self, found: &mut Found| {
                machine.walk(&tables.outside, Trie::ROOT, cursor, Bulk::No, found)
            };
            allow_all(mask, &tables.outside, self.remembered(Walk::Outside, &cursor, walk));
            // An outline does not keep the length of a run, so one that joins the run before it may be too long.
            let too_long = tables.indents.iter().take_while(|(indent, _)| *indent > MAX_WHITESPACE - cursor.run);
            too_long.for_each(|&(_, token)| forbid(mask, token));
            if self.store.text.is_empty() {
                self.settle_leading_space(cursor, mask);
            }
        }
        self.store.truncate(marks);
        self.recheck(cursor, tables.splitting.iter().copied(), mask);
    }

    /// The tokenizer's own space is no part of the run that it starts, which an outline cannot show.
    fn settle_leading_space(&mut self, cursor: Cursor, mask: &mut [u32]) {
        let vocab = &self.grammar.vocab;
        if vocab.leading_space() == turnstile_vocab::LeadingSpace::Stripped {
            let spaces = vocab.trie().path(b" ").flat_map(|node| vocab.trie().child_range(node));
            let runs = spaces.filter(|&node| crate::machine::WHITESPACE.contains(vocab.trie().label(node)));
            for &token in runs.flat_map(|node| vocab.trie().tokens_under(node)) {
                if self.allows(cursor, vocab.bytes(token)) {
                    allow(mask, token);
                }
            }
        }
    }

    fn add_listed(&mut self, cursor: Cursor, mask: &mut [u32]) {
        let Some(listed) = self.store.with_strands(cursor, |strand| !matches!(strand.at, At::Open(_))) else {
            return;
        };
        let (grammar, between_characters) = (self.grammar, cursor.partial == Partial::None);
        let mut add = |walk, trie, bulk| {
            let found =
                self.remembered(walk, &cursor, |machine, found| machine.walk(trie, Trie::ROOT, listed, bulk, found));
            allow_all(mask, trie, found);
        };
        add(Walk::Listed, grammar.vocab.trie(), if between_characters { Bulk::UntilQuote } else { Bulk::Verbatim });
        if between_characters {
            add(Walk::ListedClosing, &grammar.tables.closers.whole, Bulk::No);
        }
    }

    /// Asks the machine about those of `tokens` that the mask allows.
    fn recheck(&mut self, cursor: Cursor, tokens: impl Iterator<Item = TokenId>, mask: &mut [u32]) {
        for token in tokens {
            if is_allowed(mask, token) && !self.allows(cursor, self.grammar.vocab.bytes(token)) {
                forbid(mask, token);
            }
        }
    }
}

#[inline]
fn allow_all(mask: &mut [u32], trie: &Trie, found: Found) {
    for positions in found {
        trie.tokens(positions).iter().for_each(|&token| allow(mask, token));
    }
}
