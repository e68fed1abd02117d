//! Decodes the inside of a JSON string one byte at a time: UTF-8, escapes and surrogate pairs.
//!
//! A token may end inside a character. The decoder then knows which characters can still result, so that a string is
//! never led into one that its pattern forbids.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

const LAST: u32 = char::MAX as u32;

/// The part of a character that has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Partial {
    #[default]
    None,
    /// The bits so far of a character of `length` bytes, of which `left` are missing.
    Utf8 {
        bits: u16,
        length: u8,
        left: u8,
    },
    Backslash,
    /// After `\u` and `digits` hexadecimal digits.
    Hex {
        unit: u16,
        digits: u8,
    },
    /// After a high surrogate, and `read` bytes of the `\uXXXX` that has to follow.
    Pair {
        high: u16,
        low: u16,
        read: u8,
    },
}

/// What a byte inside a string amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decoded {
    Character(char),
    Partial(Partial),
    Close,
}

impl Partial {
    /// `None` if no JSON string continues with this byte.
    #[inline]
    pub(crate) fn feed(self, byte: u8) -> Option<Decoded> {
        match (self, byte) {
            (Self::None, b'"') => Some(Decoded::Close),
            (Self::None, b'\\') => Some(Decoded::Partial(Self::Backslash)),
            (Self::None, 0x20..=0x7F) => Some(Decoded::Character(byte.into())),
            _ => self.feed_rest(byte),
        }
    }

    /// The same for plain UTF-8, which has no escapes and no closing quote.
    #[inline]
    pub(crate) fn feed_text(self, byte: u8) -> Option<Decoded> {
        if self == Self::None && byte.is_ascii() { Some(Decoded::Character(byte.into())) } else { self.feed_rest(byte) }
    }

    fn feed_rest(self, byte: u8) -> Option<Decoded> {
        let character = |code| char::from_u32(code).map(Decoded::Character);
        let digit = || char::from(byte).to_digit(16).map(|digit| digit as u16);
        let next = match (self, byte) {
            (Self::None, 0xC2..=0xF4) => {
                let length = byte.leading_ones() as u8;
                Self::Utf8 { bits: (byte & (0x7F >> length)).into(), length, left: length - 1 }
            }
            (Self::Utf8 { bits, length, left }, 0x80..=0xBF) => {
                let bits = u32::from(bits) << 6 | u32::from(byte & 0x3F);
                if left == 1 {
                    return character(bits);
                }
                Self::Utf8 { bits: bits as u16, length, left: left - 1 }
            }
            (Self::Backslash, b'u') => Self::Hex { unit: 0, digits: 0 },
            (Self::Backslash, _) => {
                return character(SHORT_ESCAPES.iter().find(|escape| escape.0 == byte)?.1.into());
            }
            (Self::Hex { unit, digits: 3 }, _) => match unit << 4 | digit()? {
                high @ 0xD800..=0xDBFF => Self::Pair { high, low: 0, read: 0 },
                unit => return character(unit.into()),
            },
            (Self::Hex { unit, digits }, _) => Self::Hex { unit: unit << 4 | digit()?, digits: digits + 1 },
            (Self::Pair { high, low, read: read @ 0 }, b'\\') | (Self::Pair { high, low, read: read @ 1 }, b'u') => {
                Self::Pair { high, low, read: read + 1 }
            }
            (Self::Pair { high, low, read: 5 }, _) => {
                return character(paired(high.into(), (low << 4 | digit()?).into()));
            }
            (Self::Pair { high, low, read: read @ 2.. }, _) => {
                Self::Pair { high, low: low << 4 | digit()?, read: read + 1 }
            }
            _ => return None,
        };
        next.codes().next().map(|_| Decoded::Partial(next))
    }

    /// The characters that can still result. No range holds only surrogates.
    pub(crate) fn codes(self) -> impl Iterator<Item = RangeInclusive<u32>> {
        let completions = |bits: u16, missing: u8| (u32::from(bits) << missing, ((u32::from(bits) + 1) << missing) - 1);
        let clip = |(first, last): (u32, u32), from: u32, to: u32| {
            Some(first.max(from)..=last.min(to)).filter(|codes| !codes.is_empty())
        };
        let characters =
            |codes, from: u32, to: u32| [clip(codes, from, to.min(0xD7FF)), clip(codes, from.max(0xE000), to)];
        let ranges = match self {
            Self::None | Self::Backslash => [Some(0..=LAST), None],
            Self::Utf8 { bits, length, left } => {
                let (from, to) = [(0x80, 0x7FF), (0x800, 0xFFFF), (0x1_0000, LAST)][usize::from(length) - 2];
                characters(completions(bits, 6 * left), from, to)
            }
            Self::Hex { digits: 0, .. } => [Some(0..=LAST), None],
            Self::Hex { unit, digits } => {
                let units = completions(unit, 4 * (4 - digits));
                let [below, above] = characters(units, 0, 0xFFFF);
                let pairs =
                    clip(units, 0xD800, 0xDBFF).map(|high| paired(*high.start(), 0xDC00)..=paired(*high.end(), 0xDFFF));
                [below.or(above), pairs]
            }
            Self::Pair { high, low, read } => {
                let lows = clip(completions(low, 4 * (6 - read.max(2))), 0xDC00, 0xDFFF);
                [lows.map(|low| paired(high.into(), *low.start())..=paired(high.into(), *low.end())), None]
            }
        };
        ranges.into_iter().flatten()
    }

