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

/// The pattern with POSIX's classes written out, `\A`, `\z` and `\Z` as anchors, and a dot under `(?s)` as any character.
/// `\Z` is the very end, as in Python. An error is a POSIX form that has no such spelling.
pub fn in_ecma(pattern: &str) -> Result<String, &str> {
    let (mut spelled, mut rest, mut in_class, mut flags) = (String::new(), pattern, false, Flags::default());
    while let Some(first) = rest.chars().next() {
        if let Some(form) = posix_form(rest).filter(|_| in_class) {
            let name = form.strip_prefix("[:").and_then(|name| name.strip_suffix(":]"));
            spelled += CLASSES.iter().find(|(own, _)| Some(*own) == name).ok_or(form)?.1;
            rest = &rest[form.len()..];
            // After a class a dash is itself, and starts no range.
            spelled += if rest.starts_with('-') { r"\" } else { "" };
            continue;
        }
        let (piece, after) =
            rest.split_at(rest.chars().take(if first == '\\' { 2 } else { 1 }).map(char::len_utf8).sum());
        spelled += match (piece, in_class) {
            (r"\A", false) => "^",
            (r"\z" | r"\Z", false) => "$",
            (".", false) if flags.on().contains('s') => r"[\s\S]",
            _ => piece,
        };
        if !in_class {
            flags.pass(rest);
        }
        (in_class, rest) = (if in_class { piece != "]" } else { piece == "[" }, after);
    }
    Ok(spelled)
}

/// Follows inline flags, as in `(?i)` and `(?s-i:...)`, along a pattern.
#[derive(Default)]
pub struct Flags {
    on: String,
    /// Those that were on before each group that is open.
    outer: Vec<String>,
}

impl Flags {
    /// The letters of those that are on.
    pub fn on(&self) -> &str {
        &self.on
    }

    /// Takes in the piece that `rest` starts with, which is outside any class.
    pub fn pass(&mut self, rest: &str) {
        if rest.starts_with(')') {
            self.on = self.outer.pop().unwrap_or_default();
        } else if let Some(group) = rest.strip_prefix('(') {
            let head = group.strip_prefix('?').unwrap_or_default();
            let (letters, end) = head.split_at(head.find(|c: char| !"imsxuUR-".contains(c)).unwrap_or(0));
            let before = self.on.clone();
            if end.starts_with([':', ')']) {
                let (set, cleared) = letters.split_once('-').unwrap_or((letters, ""));
                self.on.retain(|flag| !set.contains(flag) && !cleared.contains(flag));
                self.on += set;
            }
            // A group of flags alone sets them for the rest of the group around it.
            self.outer.push(if end.starts_with(')') { self.on.clone() } else { before });
        }
    }
}

/// The `[:name:]`, word edge `[:<:]`, equivalence class `[=a=]` or collating symbol `[.a.]` that `text` starts with.
fn posix_form(text: &str) -> Option<&str> {
    let mark = text.strip_prefix('[')?.chars().next().filter(|mark| ":=.".contains(*mark))?;
    let (name, after) = text[2..].split_at(text[2..].find(|c: char| !c.is_alphabetic() && !"^<>".contains(c))?);
    (!name.is_empty() && after.starts_with(mark) && after[1..].starts_with(']')).then(|| &text[..name.len() + 4])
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
        for form in ["[:^alpha:]", "[:<:]", "[=a=]", "[.hyphen.]"] {
            assert_eq!(in_ecma(&format!("[{form}]")), Err(form));
        }
    }

    #[test]
    fn a_dot_is_any_character_as_far_as_its_flag_reaches() {
        let spelled = in_ecma(r".((?s).[.]\.(?-s:.)(a).).(?is:.).").unwrap();
        assert_eq!(spelled.replace(r"[\s\S]", "_"), r".((?s)_[.]\.(?-s:.)(a)_).(?is:_).");
    }
}
