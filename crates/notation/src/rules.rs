//! The form that every notation is read into: rules over terminals.

use std::fmt;

use regex_syntax::hir::Hir;
use serde_json::Value;

/// A context-free grammar. It starts from its first rule.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// What [`Expr::Rule`] refers to.
    pub rules: Vec<Rule>,
    /// What [`Expr::Terminal`] refers to.
    pub terminals: Vec<Terminal>,
    /// The terminals that may stand before and after any other. Each takes the longest text that it can.
    pub ignored: Vec<usize>,
}

/// A rule.
#[derive(Clone, Debug)]
pub struct Rule {
    /// For messages.
    pub name: String,
    /// Where it is defined, or 0 in a notation without lines.
    pub line: usize,
    /// What it matches.
    pub body: Expr,
}

/// The body of a rule, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// One of [`Rules::terminals`].
    Terminal(usize),
    /// One of [`Rules::rules`].
    Rule(usize),
    /// Each of these in turn.
    Sequence(Vec<Expr>),
    /// One of these.
    Choice(Vec<Expr>),
    /// This, at least and at most so many times.
    Repeat(Box<Expr>, u32, Option<u32>),
}

/// A terminal.
#[derive(Clone, Debug)]
pub struct Terminal {
    /// For messages.
    pub name: String,
    /// Where it is defined, or 0 in a notation without lines.
    pub line: usize,
    /// What it matches.
    pub kind: TerminalKind,
}

/// What a terminal matches.
#[derive(Clone, Debug)]
pub enum TerminalKind {
    /// A pattern with no assertion in it.
    Pattern(Hir, Ending),
    /// A pattern with look-arounds or word edges, in the syntax of the `regex` crate. It is the only terminal of its rules.
    Asserting(String),
    /// One of these texts.
    Words(Vec<String>),
    /// Any text that has none of these in it.
    Without(Vec<String>),
    /// The control token that is written so.
    Control(String),
    /// A JSON value.
    Json(JsonTerminal),
}

/// Where a pattern's text may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Wherever the pattern matches all of it.
    Anywhere,
    /// Only where a backtracking engine would end its match. A lazy quantifier asks for this.
    Preferred,
    /// At its first match.
    First,
}

/// A JSON value in a grammar.
#[derive(Clone, Debug)]
pub struct JsonTerminal {
    /// The schema that it fits.
    pub schema: Value,
    /// Whether its keys come in any order, whatever the style says.
    pub has_any_order: bool,
    /// The most white space in a row, if the grammar limits that.
    pub most_whitespace: Option<usize>,
}

impl Rules {
    pub(crate) fn of_terminal(name: &str, kind: TerminalKind) -> Self {
        let mut rules = Self::default();
        let body = rules.terminal(name, 0, kind);
        rules.rules.push(Rule { name: name.to_owned(), line: 0, body });
        rules
    }

    pub(crate) fn terminal(&mut self, name: impl Into<String>, line: usize, kind: TerminalKind) -> Expr {
        self.terminals.push(Terminal { name: name.into(), line, kind });
        Expr::Terminal(self.terminals.len() - 1)
    }

    pub(crate) fn text(&mut self, text: &str, line: usize) -> Expr {
        self.terminal(format!("{text:?}"), line, TerminalKind::Pattern(Hir::literal(text.as_bytes()), Ending::Anywhere))
    }
}

impl Expr {
    pub(crate) fn optional(self) -> Self {
        self.repeated(0, Some(1))
    }

    pub(crate) fn repeated(self, least: u32, most: Option<u32>) -> Self {
        Self::Repeat(Box::new(self), least, most)
    }

    /// The expressions directly inside it.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Terminal(_) | Self::Rule(_) => &[],
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat(part, ..) => std::slice::from_ref(part),
        }
    }

    /// The same, for rules and terminals that have been put after so many others.
    pub(crate) fn shift(&mut self, rules: usize, terminals: usize) {
        match self {
            Self::Terminal(index) => *index += terminals,
            Self::Rule(index) => *index += rules,
            Self::Sequence(parts) | Self::Choice(parts) => {
                parts.iter_mut().for_each(|part| part.shift(rules, terminals))
            }
            Self::Repeat(part, ..) => part.shift(rules, terminals),
        }
    }
}

impl JsonTerminal {
    pub(crate) fn of(schema: Value) -> TerminalKind {
        TerminalKind::Json(Self { schema, has_any_order: false, most_whitespace: None })
    }
}

/// Why a notation is not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Its class.
    pub kind: FaultKind,
    /// Where it is, or 0.
    pub line: usize,
    /// What is wrong.
    pub message: String,
}

/// The class of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// It breaks the notation's rules.
    Invalid,
    /// It cannot be enforced.
    Unsupported,
    /// It is too large.
    Limit,
    /// No text fits.
    Empty,
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// A fault with no line yet.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, line: 0, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Unsupported, message)
    }

    /// Gives it a line, unless it has one.
    #[must_use]
    pub fn at(self, line: usize) -> Self {
        Self { line: if self.line == 0 { line } else { self.line }, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line > 0 {
            write!(f, "line {}: ", self.line)?;
        }
        f.write_str(&turnstile_input::internal::visible(&self.message))
    }
}
