//! Parses the text of a Lark grammar into its definitions.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;
use turnstile_input::internal::read_schema;

use super::library;
use crate::rules::{Fault, Result};
use crate::scanner::Scanner;

const COMMENTS: &[&str] = &["//", "#"];

#[derive(Default)]
pub(super) struct File {
    pub definitions: HashMap<String, Definition>,
    /// Each with its line.
    pub ignored: Vec<(Node, usize)>,
}

pub(super) struct Definition {
    pub line: usize,
    /// Those of a template.
    pub parameters: Vec<String>,
    pub body: Node,
    /// Whether it is a rule that ends at its first match.
    pub is_lazy: bool,
}

#[derive(Clone)]
pub(super) enum Node {
    /// With its line.
    Leaf(Leaf, usize),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Repeat(Box<Node>, u32, Option<u32>),
}

#[derive(Clone)]
pub(super) enum Leaf {
    /// With the arguments of a template.
    Name(String, Vec<Node>),
    /// With whether its case is free.
    Text(String, bool),
    Range(char, char),
    /// With its flags.
    Regex(String, String),
    Control(String),
    Json(Value),
}

pub(super) fn is_terminal(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(|first: char| first.is_ascii_uppercase())
}

impl Node {
    pub(super) fn parts(&self) -> &[Self] {
        match self {
            Self::Leaf(Leaf::Name(_, parts), _) | Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat(part, ..) => std::slice::from_ref(part),
            Self::Leaf(..) => &[],
        }
    }

    /// With each of a template's parameters replaced by its argument.
    pub(super) fn replacing(&self, parameters: &[String], arguments: &[Self]) -> Self {
        let mut parts = Vec::from_iter(self.parts().iter().map(|part| part.replacing(parameters, arguments)));
        match self {
            Self::Leaf(Leaf::Name(name, _), line) => match parameters.iter().position(|parameter| parameter == name) {
                Some(index) => arguments[index].clone(),
                None => Self::Leaf(Leaf::Name(name.clone(), parts), *line),
            },
            Self::Leaf(..) => self.clone(),
            Self::Sequence(_) => Self::Sequence(parts),
            Self::Choice(_) => Self::Choice(parts),
            Self::Repeat(_, least, most) => Self::Repeat(Box::new(parts.remove(0)), *least, *most),
        }
    }
}

/// Two leaves that are shown alike are the same.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |between| Vec::from_iter(self.parts().iter().map(Self::to_string)).join(between);
        match self {
            Self::Leaf(Leaf::Name(name, arguments), _) if arguments.is_empty() => f.write_str(name),
            Self::Leaf(Leaf::Name(name, _), _) => write!(f, "{name}{{{}}}", joined(", ")),
            Self::Leaf(Leaf::Text(text, has_free_case), _) => {
                write!(f, "{text:?}{}", if *has_free_case { "i" } else { "" })
            }
            Self::Leaf(Leaf::Range(first, last), _) => write!(f, "{first:?}..{last:?}"),
            Self::Leaf(Leaf::Regex(source, flags), _) => write!(f, "/{source}/{flags}"),
            Self::Leaf(Leaf::Control(name), _) => f.write_str(name),
            Self::Leaf(Leaf::Json(schema), _) => write!(f, "%json {schema}"),
            Self::Sequence(_) => write!(f, "({})", joined(" ")),
            Self::Choice(_) => write!(f, "({})", joined(" | ")),
            Self::Repeat(part, least, None) => write!(f, "{part}{{{least},}}"),
            Self::Repeat(part, least, Some(most)) => write!(f, "{part}{{{least},{most}}}"),
        }
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    file: File,
}

pub(super) fn file(text: &str) -> Result<File> {
    let mut parser = Parser { scanner: Scanner::new(text), file: File::default() };
    loop {
        parser.skip(true);
        if parser.scanner.rest.is_empty() {
            return Ok(parser.file);
        }
        let line = parser.scanner.line;
        parser.item(line).map_err(|fault| fault.at(line))?;
        parser.skip(false);
        if parser.scanner.peek().is_some_and(|next| next != '\n') {
            return Err(parser.scanner.expected("a string, a pattern, a name or the end of the line"));
        }
    }
}

impl<'a> Parser<'a> {
    fn skip(&mut self, over_lines: bool) {
        self.scanner.skip(COMMENTS, over_lines);
        while self.scanner.rest.strip_prefix('\\').is_some_and(|rest| rest.trim_start_matches(' ').starts_with('\n')) {
            self.scanner.next();
            self.scanner.skip(COMMENTS, true);
        }
    }

    /// Takes `text` if it comes next on this line.
    fn eat(&mut self, text: &str) -> bool {
        self.skip(false);
        self.scanner.eat(text)
    }

