//! Parses ECMA-262 patterns.
//!
//! `regex-syntax` has no look-around, so a look-ahead is carried through it as a group with a reserved name.

use regex_syntax::ast::{self, ErrorKind};
use regex_syntax::hir::{self, Capture, Hir, Look};
use turnstile_input::internal::in_ecma;

use crate::refusal::{Fault, Result};

const AHEAD: &str = "turnstile_ahead_";
const NOT_AHEAD: &str = "turnstile_not_ahead_";

/// Each look-ahead costs one more parse.
const MAX_LOOK_AHEADS: usize = 64;

fn invalid(cause: &str) -> Fault {
    Fault::invalid(format!("this is not an ECMA-262 regular expression{cause}"))
}

fn cannot(what: &str) -> Fault {
    Fault::unsupported(format!("{what} cannot be enforced while decoding; rewrite the pattern, or check it afterwards"))
}

pub(super) fn parse(source: &str) -> Result<Hir> {
    let source = in_ecma(source).map_err(|form| invalid(&format!(": the POSIX class {form} is not supported")))?;
    let source = strict(&source);
    let source = without_last_look_behind(&source).unwrap_or(source);
    match jsonschema_regex::to_rust_regex(&source) {
        Ok(text) => parse_translated(text.into_owned()),
        Err(()) if jsonschema_regex::is_valid_ecma_regex(&source) => {
            Err(cannot("an escaped surrogate, or a group more than 250 deep,"))
        }
        Err(()) => Err(invalid("")),
    }
}

/// `text` is in the syntax of the `regex` crate, but for its look-arounds.
pub(super) fn parse_translated(mut text: String) -> Result<Hir> {
    for number in 0..=MAX_LOOK_AHEADS {
        let error = match ast::parse::Parser::new().parse(&text) {
            Ok(ast) => {
                let hir = hir::translate::Translator::new().translate(&text, &ast);
                return hir.map_err(|error| invalid(&format!(": {}", error.kind())));
            }
            Err(error) => error,
        };
        let span = error.span().start.offset..error.span().end.offset;
        let name = match (error.kind(), &text[span.clone()]) {
            (ErrorKind::UnsupportedLookAround, "(?=") => AHEAD,
            (ErrorKind::UnsupportedLookAround, "(?!") => NOT_AHEAD,
            (ErrorKind::UnsupportedLookAround, _) => {
                return Err(cannot("a look-behind, other than one just before the last $ of a JSON Schema's pattern,"));
            }
            // The translation writes a back-reference as a conditional group, which reads as an unknown flag.
            (ErrorKind::UnsupportedBackreference, _) | (ErrorKind::FlagUnrecognized, "(") => {
                return Err(cannot("a back-reference"));
            }
            (kind, _) => return Err(invalid(&format!(": {kind}"))),
        };
        text.replace_range(span, &format!("(?P<{name}{number}>"));
    }
    Err(Fault::limit(format!("the pattern has more than {MAX_LOOK_AHEADS} look-aheads")))
}

/// `P(?<!B)$` says that the text does not end in `B`, which a look-ahead at its start can say too. `P` must have no
/// alternatives at its top level, and `B` no group.
fn without_last_look_behind(source: &str) -> Option<String> {
    let inner = source.strip_suffix(")$")?;
    let (head, group) = inner.rsplit_once("(?<")?;
    let (sign, body) =
        group.split_at_checked(1).filter(|(sign, body)| "=!".contains(sign) && !body.contains(['(', ')']))?;
    // Both have to stand alone, or else the parentheses are escaped, or in a class.
    let read = |part: &str| {
        let part = jsonschema_regex::to_rust_regex(part).ok()?.replace("(?=", "(?:").replace("(?!", "(?:");
        ast::parse::Parser::new().parse(&part).ok()
    };
    let is_sequence = !matches!(read(head)?, ast::Ast::Alternation(_)) && read(body).is_some();
    let anywhere = if head.starts_with('^') { "" } else { r"^[\s\S]*" };
    is_sequence.then(|| format!(r"^(?{sign}[\s\S]*(?:{body})$){anywhere}{head}$"))
}

/// Rewrites what browsers accept and the parser does not: `[\w-.]`, a `{` that starts no count, `[]` and `[^]`.
fn strict(source: &str) -> String {
    let is_shorthand =
        |text: &str| text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 's', 'S', 'w', 'W']));
    let (mut out, mut class_start, mut escape_at) = (String::new(), None, None);
    for (at, character) in source.char_indices() {
        let (after, escape_ends_here) =
            (&source[at + character.len_utf8()..], |back| escape_at.is_some_and(|start| start + back == at));
        match (character, class_start) {
            _ if escape_ends_here(1) => {}
            ('\\', _) => escape_at = Some(at),
            ('[', None) => class_start = Some(at),
            (']', Some(start)) => {
                class_start = None;
                match &source[start..at] {
                    "[" => out += r"^\s\S",
                    "[^" => out.replace_range(out.len() - 1.., r"\s\S"),
                    _ => {}
                }
            }
            ('-', Some(_)) if is_shorthand(after) || (escape_ends_here(2) && is_shorthand(&source[at - 2..])) => {
                out.push('\\')
            }
            ('{', None) if !(escape_ends_here(2) && source[..at].ends_with(['p', 'P', 'u'])) => {
                let count = after.trim_start_matches(|digit: char| digit.is_ascii_digit());
                let end =
                    count.strip_prefix(',').unwrap_or(count).trim_start_matches(|digit: char| digit.is_ascii_digit());
                if count.len() == after.len() || !end.starts_with('}') {
                    out.push('\\');
                }
            }
            _ => {}
        }
        out.push(character);
    }
    out
}

/// For a look-ahead, whether its body must match.
pub(super) fn look_ahead(group: &Capture) -> Option<bool> {
    let name = group.name.as_deref()?;
    [(AHEAD, true), (NOT_AHEAD, false)].into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|kind| kind.1)
}

/// The pattern that matches exactly `strings`.
pub(super) fn listed(strings: &[&str]) -> Hir {
    let choices = Hir::alternation(strings.iter().map(|text| Hir::literal(text.as_bytes())).collect());
    Hir::concat(vec![Hir::look(Look::Start), choices, Hir::look(Look::End)])
}
