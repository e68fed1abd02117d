//! Respells the few parts of a pattern that the validator would read differently from ECMA-262.

const WORD: &str = "[A-Za-z0-9_]";

/// The same pattern, with ASCII word boundaries, `\<` and `\>` as plain characters, and stray `]` and `}` escaped.
pub(crate) fn respell(pattern: &str) -> String {
    let (mut respelled, mut in_class, mut in_braces) = (String::new(), false, false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next() {
                Some('b') if !in_class => respelled += &format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))"),
                Some('B') if !in_class => respelled += &format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))"),
                Some(angle @ ('<' | '>')) => respelled += &format!("\\x{:X}", u32::from(angle)),
                other => respelled.extend(['\\'].into_iter().chain(other)),
            },
            ']' if !in_class => respelled += "\\]",
            '}' if !in_class && !in_braces => respelled += "\\}",
            _ => {
                respelled.push(character);
                in_class = if in_class { character != ']' } else { character == '[' };
                in_braces = !in_class && if in_braces { character != '}' } else { character == '{' };
            }
        }
    }
    respelled
}
