//! A token's outline: its bytes with the differences that do not matter removed, and the parts that can be judged in
//! bulk marked.
//!
//! A vocabulary has hundreds of runs of white space and a thousand runs of digits. In a trie of outlines the first are
//! two nodes, and the second hang below a marker at which a walk can take them all at once.

use crate::character::{Decoded, Partial};
use crate::machine::WHITESPACE;
use crate::style::MAX_WHITESPACE;

/// Follows an opening quote whose string the token does not close. No JSON text holds either marker.
pub(crate) const STAYS_INSIDE: u8 = 0xFF;

/// Follows a digit outside quotes after which the token has only digits.
pub(crate) const ONLY_DIGITS: u8 = 0xFE;

/// How a run of bytes inside quotes ends.
pub(super) enum Inside {
    /// It stays inside, and holds this many characters, counting an unfinished one.
    Stays(usize),
    /// Its closing quote is at this offset.
    Closes(usize),
}

/// `None` if the bytes cannot stand inside a string.
pub(super) fn scan_inside(bytes: &[u8]) -> Option<Inside> {
    let (mut partial, mut characters) = (Partial::None, 0);
    for (offset, &byte) in bytes.iter().enumerate() {
        characters += usize::from(partial == Partial::None);
        partial = match partial.feed(byte)? {
            Decoded::Character(_) => Partial::None,
            Decoded::Partial(partial) => partial,
            Decoded::Close => return Some(Inside::Closes(offset)),
        };
    }
    Some(Inside::Stays(characters))
}

/// The outline of bytes that start outside quotes, or `None` if no document holds them there.
pub(super) fn outline(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut outline = Vec::new();
    while let Some((&byte, after)) = rest.split_first() {
        let read = match byte {
            b' ' | b'\n' | b'\t' | b'\r' => {
                let run = rest.iter().take_while(|&&byte| WHITESPACE.contains(byte)).count();
                // One space is told apart, for the `spaced` style. A line feed stands for every other run.
                outline.push(if run == 1 && byte == b' ' { b' ' } else { b'\n' });
                (run <= MAX_WHITESPACE.into()).then_some(run)?
            }
            b'"' => {
                let (marker, read) = match scan_inside(after)? {
                    Inside::Stays(characters) => ((characters > 0).then_some(STAYS_INSIDE), after.len()),
                    Inside::Closes(offset) => (None, offset + 1),
                };
                outline.extend([byte].iter().chain(&marker).chain(&after[..read]));
                read + 1
            }
            b'0'..=b'9' if !after.is_empty() && after.iter().all(u8::is_ascii_digit) => {
                outline.extend([byte, ONLY_DIGITS].iter().chain(after));
                rest.len()
            }
            _ if b"{}[],:+-.0123456789Eaeflnrstu".contains(&byte) => {
                outline.push(byte);
                1
            }
            _ => return None,
        };
        rest = &rest[read..];
    }
    Some(outline)
}