    /// The bytes that finish this as `character`, which is one of its [`Partial::codes`].
    pub(crate) fn rest(self, character: char) -> Spelled {
        let written = match self {
            Self::Utf8 { length, left, .. } => return raw(character)[usize::from(length - left)..].into(),
            Self::Backslash => return escaped(character)[1..].into(),
            Self::None => 0,
            Self::Hex { digits, .. } => 2 + digits,
            Self::Pair { read, .. } => 6 + read,
        };
        hex_escaped(character)[usize::from(written)..].into()
    }
}

fn paired(high: u32, low: u32) -> u32 {
    0x1_0000 + ((high - 0xD800) << 10) + (low - 0xDC00)
}

const SHORT_ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t')];

/// The bytes of one character.
pub(crate) type Spelled = SmallVec<[u8; 16]>;

pub(crate) fn raw(character: char) -> Spelled {
    character.encode_utf8(&mut [0; 4]).as_bytes().into()
}

/// The shortest escape of a character.
pub(crate) fn escaped(character: char) -> Spelled {
    let short = SHORT_ESCAPES.iter().find(|escape| char::from(escape.1) == character);
    short.map_or_else(|| hex_escaped(character), |escape| [b'\\', escape.0][..].into())
}

fn hex_escaped(character: char) -> Spelled {
    character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| format!("\\u{unit:04x}").into_bytes()).collect()
}

/// The UTF-8 of the finished characters in the inside of a string, followed by the bytes of an unfinished raw one.
pub(crate) fn unescaped(inside: &[u8]) -> Cow<'_, [u8]> {
    if !inside.contains(&b'\\') {
        return Cow::Borrowed(inside);
    }
    let (mut text, mut partial, mut start) = (Vec::new(), Partial::None, 0);
    for (offset, &byte) in inside.iter().enumerate() {
        match partial.feed(byte) {
            Some(Decoded::Partial(next)) => partial = next,
            Some(Decoded::Character(character)) => {
                text.extend(raw(character));
                (partial, start) = (Partial::None, offset + 1);
            }
            _ => break,
        }
    }
    if let Partial::Utf8 { .. } = partial {
        text.extend(&inside[start..]);
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_decodes_and_each_prefix_knows_how_to_finish() {
        let edges =
            ['\0', '\n', '"', '/', 'a', '\u{7f}', '\u{80}', '\u{7ff}', '\u{800}', '\u{d7ff}', '\u{e000}', '\u{ffff}'];
        for character in edges.into_iter().chain(['\u{10000}', '🐲', char::MAX]) {
            let plain = (character >= ' ' && character != '"').then(|| raw(character));
            for spelled in [Some(escaped(character)), Some(hex_escaped(character)), plain].into_iter().flatten() {
                let (last, prefix) = spelled.split_last().unwrap();
                let mut partial = Partial::None;
                for (read, &byte) in prefix.iter().enumerate() {
                    let Some(Decoded::Partial(next)) = partial.feed(byte) else { panic!("{spelled:?} at {read}") };
                    partial = next;
                    assert!(partial.codes().any(|codes| codes.contains(&character.into())), "{spelled:?} at {read}");
                    let finished = [&spelled[..=read], &partial.rest(character)].concat();
                    assert_eq!(*unescaped(&finished), *raw(character));
                }
                assert_eq!(partial.feed(*last), Some(Decoded::Character(character)));
            }
        }
    }

    #[test]
    fn what_cannot_become_a_character_is_stopped_at_its_first_wrong_byte() {
        let texts: [&[u8]; 12] = [
            b"\n",
            b"\x80",
            b"\xC0",
            b"\xF5",
            b"\xE0\x9F",
            b"\xED\xA0",
            b"\xF4\x90",
            b"\\x",
            b"\\udc",
            b"\\ud83dx",
            b"\\ud83d\\u0",
            b"\\ud83d\\udb",
        ];
        for text in texts {
            let (last, prefix) = text.split_last().unwrap();
            let partial = prefix.iter().fold(Partial::None, |partial, &byte| match partial.feed(byte) {
                Some(Decoded::Partial(next)) => next,
                other => panic!("{text:?} gave {other:?} early"),
            });
            assert_eq!(partial.feed(*last), None, "{text:?}");
        }
    }
}
