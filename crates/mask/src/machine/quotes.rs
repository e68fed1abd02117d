//! The steps through a string that is a passage of a text.
//!
//! Printable ASCII is not escaped there unless it has to be. A backslash would otherwise always be allowed, and a model
//! whose first choice is masked would often take it.

use std::ops::Range;

use turnstile_schema::rules::Passages;
use turnstile_vocab::internal::ByteSet;

use super::{At, Cursor, Machine, Strand};
use crate::character::{Decoded, Partial, raw};

/// Among more suffixes than this, trying each byte is as quick as listing them.
const FEW_SUFFIXES: usize = 32;

impl<'a> Machine<'a> {
    /// The passages and the range of a quoted strand.
    #[inline]
    pub(crate) fn quoted(&self, strand: &Strand) -> Option<(&'a Passages, Range<u32>)> {
        let At::Quoted(start, end) = strand.at else { return None };
        Some((self.grammar.passages(strand.rule)?, start..end))
    }

    /// A superset of the bytes that a quoted strand takes, if a small one is at hand.
    pub(super) fn quote_bytes(&self, cursor: &Cursor, strand: &Strand) -> Option<ByteSet> {
        let (passages, among) = self.quoted(strand)?;
        (among.len() <= FEW_SUFFIXES && cursor.partial == Partial::None).then(|| {
            let characters = passages.next_characters(among, cursor.length.into(), 0..=u32::MAX);
            characters.map(|character| raw(character)[0]).chain(*b"\"\\").collect()
        })
    }

    pub(super) fn quote_stepped(&self, cursor: &Cursor, strand: &Strand, decoded: Decoded) -> Option<At> {
        let ((passages, among), length) = (self.quoted(strand)?, cursor.length.into());
        let takes_several_bytes =
            |character: char| !character.is_ascii() || !self.grammar.tables.is_plain(character as u8);
        match decoded {
            Decoded::Character(character) if cursor.partial != Partial::None && !takes_several_bytes(character) => None,
            Decoded::Character(character) => {
                passages.step(among, length, character).map(|among| At::Quoted(among.start, among.end))
            }
            Decoded::Partial(partial) => {
                let mut characters =
                    partial.codes().flat_map(|codes| passages.next_characters(among.clone(), length, codes));
                characters.any(takes_several_bytes).then_some(strand.at)
            }
            Decoded::Close => passages.is_match(among, length).then_some(strand.at),
        }
    }
}
