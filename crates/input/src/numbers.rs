//! Finds the numbers that reading a schema's text would change.
//!
//! A decimal, and an integer beyond 64 bits, is read as a double. Most programs hold such an integer exactly, and to them
//! the rounded one in an `enum` or a `const` is another value.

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

/// A warning for each of the first few decimals in JSON or YAML `text` that have more digits than a double holds.
pub fn rounded_decimals(text: &str) -> Vec<String> {
    let (mut warnings, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(|c: char| c == '"' || c.is_ascii_alphanumeric()).filter(|_| warnings.len() < 8) {
        rest = &rest[start..];
        let length = if rest.starts_with('"') {
            let mut is_escaped = false;
            let is_end = |byte| {
                let is_plain = !is_escaped;
                is_escaped = is_plain && byte == b'\\';
                // In YAML a quote may stand alone, inside a plain text.
                byte == b'\n' || (is_plain && byte == b'"')
            };
            rest.bytes().skip(1).position(is_end).map_or(rest.len(), |at| at + 2)
        } else {
            rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).unwrap_or(rest.len())
        };
        let (literal, after) = rest.split_at(length);
        warnings.extend(rounded_decimal(literal).map(|read| {
            format!("the number {literal:.60} has more digits than a double holds, so it is read as {read:?}")
        }));
        rest = after;
    }
    warnings.dedup();
    warnings
}

/// A double that a program has printed with up to 17 digits is that double.
fn rounded_decimal(literal: &str) -> Option<f64> {
    let double: f64 = literal.parse().ok().filter(|_| literal.len() > 15 && literal.contains(['.', 'e', 'E']))?;
    let digits = |number: &str| {
        number.split(['e', 'E']).next().unwrap_or_default().replace('.', "").trim_matches('0').to_owned()
    };
    let written = digits(literal);
    let printed = [format!("{double:e}"), format!("{double:.*e}", written.len().clamp(1, 17) - 1)];
    printed.iter().all(|printed| digits(printed) != written).then_some(double)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_warned_of_only_if_it_loses_digits() {
        for (text, is_rounded) in [
            (r#"{"maximum": 9999999999999999.99}"#, true),
            ("description: a 3\" nail\nminimum: -0.12345678901234567891", true),
            (r#"{"a\\": "\"", "enum": [1, 9007199254740993.0]}"#, true),
            (
                r#"{"enum": [0.30000000000000004, 0.10000000000000001, 19.990000000000000000, 1.7976931348623157e308]}"#,
                false,
            ),
            (
                r#"{"const": "\" 9999999999999999.99", "maximum": 9007199254740993, "minimum": 0.000000000000000000}"#,
                false,
            ),
        ] {
            assert_eq!(rounded_decimals(text).len(), usize::from(is_rounded), "{text}");
        }
    }
}
