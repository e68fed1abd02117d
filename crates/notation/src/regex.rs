//! Reads regular expressions in Python's syntax, by respelling them for `regex-syntax`.
//!
//! `\w` and `\s` are Python's, as of its Unicode 14. A digit of another script matches neither `\d` nor `\D`, so that a text
//! that matches here also does where those are read as ASCII.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::rules::{Ending, Fault, Result, TerminalKind};
use crate::scanner::Scanner;

/// How Lark's own grammars write the inside of a string, and the same with no look-behind.
const STRING_INSIDE: (&str, &str) = (r".*?(?<!\\)(\\\\)*?", r"(?:[^\\\n]|\\.)*?");
const LOOK_AROUNDS: [&str; 4] = ["?=", "?!", "?<=", "?<!"];

/// A pattern that a whole text has to match.
pub(crate) fn whole(source: &str) -> Result<TerminalKind> {
    let (out, looks_around) = Respeller::run(source, "")?;
    let hir = parse(&without_look_arounds(&out))?;
    let hir = without_anchor(&without_anchor(&hir, false), true);
    let has_assertions = looks_around || !hir.properties().look_set().is_empty();
    Ok(if has_assertions { TerminalKind::Asserting(out) } else { TerminalKind::Pattern(hir, Ending::Anywhere) })
}

/// A part of a terminal.
pub(crate) fn piece(source: &str, flags: &str) -> Result<Hir> {
    let (out, looks_around) = Respeller::run(&source.replace(STRING_INSIDE.0, STRING_INSIDE.1), flags)?;
    let hir = parse(&without_look_arounds(&out))?;
    if looks_around || !hir.properties().look_set().is_empty() {
        let what = if looks_around { "a look-around" } else { r"an anchor such as ^, $ or \b" };
        return Err(Fault::unsupported(format!(
            "{what} in a terminal cannot be enforced, since it looks at the text around it"
        )));
    }
    Ok(hir)
}

pub(crate) fn is_lazy(hir: &Hir) -> bool {
    matches!(hir.kind(), HirKind::Repetition(repetition) if !repetition.greedy) || hir.kind().subs().iter().any(is_lazy)
}

fn parse(respelled: &str) -> Result<Hir> {
    ParserBuilder::new().build().parse(respelled).map_err(|error| {
        let cause = match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        };
        invalid(&cause)
    })
}

fn invalid(cause: &str) -> Fault {
    Fault::invalid(format!("this is not a regular expression: {cause}"))
}

/// For finding faults. In respelled text a parenthesis always opens a group.
fn without_look_arounds(respelled: &str) -> String {
    LOOK_AROUNDS.iter().fold(respelled.to_owned(), |text, opening| text.replace(&format!("({opening}"), "(?:"))
}

/// Leaves out a `^` that nothing can come before, or a `$` that nothing can come after.
fn without_anchor(hir: &Hir, at_end: bool) -> Hir {
    match hir.kind() {
        HirKind::Look(Look::Start | Look::StartLF) if !at_end => Hir::empty(),
        HirKind::Look(Look::End | Look::EndLF) if at_end => Hir::empty(),
        HirKind::Alternation(choices) => {
            Hir::alternation(choices.iter().map(|choice| without_anchor(choice, at_end)).collect())
        }
        HirKind::Concat(parts) => {
            let (mut parts, edge) = (parts.clone(), if at_end { parts.len() - 1 } else { 0 });
            parts[edge] = without_anchor(&parts[edge], at_end);
            Hir::concat(parts)
        }
        _ => hir.clone(),
    }
}

struct Respeller<'a> {
    scanner: Scanner<'a>,
    out: String,
    is_ascii: bool,
    /// `regex-syntax` would fold the case of all Unicode, in which `ſ` is an `s`.
    folds_ascii: bool,
    is_verbose: bool,
    looks_around: bool,
    /// For each open group, whether it is a look-ahead.
    groups: Vec<bool>,
}

/// What an escape, or a member of a class, stands for.
enum Atom {
    Character(u32),
    Class(String),
}

