//! Walks a trie beside the machine, stepping only into the bytes that the machine may take.

use turnstile_schema::rules::NumberText;
use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{ByteSet, NodeIndex, Trie};

use crate::character::Partial;
use crate::machine::{Cursor, Machine};
use crate::tables::{ONLY_DIGITS, STAYS_INSIDE};

/// What is known of all the tokens below a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bulk {
    /// Nothing yet: the trie holds outlines, and a marker may follow.
    No,
    StaysInside,
    OnlyDigits,
    /// The trie holds tokens as they are.
    Verbatim,
    /// The same, and those that close the string are left to another walk.
    UntilQuote,
}

impl Machine<'_> {
    /// Hands `add` the tokens below `node` that the machine takes from `cursor`.
    pub(super) fn walk(
        &mut self,
        trie: &Trie,
        node: NodeIndex,
        cursor: Cursor,
        bulk: Bulk,
        add: &mut impl FnMut(&[TokenId]),
    ) {
        let mut bytes = self.next_bytes(&cursor);
        match bulk {
            Bulk::No => bytes |= const { ByteSet::of(&[ONLY_DIGITS, STAYS_INSIDE]) },
            Bulk::UntilQuote if cursor.partial == Partial::None => bytes = bytes & !const { ByteSet::of(b"\"") },
            _ => {}
        }
        let marks = self.store.marks();
        trie.for_children_in(node, bytes, |byte, child| {
            let (next, bulk) = match (bulk, byte) {
                (Bulk::No, STAYS_INSIDE) => (Some(cursor), Bulk::StaysInside),
                (Bulk::No, ONLY_DIGITS) => (Some(cursor), Bulk::OnlyDigits),
                _ => (self.step(cursor, byte), bulk),
            };
            if let Some(next) = next.filter(|next| !self.may_repeat(next) || self.escapes_history(*next)) {
                let height = trie.height(child);
                if height == 0 || self.takes_all(&next, bulk, height) {
                    add(trie.tokens_under(child));
                } else {
                    add(trie.tokens_at(child));
                    self.walk(trie, child, next, bulk, add);
                }
            }
            self.store.truncate(marks);
        });
    }

    /// Whether the machine surely takes any `height` further bytes of the kind that `bulk` promises.
    #[inline]
    fn takes_all(&self, cursor: &Cursor, bulk: Bulk, height: u32) -> bool {
        let mut strands = self.store.strands[cursor.strands.range()].iter();
        match bulk {
            Bulk::StaysInside => strands.filter_map(|strand| self.opened(strand)).any(|(language, state)| {
                // With room for one more character after them, history cannot stand in the way.
                let reach = u64::from(height) + u64::from(self.may_repeat(cursor));
                language.dfa.is_universal(state) && u64::from(cursor.length) + reach <= language.max
            }),
            Bulk::OnlyDigits if cursor.rival.is_none() => {
                NumberText::parse(self.store.lexeme(cursor)).is_some_and(|text| {
                    strands.any(|strand| self.rules.numbers[strand.rule as usize].admits_all_digits(&text, height))
                })
            }
            _ => false,
        }
    }
}
