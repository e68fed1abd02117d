//! Spells in ECMA-262 what patterns borrow from other dialects, and ECMA-262 would read as something else.

/// POSIX's classes, as in the C locale.
const CLASSES: [(&str, &str); 14] = [
    ("alnum", "0-9A-Za-z"),
    ("alpha", "A-Za-z"),
    ("ascii", r"\x00-\x7F"),
    ("blank", r"\x09\x20"),
    ("cntrl", r"\x00-\x1F\x7F-\x7F"),
    ("digit", "0-9"),
    ("graph", r"\x21-\x7E"),
    ("lower", "a-z"),
    ("print", r"\x20-\x7E"),
    ("punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E"),
    ("space", r"\x09-\x0D\x20-\x20"),
    ("upper", "A-Z"),
    ("word", "_0-9A-Za-z"),
    ("xdigit", "0-9A-Fa-f"),
];

/// The pattern with POSIX's classes written out, and `\A`, `\z` and `\Z` as anchors. `\Z` is the very end, as in Python.
/// An error is a POSIX form that has no such spelling.
pub fn in_ecma(pattern: &str) -> Result<String, &str> {
    let (mut spelled, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        if let Some(name) = posix_name(rest).filter(|_| in_class) {
            let (form, after) = rest.split_at(name.len() + 4);
            spelled += CLASSES.iter().find(|(own, _)| *own == name).ok_or(form)?.1;
            // After a class a dash is itself, and starts no range.
            spelled += if after.starts_with('-') { r"\" } else { "" };
            rest = after;
            continue;
        }
        let (piece, after) =
            rest.split_at(rest.chars().take(if first == '\\' { 2 } else { 1 }).map(char::len_utf8).sum());
        spelled += match (piece, in_class) {
            (r"\A", false) => "^",
            (r"\z" | r"\Z", false) => "$",
            _ => piece,
        };
        (in_class, rest) = (if in_class { piece != "]" } else { piece == "[" }, after);
    }
    Ok(spelled)
}

/// The name in the `[:name:]` or `[:^name:]` that `text` starts with.
fn posix_name(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("[:")?;
    let (name, after) = inner.split_at(inner.find(|c: char| !c.is_ascii_alphabetic() && c != '^')?);
    (!name.is_empty() && after.starts_with(":]")).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_and_anchors_are_spelled_only_where_they_are_those() {
        assert_eq!(in_ecma(r"\A[^[:digit:]-x]+\z").unwrap(), r"^[^0-9\-x]+$");
        for same in [r"[:alpha:]", r"\[[:a]\\A", r"[\[:alpha:]]"] {
            assert_eq!(in_ecma(same).unwrap(), same);
        }
        assert_eq!(in_ecma("[[:^alpha:]]"), Err("[:^alpha:]"));
    }
}