impl<'a> Respeller<'a> {
    /// The new spelling, and whether it has a look-around.
    fn run(source: &'a str, flags: &str) -> Result<(String, bool)> {
        let (mut scanner, mut flags) = (Scanner::new(source), flags.to_owned());
        while let Some((letters, _)) = scanner.rest.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
            && !letters.is_empty()
            && letters.chars().all(|letter| "aiLmsux".contains(letter))
        {
            flags += letters;
            scanner.take(letters.len() + 3);
        }
        let (is_ascii, is_verbose) = (flags.contains('a'), flags.contains('x'));
        let folds_ascii = is_ascii && flags.contains('i');
        let kept = if folds_ascii { "ms" } else { "ims" };
        let out = String::from_iter(kept.chars().filter(|&flag| flags.contains(flag)).map(|flag| format!("(?{flag})")));
        let mut this =
            Self { scanner, out, is_ascii, folds_ascii, is_verbose, looks_around: false, groups: Vec::new() };
        while !this.scanner.rest.is_empty() {
            // The lines of a pattern are not those of its grammar.
            this.piece().map_err(|fault| Fault { line: 0, ..fault })?;
        }
        Ok((this.out, this.looks_around))
    }

    fn piece(&mut self) -> Result<()> {
        if self.is_verbose {
            self.scanner.skip(&["#"], true);
        }
        if self.starts_a_quantifier() {
            let (least, most) = self.scanner.quantifier()?.unwrap_or_default();
            self.out += &format!("{{{least},{}}}", most.map_or(String::new(), |most| most.to_string()));
            self.out += if self.scanner.eat("?") { "?" } else { "" };
            return match self.scanner.peek() {
                Some('+') => Err(cannot("a possessive quantifier")),
                _ if self.starts_a_quantifier() => Err(invalid("a quantifier follows another")),
                _ => Ok(()),
            };
        }
        for (written, spelled) in
            [(r"\A", r"\A"), (r"\Z", r"\z"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")]
        {
            if self.scanner.eat(written) {
                self.out += spelled;
                return Ok(());
            }
        }
        match self.scanner.next() {
            Some('(') => self.group()?,
            Some('[') => self.class()?,
            Some('\\') => {
                let atom = self.escape(false)?;
                self.push(&atom);
            }
            Some(')') => {
                self.groups.pop();
                self.out.push(')');
            }
            // Python's also matches before a last line break.
            Some('$') if self.groups.last() == Some(&true) && self.scanner.rest.starts_with([')', '|']) => {
                self.out += r"(?:$|\x{A}\z)"
            }
            Some(plain) if self.folds_ascii && plain.is_ascii_alphabetic() => self.push(&Atom::Character(plain.into())),
            Some(plain) if plain.is_alphanumeric() || ".|^$".contains(plain) => self.out.push(plain),
            Some(other) => self.push(&Atom::Character(other.into())),
            None => {}
        }
        Ok(())
    }

    /// A `{` that starts no count stands for itself.
    fn starts_a_quantifier(&self) -> bool {
        let digits = |text: &'a str| text.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let is_count = |inside: &'a str| {
            let after = digits(inside);
            !inside.starts_with('}') && after.strip_prefix(',').map_or(after, digits).starts_with('}')
        };
        self.scanner.rest.starts_with(['*', '+', '?']) || self.scanner.rest.strip_prefix('{').is_some_and(is_count)
    }

    fn group(&mut self) -> Result<()> {
        for (opening, what) in [("?P=", "a back-reference"), ("?(", "a conditional group"), ("?>", "an atomic group")] {
            if self.scanner.eat(opening) {
                return Err(cannot(what));
            }
        }
        self.groups.push(self.scanner.rest.starts_with("?=") || self.scanner.rest.starts_with("?!"));
        if let Some(opening) = LOOK_AROUNDS.iter().find(|opening| self.scanner.eat(opening)) {
            self.out += &format!("({opening}");
            self.looks_around = true;
        } else if self.scanner.eat("?#") {
            self.scanner.take_while(|character| character != ')');
            self.scanner.expect(")")?;
            self.groups.pop();
        } else if self.scanner.eat("?P<") || self.scanner.eat("?<") {
            self.scanner.take_while(|character| character.is_alphanumeric() || character == '_');
            self.scanner.expect(">")?;
            self.out += "(?:";
        } else if self.scanner.eat("?") {
            let flags = self.scanner.take_while(|letter| letter.is_ascii_alphabetic() || letter == '-');
            if let Some(flag) = flags.chars().find(|&flag| !if self.is_ascii { "ms-" } else { "ims-" }.contains(flag)) {
                return Err(Fault::unsupported(format!(
                    "the flag {flag} is not supported here; a and x, and with a also i, have to come first in a pattern"
                )));
            }
            let end = if self.scanner.eat(")") { ")" } else { self.scanner.expect(":").map(|()| ":")? };
            self.out += &format!("(?{flags}{end}");
            self.groups.pop_if(|_| end == ")");
        } else {
            self.out += "(?:";
        }
        Ok(())
    }

    fn class(&mut self) -> Result<()> {
        let is_negated = self.scanner.eat("^");
        self.out += if is_negated { "[^" } else { "[" };
        loop {
            let first = self.member(is_negated)?;
            let is_range =
                matches!(first, Atom::Character(_)) && !self.scanner.rest.starts_with("-]") && self.scanner.eat("-");
            match (&first, is_range.then(|| self.member(is_negated)).transpose()?) {
                (&Atom::Character(first), Some(Atom::Character(last))) => self.push_range(first, last),
                (_, Some(class)) => [first, Atom::Character('-'.into()), class].iter().for_each(|atom| self.push(atom)),
                (_, None) => self.push(&first),
            }
            if self.scanner.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn member(&mut self, is_negated: bool) -> Result<Atom> {
        let posix = self.scanner.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        if let Some((name, _)) = posix.filter(|(name, _)| regex_syntax::ast::ClassAsciiKind::from_name(name).is_some())
        {
            return Ok(Atom::Class(self.scanner.take(name.len() + 4).to_owned()));
        }
        match self.scanner.next().ok_or_else(|| invalid("a class is not closed"))? {
            '\\' => self.escape(is_negated),
            character => Ok(Atom::Character(character.into())),
        }
    }

    /// Its backslash has been taken.
    fn escape(&mut self, is_negated: bool) -> Result<Atom> {
        if ["p{", "P{", "x{", "u{"].iter().any(|opening| self.scanner.rest.starts_with(opening)) {
            let written = self.scanner.take_while(|character| character != '}');
            self.scanner.expect("}")?;
            let code = u32::from_str_radix(&written[2..], 16).ok().filter(|_| written.starts_with(['x', 'u']));
            return Ok(code.map_or_else(|| Atom::Class(format!("\\{written}}}")), Atom::Character));
        } else if let Some(code) = self.scanner.escape()? {
            return Ok(Atom::Character(code));
        }
        let octal = self.scanner.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        if octal == 3 || self.scanner.rest.starts_with('0') {
            return Ok(Atom::Character(u32::from_str_radix(self.scanner.take(octal), 8).unwrap_or_default()));
        }
        let letter = self.scanner.next().ok_or_else(|| invalid("it ends in a backslash"))?;
        let members = match letter.to_ascii_lowercase() {
            'd' if self.is_ascii || letter.is_lowercase() != is_negated => "0-9",
            'd' => r"\p{Nd}",
            'w' if self.is_ascii => "0-9A-Za-z_",
            'w' => r"[\p{L}\p{N}_]&&\p{Age=14.0}",
            's' if self.is_ascii => r"\t-\r\x20",
            's' => r"\s\x1C-\x1F",
            _ => {
                return match letter {
                    'a' => Ok(Atom::Character(0x07)),
                    'b' => Ok(Atom::Character(0x08)),
                    'v' => Ok(Atom::Character(0x0B)),
                    '1'..='9' | 'k' => Err(cannot("a back-reference")),
                    _ if letter.is_ascii_alphabetic() => Err(invalid(&format!("\\{letter} is not an escape"))),
                    _ => Ok(Atom::Character(letter.into())),
                };
            }
        };
        Ok(Atom::Class(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" })))
    }

    fn push(&mut self, atom: &Atom) {
        match atom {
            &Atom::Character(code) if self.folds_ascii => self.push_range(code, code),
            Atom::Character(code) => self.out += &format!("\\x{{{code:X}}}"),
            Atom::Class(class) => self.out += class,
        }
    }

    /// It is a class of its own, which may stand inside another.
    fn push_range(&mut self, first: u32, last: u32) {
        let letters =
            (first..=last.min(127)).filter_map(char::from_u32).filter(|c| self.folds_ascii && c.is_ascii_alphabetic());
        let other_case = String::from_iter(letters.map(|letter| char::from(letter as u8 ^ 0x20)));
        self.out += &format!("[\\x{{{first:X}}}-\\x{{{last:X}}}{other_case}]");
    }
}

fn cannot(what: &str) -> Fault {
    Fault::unsupported(format!("{what} cannot be enforced while decoding; rewrite the pattern"))
}
