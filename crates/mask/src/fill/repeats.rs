//! Filters a string's mask by history: keys that are taken, and items that would repeat.
//!
//! History is never part of a cached set. It names the few tokens that it might rule out, and the machine decides.

use turnstile_vocab::TokenId;
use turnstile_vocab::internal::tokens_in;

use super::allow_all;
use super::walk::Bulk;
use crate::character::{Partial, unescaped};
use crate::machine::{ANY_ITEM, At, Cursor, Machine, Phase, digest};

impl Machine<'_> {
    /// The endings that would make the string one that is not new, as positions in `Closers::endings`.
    pub(super) fn repeating_endings(&self, cursor: &Cursor) -> Vec<u32> {
        let (closers, history) = (&self.grammar.tables.closers, &self.store.history);
        let strands = &self.store.strands[cursor.strands.range()];
        let keys = || strands.iter().filter(|strand| cursor.phase == Phase::InKey && matches!(strand.at, At::Open(_)));
        let names = keys().map(|strand| self.grammar.names(self.store.threads[strand.owner as usize].rule).last_bytes);
        let last_bytes = names.fold(history.last_bytes, |all, bytes| all | bytes);
        let candidates = last_bytes.iter().flat_map(|byte| &closers.by_last_byte[usize::from(byte)]);

        let mut text = unescaped(self.store.lexeme(cursor)).into_owned();
        let written = text.len();
        let repeating = [&0].into_iter().chain(candidates).copied().filter(|&ending| {
            text.truncate(written);
            text.extend(closers.endings[ending as usize].text.bytes());
            keys().any(|strand| self.is_taken(cursor, strand, &text))
                || (cursor.rival.is_some() && history.contains(ANY_ITEM, digest(&text[..])))
        });
        repeating.collect()
    }

    /// Adds the tokens with one ending that the machine takes.
    pub(super) fn add_with_ending(&mut self, cursor: Cursor, ending: u32, mask: &mut [u32]) {
        let (closers, marks) = (&self.grammar.tables.closers, self.store.marks());
        let bytes = &closers.endings[ending as usize].bytes;
        if let Some(node) = closers.whole.path(bytes).nth(bytes.len() - 1)
            && let Some(closed) = self.take(cursor, bytes)
        {
            allow_all(mask, closers.whole.tokens_at(node));
            self.walk(&closers.whole, node, closed, Bulk::No, &mut |tokens| allow_all(mask, tokens));
        }
        self.store.truncate(marks);
    }

    /// Removes the tokens that stay inside the string but leave it nothing new to become.
    pub(super) fn remove_repeats(&mut self, cursor: Cursor, mask: &mut [u32]) {
        if !self.may_repeat(&cursor) {
            return;
        }
        let (vocab, written) = (&self.grammar.vocab, unescaped(self.store.lexeme(&cursor)));
        let since = cursor.rival.unwrap_or(self.store.frame(&cursor).open);
        let earlier = self.store.history.tight_since(since).map(|text| unescaped(&self.store.text[text.range()]));
        let keys = self.store.strands[cursor.strands.range()]
            .iter()
            .filter(|strand| cursor.phase == Phase::InKey && matches!(strand.at, At::Open(_)));
        let named = keys
            .flat_map(|strand| &self.rules.objects[self.store.threads[strand.owner as usize].rule as usize].properties);

        let mut suspects: Option<Vec<TokenId>> = None;
        for rival in earlier.chain(named.map(|property| property.name.as_bytes().into())) {
            if let Some(rest) = rival.strip_prefix(&*written) {
                suspects
                    .get_or_insert_default()
                    .extend(vocab.trie().path(rest).flat_map(|node| vocab.trie().tokens_at(node)));
            }
        }
        let Some(mut suspects) = suspects else { return };
        // An escape can spell any part of a rival.
        match cursor.partial {
            Partial::None => suspects.extend(&self.grammar.tables.strings.escaping),
            _ => suspects = tokens_in(mask).collect(),
        }
        suspects.sort_unstable();
        suspects.dedup();
        self.recheck(cursor, suspects.into_iter(), mask);
    }
}
