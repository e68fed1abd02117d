//! Styles: how a value is written, among the ways that JSON allows.

use serde::{Deserialize, Serialize};
use turnstile_schema::rules::KeyStyle;

/// The longest run of white space in the [`Whitespace::Flexible`] style, in bytes.
pub(crate) const MAX_WHITESPACE: u8 = 128;

/// Narrows how a value is written. A style never makes a satisfiable schema unsatisfiable.
///
/// The default is the one for generation: `{"first": 1, "second": [2, 3]}`. Others are made from it, as in
/// `Style::default().with_key_order(KeyOrder::Any)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Style {
    /// The order of an object's keys.
    pub key_order: KeyOrder,
    /// The white space between values and punctuation.
    pub whitespace: Whitespace,
    /// Keys that the schema neither declares nor forbids.
    pub undeclared_keys: UndeclaredKeys,
}

impl Style {
    /// The widest style, in which every valid value has a spelling.
    pub const PERMISSIVE: Self =
        Self { key_order: KeyOrder::Any, whitespace: Whitespace::Flexible, undeclared_keys: UndeclaredKeys::Allow };

    /// This style, with another order of keys.
    #[must_use]
    pub const fn with_key_order(self, key_order: KeyOrder) -> Self {
        Self { key_order, ..self }
    }

    /// This style, with other white space.
    #[must_use]
    pub const fn with_whitespace(self, whitespace: Whitespace) -> Self {
        Self { whitespace, ..self }
    }

    /// This style, with another rule for undeclared keys.
    #[must_use]
    pub const fn with_undeclared_keys(self, undeclared_keys: UndeclaredKeys) -> Self {
        Self { undeclared_keys, ..self }
    }

    pub(crate) fn keys(self) -> KeyStyle {
        KeyStyle { ordered: self.key_order == KeyOrder::Declared, omit: self.undeclared_keys == UndeclaredKeys::Omit }
    }
}

/// The order of an object's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum KeyOrder {
    /// As the schema declares them: its own `properties`, then those behind `$ref`, then those of branches, then keys
    /// that are only `required`. Any other key comes last.
    #[default]
    Declared,
    /// Any order.
    Any,
}

/// The white space between values and punctuation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Whitespace {
    /// None.
    Compact,
    /// One space after `,` and `:`.
    #[default]
    Spaced,
    /// Up to 128 bytes wherever JSON allows any. This is also the only style that writes zero as `-0`, or
    /// writes `2.0` where every allowed number is whole.
    Flexible,
}

/// What to do where an object declares properties and is silent about others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UndeclaredKeys {
    /// Write only the declared keys, unless the object cannot be valid without another.
    #[default]
    Omit,
    /// Allow other keys, as the standard does.
    Allow,
}
