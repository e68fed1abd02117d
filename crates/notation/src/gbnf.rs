//! Reads GBNF, llama.cpp's notation. It has no lexer: each string and each class is a terminal.
//!
//! As in XGrammar's dialect, a name may also have `_`, a line may start with `|`, and any punctuation may be escaped.

use std::collections::HashMap;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Dot, Hir};

use crate::rules::{Ending, Expr, Fault, Result, Rule, Rules, TerminalKind};
use crate::scanner::Scanner;

const COMMENTS: &[&str] = &["#"];

struct Reader<'a> {
    scanner: Scanner<'a>,
    /// Until a rule is defined, its line is that of its first use.
    rules: Rules,
    numbers: HashMap<&'a str, usize>,
    is_defined: Vec<bool>,
}

pub(crate) fn read(text: &str) -> Result<Rules> {
    let mut reader = Reader {
        scanner: Scanner::new(text),
        rules: Rules::default(),
        numbers: HashMap::new(),
        is_defined: Vec::new(),
    };
    reader.number("root");
    reader.scanner.skip(COMMENTS, true);
    while !reader.scanner.rest.is_empty() {
        reader.rule()?;
        reader.scanner.skip(COMMENTS, true);
    }
    match reader.is_defined.iter().position(|is_defined| !is_defined) {
        Some(0) => Err(Fault::invalid("there is no rule named root, which is where GBNF starts").at(1)),
        Some(number) => {
            let Rule { name, line, .. } = &reader.rules.rules[number];
            Err(Fault::invalid(format!("the rule {name} is not defined")).at(*line))
        }
        None => Ok(reader.rules),
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_".contains(character)
}

impl<'a> Reader<'a> {
    fn number(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.rules.rules.push(Rule {
                name: name.to_owned(),
                line: self.scanner.line,
                body: Expr::Choice(Vec::new()),
            });
            self.is_defined.push(false);
            self.is_defined.len() - 1
        })
    }

    /// A later definition replaces an earlier one, as in llama.cpp.
    fn rule(&mut self) -> Result<()> {
        let (line, name) = (self.scanner.line, self.scanner.take_while(is_in_name));
        if name.is_empty() {
            return Err(self.scanner.expected("the name of a rule"));
        }
        self.scanner.skip(COMMENTS, false);
        self.scanner.expect("::=")?;
        self.scanner.skip(COMMENTS, true);
        let (number, body) = (self.number(name), self.choice(0)?);
        (self.rules.rules[number], self.is_defined[number]) = (Rule { name: name.to_owned(), line, body }, true);
        if self.scanner.peek().is_none_or(|next| next == '\n') {
            return Ok(());
        }
        Err(self.scanner.expected("a string, a class, a rule or the end of the line"))
    }

    fn choice(&mut self, depth: usize) -> Result<Expr> {
        let mut choices = vec![self.sequence(depth)?];
        while self.scanner.eat_bar(COMMENTS) {
            self.scanner.skip(COMMENTS, true);
            choices.push(self.sequence(depth)?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Expr::Choice(choices) })
    }

    fn sequence(&mut self, depth: usize) -> Result<Expr> {
        let mut parts = Vec::new();
        while let Some(mut part) = self.atom(depth)? {
            let mut nesting = depth;
            self.scanner.skip(COMMENTS, depth > 0);
            while let Some((least, most)) = self.scanner.quantifier()? {
                (part, nesting) = (part.repeated(least, most), self.scanner.deeper(nesting + 3)?);
                self.scanner.skip(COMMENTS, depth > 0);
            }
            parts.push(part);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Sequence(parts) })
    }

    fn atom(&mut self, depth: usize) -> Result<Option<Expr>> {
        let (line, start) = (self.scanner.line, self.scanner.rest);
        let kind = match self.scanner.peek() {
            Some('(') => {
                self.scanner.next();
                self.scanner.skip(COMMENTS, true);
                let inner = self.choice(self.scanner.deeper(depth)?)?;
                let unclosed =
                    |fault: Fault| Fault { message: format!("{} (the `(` is on line {line})", fault.message), ..fault };
                self.scanner.expect(")").map_err(unclosed)?;
                return Ok(Some(inner));
            }
            Some(first) if is_in_name(first) => {
                let name = self.scanner.take_while(is_in_name);
                return Ok(Some(Expr::Rule(self.number(name))));
            }
            Some('"') => TerminalKind::Pattern(self.string()?, Ending::Anywhere),
            Some('[') => TerminalKind::Pattern(self.class()?, Ending::Anywhere),
            Some('.') if self.scanner.eat(".") => TerminalKind::Pattern(Hir::dot(Dot::AnyChar), Ending::Anywhere),
            Some('<') => TerminalKind::Control(self.scanner.control_token()?),
            Some('!') if self.scanner.eat("!") => {
                let name = self.scanner.control_token()?;
                if !self.scanner.rest.starts_with(['*', '+']) {
                    let message = format!(
                        "!{name} is one token of any length, which no door check could read; repeat it with * or +"
                    );
                    return Err(Fault::unsupported(message).at(line));
                }
                TerminalKind::Pattern(Hir::dot(Dot::AnyChar), Ending::Anywhere)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.rules.terminal(&start[..start.len() - self.scanner.rest.len()], line, kind)))
    }

    fn string(&mut self) -> Result<Hir> {
        let (line, mut text) = (self.scanner.line, String::new());
        self.scanner.next();
        while !self.scanner.eat("\"") {
            let code = self.code("string", line)?;
            text.push(self.scanner.character(code)?);
        }
        Ok(Hir::literal(text.into_bytes()))
    }

    fn class(&mut self) -> Result<Hir> {
        let (line, mut ranges) = (self.scanner.line, Vec::new());
        self.scanner.next();
        let is_negated = self.scanner.eat("^");
        if self.scanner.rest.starts_with(']') {
            return Err(self.scanner.expected("a character in the class"));
        }
        while !self.scanner.eat("]") {
            let first = self.code("class", line)?;
            let is_range = !self.scanner.rest.starts_with("-]") && self.scanner.eat("-");
            let last = if is_range { self.code("class", line)? } else { first };
            if last < first {
                return Err(Fault::invalid("a range in this class goes backwards").at(line));
            }
            for (low, high) in [(first, last.min(0xD7FF)), (first.max(0xE000), last.min(char::MAX.into()))] {
                let ends = char::from_u32(low).zip(char::from_u32(high)).filter(|_| low <= high);
                ranges.extend(ends.map(|(low, high)| ClassUnicodeRange::new(low, high)));
            }
        }
        let mut class = ClassUnicode::new(ranges);
        if is_negated {
            class.negate();
        }
        Ok(Hir::class(Class::Unicode(class)))
    }

    /// The next character of a string or a class that was opened on `line`.
    fn code(&mut self, inside: &str, line: usize) -> Result<u32> {
        match self.scanner.next().ok_or_else(|| Fault::invalid(format!("this {inside} is not closed")).at(line))? {
            '\\' => match (self.scanner.escape()?, self.scanner.peek()) {
                (Some(code), _) => Ok(code),
                (None, Some(sign)) if sign.is_ascii_punctuation() => Ok(self.scanner.next().unwrap_or(sign).into()),
                (None, _) => Err(self.scanner.expected("an escape such as \\n or \\x41 after the backslash")),
            },
            character => Ok(character.into()),
        }
    }
}