    fn name(&mut self) -> Result<&'a str> {
        self.skip(false);
        let rest = self.scanner.rest;
        let is_part = |&(at, character): &(usize, char)| match character {
            '0'..='9' => at > 0,
            '-' => at > 0 && !rest[at..].starts_with("->"),
            _ => character.is_ascii_alphabetic() || character == '_',
        };
        match rest.char_indices().take_while(is_part).count() {
            0 => Err(self.scanner.expected("a name")),
            length => Ok(self.scanner.take(length)),
        }
    }

    /// Items between commas, up to `closing`.
    fn list<T>(&mut self, closing: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            self.skip(true);
            items.push(item(self)?);
        }
        self.scanner.expect(closing).map(|()| items)
    }

    fn item(&mut self, line: usize) -> Result<()> {
        if !self.scanner.eat("%") {
            let (name, definition) = self.definition(line)?;
            return self.define(name, definition);
        }
        match self.name()? {
            "ignore" => self.choice(0).map(|node| self.file.ignored.push((node, line))),
            "import" => self.import(line),
            directive @ ("override" | "extend") => {
                let (name, mut definition) = self.definition(line)?;
                let earlier = self.file.definitions.remove(name);
                let earlier = earlier.ok_or_else(|| Fault::invalid(format!("there is no {name} to {directive}")))?;
                if directive == "extend" {
                    let mut choices = match earlier.body {
                        Node::Choice(choices) => choices,
                        other => vec![other],
                    };
                    choices.push(definition.body);
                    definition.body = Node::Choice(choices);
                }
                self.define(name, definition)
            }
            "llguidance" => match self.json()?.as_object().and_then(|options| options.keys().next().cloned()) {
                Some(option) => Err(Fault::unsupported(format!("llguidance's option {option:.40} is not supported"))),
                None => Ok(()),
            },
            "declare" => Err(Fault::unsupported(
                "%declare leaves a terminal to a program, as for Python's indentation, so it cannot be enforced",
            )),
            other => Err(Fault::invalid(format!("%{other:.40} is not a directive"))),
        }
    }

    fn define(&mut self, name: &str, definition: Definition) -> Result<()> {
        match self.file.definitions.insert(name.to_owned(), definition) {
            Some(earlier) => Err(Fault::invalid(format!("{name} is already defined on line {}", earlier.line))),
            None => Ok(()),
        }
    }

    fn import(&mut self, line: usize) -> Result<()> {
        self.skip(false);
        let path = self.scanner.take_while(|character| character.is_ascii_alphanumeric() || "._".contains(character));
        let (module, names) = if self.eat("(") {
            (path, self.list(")", |this| this.name().map(|name| (name, name)))?)
        } else {
            let (module, name) =
                path.rsplit_once('.').ok_or_else(|| self.scanner.expected("a module and a name, as in common.WS"))?;
            (module, vec![(name, if self.eat("->") { self.name()? } else { name })])
        };
        for (name, alias) in names {
            let body = library::terminal(module, name, line).ok_or_else(|| match module {
                "common" | "unicode" => Fault::invalid(format!("{module} has no terminal {name}")),
                _ => Fault::unsupported(format!(
                    "only common and unicode can be imported; copy {name} into this grammar"
                )),
            })?;
            // Lark lets a terminal be imported twice.
            if self.file.definitions.get(alias).is_none_or(|earlier| earlier.body.to_string() != body.to_string()) {
                self.define(alias, Definition { line, parameters: Vec::new(), body, is_lazy: false })?;
            }
        }
        Ok(())
    }

    fn definition(&mut self, line: usize) -> Result<(&'a str, Definition)> {
        self.skip(false);
        self.scanner.take_while(|mark| "?!".contains(mark));
        let name = self.name()?;
        let parameters =
            if self.eat("{") { self.list("}", |this| this.name().map(str::to_owned))? } else { Vec::new() };
        if self.eat(".") && self.scanner.take_while(|digit| digit.is_ascii_digit() || "+-".contains(digit)).is_empty() {
            return Err(self.scanner.expected("a priority"));
        }
        let attributes = if self.eat("[") { self.list("]", Self::attribute)? } else { Vec::new() };
        self.skip(false);
        if self.scanner.rest.starts_with("::=") {
            return Err(Fault::invalid("`::=` is GBNF, and this grammar is read as Lark"));
        }
        self.scanner.expect(":")?;
        let (mut body, mut is_lazy) = (self.choice(0)?, false);
        for suffix in attributes.into_iter().flatten() {
            (body, is_lazy) = (Node::Sequence(vec![body, suffix]), true);
        }
        Ok((name, Definition { line, parameters, body, is_lazy }))
    }

    /// For one that makes its rule lazy, what is added to the rule's end.
    fn attribute(&mut self) -> Result<Option<Node>> {
        let name = self.name()?;
        if !["lazy", "suffix", "capture"].contains(&name) {
            return Err(Fault::unsupported(format!(
                "the attribute {name:.40} is not supported; lazy, suffix and capture are"
            )));
        }
        let value = if self.eat("=") { self.atom(1)? } else { None };
        Ok((name != "capture").then(|| value.unwrap_or(Node::Sequence(Vec::new()))))
    }

    fn choice(&mut self, depth: usize) -> Result<Node> {
        let mut choices = vec![self.sequence(depth)?];
        while self.scanner.eat_bar(COMMENTS) {
            choices.push(self.sequence(depth)?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Node::Choice(choices) })
    }

    fn sequence(&mut self, depth: usize) -> Result<Node> {
        let mut parts = Vec::new();
        while let Some(part) = self.atom(depth)? {
            let counts = if self.eat("~") { Some(self.tilde_counts()?) } else { self.scanner.quantifier()? };
            parts.push(match counts {
                Some((least, most)) => Node::Repeat(Box::new(part), least, most),
                None => part,
            });
        }
        if self.eat("->") {
            self.name()?;
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Node::Sequence(parts) })
    }

    fn tilde_counts(&mut self) -> Result<(u32, Option<u32>)> {
        let count = |this: &mut Self| this.scanner.number()?.ok_or_else(|| this.scanner.expected("a count"));
        let least = count(self)?;
        let most = if self.eat("..") { count(self)? } else { least };
        self.scanner.counts(least, Some(most))
    }

    fn atom(&mut self, depth: usize) -> Result<Option<Node>> {
        self.skip(depth > 0);
        let line = self.scanner.line;
        let leaf = match self.scanner.peek() {
            Some(opening @ ('(' | '[')) => {
                self.scanner.next();
                let inner = self.choice(self.scanner.deeper(depth)?)?;
                if !self.eat(if opening == '(' { ")" } else { "]" }) {
                    return Err(Fault::invalid(format!("a `{opening}` is not closed")).at(line));
                }
                return Ok(Some(if opening == '(' { inner } else { Node::Repeat(Box::new(inner), 0, Some(1)) }));
            }
            Some('"') => self.string_or_range()?,
            Some('/') => self.regex()?,
            Some('<') => Leaf::Control(self.scanner.control_token()?),
            Some('%') if self.scanner.eat("%json") => Leaf::Json(self.json().map_err(|fault| fault.at(line))?),
            Some('&' | '~' | '@' | '%') if depth == 0 => {
                let what = self.scanner.take_while(|character| !character.is_whitespace());
                return Err(Fault::unsupported(format!("llguidance's {what:.20} is not supported")).at(line));
            }
            Some(first) if first.is_ascii_alphabetic() || first == '_' => {
                let name = self.name()?.to_owned();
                let is_count =
                    |rest: &str| rest.trim_start().starts_with(|first: char| first.is_ascii_digit() || first == ',');
                let has_arguments = !self.scanner.rest.get(1..).is_some_and(is_count) && self.scanner.eat("{");
                let depth = self.scanner.deeper(depth)?;
                let argument = |this: &mut Self| this.atom(depth)?.ok_or_else(|| this.scanner.expected("an argument"));
                Leaf::Name(name, if has_arguments { self.list("}", argument)? } else { Vec::new() })
            }
            _ => return Ok(None),
        };
        Ok(Some(Node::Leaf(leaf, line)))
    }

    fn string_or_range(&mut self) -> Result<Leaf> {
        let first = self.string()?;
        let has_free_case = self.scanner.eat("i");
        if !self.eat("..") {
            return Ok(Leaf::Text(first, has_free_case));
        }
        self.skip(false);
        match (first.parse::<char>(), self.string()?.parse::<char>()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Leaf::Range(first, last)),
            _ => Err(Fault::invalid("a range goes from one character to a later one").at(self.scanner.line)),
        }
    }

    /// A backslash that starts no escape is itself.
    fn string(&mut self) -> Result<String> {
        let (line, mut text) = (self.scanner.line, String::new());
        self.scanner.expect("\"")?;
        loop {
            text.push(match self.scanner.next() {
                None | Some('\n') => return Err(Fault::invalid("this string is not closed").at(line)),
                Some('"') => return Ok(text),
                Some('\\') if self.scanner.eat("\"") => '"',
                Some('\\') if self.scanner.eat("\\") => '\\',
                Some('\\') => match self.scanner.escape()? {
                    Some(code) => self.scanner.character(code)?,
                    None => '\\',
                },
                Some(character) => character,
            });
        }
    }

    fn regex(&mut self) -> Result<Leaf> {
        let unclosed = Fault::invalid("this pattern is not closed").at(self.scanner.line);
        self.scanner.next();
        let mut is_escaped = false;
        let end = self.scanner.rest.bytes().position(|byte| {
            let is_end = byte == b'/' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        });
        let source = self.scanner.take(end.ok_or_else(|| unclosed.clone())?);
        self.scanner.next();
        let flags = self.scanner.take_while(|flag| "imslux".contains(flag));
        if source.contains('\n') && !flags.contains('x') {
            return Err(unclosed);
        }
        Ok(Leaf::Regex(source.to_owned(), flags.to_owned()))
    }

    fn json(&mut self) -> Result<Value> {
        let mut values = serde_json::Deserializer::from_str(self.scanner.rest).into_iter::<&RawValue>();
        let not_json = |cause: String| Fault::invalid(format!("what follows is not JSON that can be read: {cause}"));
        values.next().ok_or_else(|| self.scanner.expected("JSON"))?.map_err(|error| not_json(error.to_string()))?;
        let text = self.scanner.take(values.byte_offset());
        read_schema(text).map_err(|_| {
            not_json("it repeats a key, or has an integer beyond 64 bits in an enum or a const".to_owned())
        })
    }
}
