//! Finds an integer in an `enum` or a `const` that reading the schema's text would change.
//!
//! Beyond 64 bits a number is read as a double. Most programs hold such an integer exactly, and to them the rounded one
//! is another value.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::walk::{DATA, NAMED, child_pointer};

/// What a part of the text is.
#[derive(Clone, Copy)]
enum Role {
    Schema,
    Names,
    Constant,
}

/// The pointer of one such integer, and a message. `text` has been parsed already, so its nesting is bounded.
pub(crate) fn rounded_constant(text: &str) -> Option<(String, String)> {
    find(text.trim(), Role::Schema, "")
}

fn find(text: &str, role: Role, at: &str) -> Option<(String, String)> {
    // Wherever 19 digits start, they fill one of these chunks.
    if !text.as_bytes().chunks_exact(10).any(|chunk| chunk.iter().all(u8::is_ascii_digit)) {
        return None;
    }
    match (text.as_bytes()[0], role) {
        (b'[', _) => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            items.iter().zip(0..).find_map(|(item, index)| find(item.get(), role, &format!("{at}/{index}")))
        }
        (b'{', _) => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            members.iter().find_map(|(key, member)| find(member.get(), role.under(key)?, &child_pointer(at, key)))
        }
        (_, Role::Constant) => rounded(text).map(|read| {
            let message = format!(
                "the integer {text} is beyond 64 bits, so in an enum or a const it would become {read}; make it a string"
            );
            (at.to_owned(), message)
        }),
        _ => None,
    }
}

impl Role {
    fn under(self, key: &str) -> Option<Self> {
        match self {
            Self::Schema if matches!(key, "const" | "enum") => Some(Self::Constant),
            Self::Schema if DATA.contains(&key) => None,
            Self::Schema if NAMED.contains(&key) => Some(Self::Names),
            Self::Schema | Self::Names => Some(Self::Schema),
            Self::Constant => Some(Self::Constant),
        }
    }
}

/// How the masks would spell an integer, if not as it is written.
fn rounded(literal: &str) -> Option<String> {
    let is_integer = literal.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let is_beyond = is_integer && literal.parse::<u64>().is_err() && literal.parse::<i64>().is_err();
    let double: f64 = literal.parse().ok().filter(|_| is_beyond)?;
    let read = if double.abs() <= u64::MAX as f64 { format!("{double:.0}") } else { double.to_string() };
    (read != literal).then_some(read)
}
