//! Says where a text stops fitting, and what could have come there.

use turnstile_input::internal::visible;

use super::GrammarCheck;
use super::earley::Failure;
use super::terminals::Kind;
use crate::wording::shortened;

const MAX_LISTED: usize = 12;
/// A terminal that gets no further than this into the next word is not what was meant.
const FALSE_START: usize = 2;

impl GrammarCheck {
    pub(super) fn explain(&self, text: &str, failure: &Failure) -> String {
        if failure.is_too_much_work {
            return "The grammar can read this text in too many ways for it to be checked; make it less ambiguous."
                .to_owned();
        }
        match (self.terminals.first().map(|terminal| &terminal.kind), self.keyword) {
            (Some(Kind::Words(words)), "choice" | "regex") => {
                let choices = listed(words.iter().map(|word| format!("{word:?}")).collect());
                return format!("The text must be exactly {choices}, but it is {}.", quoted(text, 80));
            }
            (Some(Kind::Asserting(_)), "regex") => {
                return format!("The text must match the regular expression, but it is {}.", quoted(text, 80));
            }
            _ => {}
        }
        let (mut place, mut expected) =
            (failure.place, Vec::from_iter(failure.expected.iter().map(|&one| self.terminals[one].name.clone())));
        let mut may_end = failure.may_end;
        if let Some((terminal, start, stop)) =
            failure.furthest.filter(|furthest| self.keyword == "regex" || furthest.2 > place + FALSE_START)
        {
            let terminal = &self.terminals[terminal];
            if let Kind::Json(door) = &terminal.kind
                && let Err(violations) = door.check(&text[start..stop])
            {
                return format!(
                    "The JSON at {} does not fit its schema. {}",
                    line_and_column(text, start),
                    violations[0]
                );
            }
            (place, may_end) = (text.floor_char_boundary(stop), may_end && stop == place);
            let wanted = terminal.read(&text[start..]).wanted;
            expected = Vec::from_iter((!wanted.is_empty()).then(|| match self.keyword {
                "regex" => characters(&wanted),
                _ => format!("the rest of {}", terminal.name),
            }));
        }
        expected.extend(may_end.then(|| "the end".to_owned()));
        let found = if place == text.len() { "ends".to_owned() } else { format!("has {}", quoted(&text[place..], 24)) };
        format!("At {} the text {found}, where {} is expected.", line_and_column(text, place), listed(expected))
    }
}

fn quoted(text: &str, most: usize) -> String {
    visible(&format!("{:?}", shortened(text, most)))
}

fn line_and_column(text: &str, place: usize) -> String {
    let before = &text[..place];
    format!(
        "line {}, column {}",
        before.matches('\n').count() + 1,
        before.chars().rev().take_while(|&last| last != '\n').count() + 1
    )
}

fn listed(mut names: Vec<String>) -> String {
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    let last = match names.len().checked_sub(MAX_LISTED) {
        Some(more @ 2..) => format!("one of {more} others"),
        _ => names.pop().unwrap_or_else(|| "nothing".to_owned()),
    };
    let first = Vec::from_iter(names.iter().take(MAX_LISTED).map(|name| shortened(name, 60).to_string())).join(", ");
    visible(&if first.is_empty() { last } else { format!("{first} or {last}") })
}

/// Ranges of first bytes, as a class.
fn characters(ranges: &[(u8, u8)]) -> String {
    let is_wanted = |byte: &u8| ranges.iter().any(|&(first, last)| (first..=last).contains(byte));
    let ascii = Vec::from_iter((0..128).filter(is_wanted));
    let runs = ascii.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{}-{}", first.escape_ascii(), last.escape_ascii()),
        short => short.escape_ascii().to_string(),
    });
    match (String::from_iter(runs), (128..=255).any(|byte| is_wanted(&byte))) {
        (class, false) => format!("one of [{class}]"),
        (class, true) if class.is_empty() => "another character beyond ASCII".to_owned(),
        (class, true) => format!("one of [{class}] or of some characters beyond ASCII"),
    }
}
