//! A place in a grammar's text, and the pieces that its notations have in common.

use crate::rules::{Fault, FaultKind, Result};

/// How deeply groups, quantifiers and terminals may nest. What reads the rules recurses as deeply.
pub(crate) const MAX_DEPTH: usize = 100;

pub(crate) struct Scanner<'a> {
    pub rest: &'a str,
    pub line: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub(crate) fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub(crate) fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        (self.rest, self.line) = (rest, self.line + taken.matches('\n').count());
        taken
    }

    pub(crate) fn next(&mut self) -> Option<char> {
        self.peek().inspect(|first| _ = self.take(first.len_utf8()))
    }

    pub(crate) fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && !self.take(text.len()).is_empty()
    }

    pub(crate) fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|character| !is_part(character)).unwrap_or(self.rest.len()))
    }

    pub(crate) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(crate) fn expected(&self, what: &str) -> Fault {
        let found = match self.rest.lines().next().unwrap_or_default() {
            "" if self.rest.is_empty() => "the end".to_owned(),
            "" => "the end of the line".to_owned(),
            line => format!("`{line:.20}`"),
        };
        Fault::invalid(format!("expected {what}, but found {found}")).at(self.line)
    }

    /// Skips spaces and comments, and with `over_lines` line breaks too.
    pub(crate) fn skip(&mut self, comments: &[&str], over_lines: bool) {
        loop {
            self.take_while(|character| character.is_whitespace() && (over_lines || character != '\n'));
            if !comments.iter().any(|opening| self.eat(opening)) {
                return;
            }
            self.take_while(|character| character != '\n');
        }
    }

    /// Takes a `|`, which may be the first thing on a later line.
    pub(crate) fn eat_bar(&mut self, comments: &[&str]) -> bool {
        let mut ahead = Self { ..*self };
        ahead.skip(comments, true);
        let has_bar = ahead.eat("|");
        if has_bar {
            *self = ahead;
        }
        has_bar
    }

    pub(crate) fn number(&mut self) -> Result<Option<u32>> {
        self.skip(&[], false);
        let digits = self.take_while(|character| character.is_ascii_digit());
        self.skip(&[], false);
        let too_large = |_| Fault::new(FaultKind::Limit, format!("the count {digits:.20} is too large")).at(self.line);
        (!digits.is_empty()).then(|| digits.parse().map_err(too_large)).transpose()
    }

    /// The counts of a `*`, `+`, `?` or `{least,most}`, if one comes next.
    pub(crate) fn quantifier(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        for (sign, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(counts));
            }
        }
        if !self.eat("{") {
            return Ok(None);
        }
        let least = self.number()?;
        let most = if self.eat(",") { self.number()? } else { Some(least.ok_or_else(|| self.expected("a count"))?) };
        self.expect("}")?;
        self.counts(least.unwrap_or(0), most).map(Some)
    }

    pub(crate) fn counts(&self, least: u32, most: Option<u32>) -> Result<(u32, Option<u32>)> {
        match most {
            Some(most) if most < least => {
                Err(Fault::invalid(format!("the count {least} to {most} goes backwards")).at(self.line))
            }
            _ => Ok((least, most)),
        }
    }

    /// The code point of an escape such as `n` or `x41`, whose backslash has been taken. `None` leaves any other where it is.
    pub(crate) fn escape(&mut self) -> Result<Option<u32>> {
        for (letter, character) in [("n", '\n'), ("r", '\r'), ("t", '\t'), ("f", '\x0C')] {
            if self.eat(letter) {
                return Ok(Some(character.into()));
            }
        }
        let Some((_, length)) = [("x", 2), ("u", 4), ("U", 8)].into_iter().find(|(letter, _)| self.eat(letter)) else {
            return Ok(None);
        };
        let digits = self.rest.get(..length).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        digits.ok_or_else(|| self.expected(&format!("{length} hexadecimal digits")))?;
        Ok(u32::from_str_radix(self.take(length), 16).ok())
    }

    pub(crate) fn character(&self, code: u32) -> Result<char> {
        char::from_u32(code).ok_or_else(|| Fault::invalid(format!("U+{code:04X} is not a character")).at(self.line))
    }

    /// The `<name>` of a control token.
    pub(crate) fn control_token(&mut self) -> Result<String> {
        let name = self.take_while(|character| character != '>' && !character.is_whitespace());
        self.expect(">")?;
        if name.starts_with("<[") {
            let message = format!(
                "{name:.40}> gives a token by its id, which no door check could read; write its text, as in <|im_end|>"
            );
            return Err(Fault::unsupported(message).at(self.line));
        }
        Ok(format!("{name}>"))
    }

    pub(crate) fn deeper(&self, depth: usize) -> Result<usize> {
        deeper(depth).map_err(|fault| fault.at(self.line))
    }
}

pub(crate) fn deeper(depth: usize) -> Result<usize> {
    let too_deep = || Fault::new(FaultKind::Limit, format!("this nests more than {MAX_DEPTH} levels deep"));
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or_else(too_deep)
}
