//! Each dialect as a table: the marks that can come at each place of a call, and the JSON that they stand for.

use turnstile_model::Dialect;

/// In a mark, a control token is a byte that UTF-8 never has.
pub(super) const FIRST_CONTROL: u8 = 0xF8;
const CONTROLS: [(Dialect, u8, &str); 4] = [
    (Dialect::Gemma, 0xF8, "<|\"|>"),
    (Dialect::Mistral, 0xF9, "[ARGS]"),
    (Dialect::Harmony, 0xFA, "<|constrain|>"),
    (Dialect::Harmony, 0xFB, "<|message|>"),
];
/// Every mark that can end a text ends in one of these, or in a control token.
pub(super) const LAST_BYTES: &[u8] = b"<>:{";

pub(super) const BEFORE_NAME: &str = "{\"name\": \"";
const AFTER_NAME: &str = "\", \"arguments\": ";
const OPEN_ARGUMENTS: &str = "\", \"arguments\": {";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Start,
    Name,
    /// In Gemma's form before any key, and in XML before the first.
    BeforeKey,
    Key,
    QuotedKey,
    AfterKey,
    /// A value that starts here, and may be a string or not. XML writes both bare.
    Either,
    /// A string's characters, with no escapes.
    Text,
    /// XML's value that is no string starts here.
    BeforeJson,
    /// JSON, outside its strings.
    Json,
    JsonString,
    JsonEscape,
    AfterValue,
    End,
}

/// Its text, its JSON, and where it leads.
pub(super) type Mark = (&'static [u8], &'static str, Place);

pub(super) fn controls(dialect: Dialect) -> impl Iterator<Item = (u8, &'static str)> {
    CONTROLS.into_iter().filter(move |control| control.0 == dialect).map(|(_, byte, text)| (byte, text))
}

/// No mark of a place starts with another. `is_nested` says whether a bracket is open.
pub(super) fn at(dialect: Dialect, place: Place, is_nested: bool) -> &'static [Mark] {
    use Dialect::{Gemma, Harmony, Mistral, Xml};
    use Place::*;
    match (dialect, place) {
        (Xml, Start) => &[(b"\n<function=", BEFORE_NAME, Name)],
        (Xml, Name) => &[(b">", OPEN_ARGUMENTS, BeforeKey)],
        (Xml, BeforeKey) => &[(b"\n<parameter=", "\"", Key), (b"\n</function>\n", "}}", End)],
        (Xml, Key) => &[(b">", "\": ", AfterKey)],
        (Xml, AfterKey) => &[(b"\n", "", Either)],
        // A closing tag is text unless another tag follows it. A model that is careless with line breaks still means to close.
        (Xml, Text) => &[
            (b"\n</parameter>\n<", "\"", AfterValue),
            (b"\n</parameter>\n\n<", "\"", AfterValue),
            (b"\n</parameter><", "\"", AfterValue),
            (b"</parameter>\n<", "\"", AfterValue),
        ],
        // Templates write these as Python does.
        (Xml, BeforeJson) => &[(b"True", "true", Json), (b"False", "false", Json), (b"None", "null", Json)],
        (Xml, Json) if !is_nested => &[(b"\n</parameter>\n<", "", AfterValue)],
        (Xml, AfterValue) => &[(b"parameter=", ", \"", Key), (b"/function>\n", "}}", End)],

        (Gemma, Start) => &[(b"call:", BEFORE_NAME, Name)],
        (Gemma, Name) => &[(b"{", OPEN_ARGUMENTS, BeforeKey)],
        (Gemma, BeforeKey) => &[(b"\xF8", "\"", QuotedKey)],
        (Gemma, Key) => &[(b":", "\": ", Json)],
        (Gemma, QuotedKey) => &[(b"\xF8:", "\": ", Json)],
        (Gemma, Json) => &[(b"\xF8", "\"", Text), (b"None", "null", Json)],
        (Gemma, Text) => &[(b"\xF8", "\"", Json)],

        (Mistral, Name) => &[(b"\xF9", AFTER_NAME, Json)],

        (Harmony, Start) => &[(b".", BEFORE_NAME, Name)],
        (Harmony, Name) => &[
            (b" \xFAjson\xFB", AFTER_NAME, Json),
            (b"\xFAjson\xFB", AFTER_NAME, Json),
            (b" json\xFB", AFTER_NAME, Json),
            (b"\xFB", AFTER_NAME, Json),
        ],
        _ => &[],
    }
}
