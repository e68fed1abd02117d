//! Respells the few parts of a pattern that the validator would refuse, or read differently from ECMA-262.

use turnstile_input::internal::in_ecma;

const WORD: &str = "[A-Za-z0-9_]";
const CLASS_ESCAPES: [&str; 6] = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"];

/// The same pattern with ASCII word boundaries, and with every character that stands for itself escaped as such.
pub(crate) fn respell(pattern: &str) -> String {
    // An unclosed group has the validator refuse a POSIX form that it would misread.
    let pattern = in_ecma(pattern).unwrap_or_else(|form| format!("(unsupported POSIX class {form}"));
    let (mut respelled, mut previous) = (String::new(), "");
    for (at, piece, in_class) in pieces(&pattern) {
        let after = &pattern[at + piece.len()..];
        let by_class_escape = CLASS_ESCAPES.iter().any(|escape| previous == *escape || after.starts_with(escape));
        match (piece, in_class) {
            (r"\b", false) => respelled += &format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))"),
            (r"\B", false) => respelled += &format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))"),
            (r"\<", _) => respelled += r"\x3C",
            (r"\>", _) => respelled += r"\x3E",
            ("[^]", _) => respelled += r"[\s\S]",
            ("[]", _) => respelled += r"[^\s\S]",
            ("]" | "{" | "}", false) => respelled.extend([r"\", piece]),
            ("-", true) if by_class_escape => respelled += r"\-",
            _ => respelled += piece,
        }
        previous = piece;
    }
    respelled
}

/// Each piece of a pattern with its offset, and whether it comes inside a class.
pub(crate) fn pieces(pattern: &str) -> impl Iterator<Item = (usize, &str, bool)> {
    let (mut at, mut in_class) = (0, false);
    std::iter::from_fn(move || {
        let rest = Some(&pattern[at..]).filter(|rest| !rest.is_empty())?;
        let piece = (at, &rest[..piece_length(rest, in_class)], in_class);
        (at, in_class) = (at + piece.1.len(), if in_class { piece.1 != "]" } else { piece.1 == "[" });
        Some(piece)
    })
}

/// The length of the escape, count, empty class or character that `text` starts with.
fn piece_length(text: &str, in_class: bool) -> usize {
    let characters = |count| text.chars().take(count).map(char::len_utf8).sum();
    let braced = || text.find('}').map(|end| &text[..=end]);
    let is_count = |braced: &&str| {
        let (least, most) = braced[1..braced.len() - 1].split_once(',').unwrap_or((&braced[1..braced.len() - 1], ""));
        !least.is_empty() && least.chars().chain(most.chars()).all(|digit| digit.is_ascii_digit())
    };
    match text.as_bytes() {
        [b'\\', b'p' | b'P' | b'u', b'{', ..] => braced().map_or(2, str::len),
        [b'\\', ..] => characters(2),
        [b'[', b']', ..] if !in_class => 2,
        [b'[', b'^', b']', ..] if !in_class => 3,
        [b'{', ..] if !in_class => braced().filter(is_count).map_or(1, str::len),
        _ => characters(1),
    }
}
