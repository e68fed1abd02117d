//! Keeps text from a document from steering a terminal.

/// Whether a terminal would act on it: a control character, or one that reorders the text around it.
pub fn is_steering(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with each such character as JSON would escape it.
pub fn visible(text: &str) -> String {
    escaped(text, is_steering)
}

/// The same for the characters that `must_go`, which have to be below U+10000.
pub fn escaped(text: &str, must_go: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if must_go(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}
