//! What the model is told of a regular expression, a choice or a grammar.

use crate::Notation;

/// More than this would take much of a small model's context, and help it little.
pub(super) const MAX_SHOWN_BYTES: usize = 4000;

/// What a text has to be, as in "exactly one of these". A structural tag has none: its tools are in the caller's own prompt.
pub(crate) fn description(notation: &Notation) -> Option<String> {
    let without_comments = |text: &str| {
        let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim_end);
        Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with(['#', '/']))).join("\n")
    };
    match notation {
        Notation::Choice(texts) => Some(format!("exactly one of these:\n{}", texts.join("\n"))),
        Notation::Regex(source) => Some(format!("text that matches this regular expression:\n{source}")),
        Notation::Lark(text) | Notation::Gbnf(text) => {
            Some(format!("text that fits this grammar:\n{}", without_comments(text)))
        }
        _ => None,
    }
}

/// The same, unless it is too long.
pub(crate) fn shown(notation: &Notation) -> Option<String> {
    description(notation).filter(|text| text.len() <= MAX_SHOWN_BYTES)
}

/// `lead` is as in "Answer with", and the answer `is_due` unless a tool may be called first.
///
/// A small model that is told to answer with one of a list tends to copy the first, so choices are only named.
pub(super) fn instruction(notation: &Notation, lead: &str, is_due: bool) -> Option<String> {
    let shown = shown(notation)?;
    Some(match notation {
        Notation::Choice(texts) if !texts.iter().any(|text| text.contains([',', '\n'])) => {
            format!("The possible answers are: {}.", texts.join(", "))
        }
        Notation::Regex(source) if is_due => {
            format!("Reply with only the answer, in the format of the regular expression {source}")
        }
        _ => format!("{lead} {shown}"),
    })
}
