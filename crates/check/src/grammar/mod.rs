//! The door check of a regular expression, a choice or a grammar: a plain Earley parser, with no code of the masks'.
//!
//! It accepts a text if there is any way to cut it into terminals, as Lark's `dynamic_complete` does. The masks also prefer the
//! longest match, so what they write is a part of that.

mod earley;
mod explain;
mod origins;
mod productions;
mod terminals;

use std::ops::Range;

use serde_json::Value;
use turnstile_input::Context;
use turnstile_notation::{Fault, Notation};

use crate::{SchemaError, Violation};
use productions::Productions;
use terminals::Terminal;

/// The keyword of the violation in a text that could not be checked.
pub const TOO_AMBIGUOUS: &str = "limit";

pub(crate) struct GrammarCheck {
    productions: Productions,
    terminals: Vec<Terminal>,
    ignored: Vec<usize>,
    /// That of its violations.
    keyword: &'static str,
}

impl GrammarCheck {
    pub(crate) fn new(notation: &Notation, context: &Context) -> Result<Self, SchemaError> {
        let build = || -> Result<Self, Fault> {
            let rules = notation.rules()?;
            let terminals = rules
                .terminals
                .iter()
                .map(|terminal| Terminal::new(terminal, context).map_err(|fault| fault.at(terminal.line)));
            let terminals = terminals.collect::<Result<Vec<_>, _>>()?;
            let keyword = match notation {
                Notation::Regex(_) => "regex",
                Notation::Choice(_) => "choice",
                _ => "grammar",
            };
            Ok(Self { productions: Productions::new(&rules, &terminals)?, terminals, ignored: rules.ignored, keyword })
        };
        build().map_err(|fault| SchemaError { pointer: String::new(), message: fault.to_string() })
    }

    pub(crate) fn check(&self, text: &str) -> Result<Value, Vec<Violation>> {
        self.parse(text).map(|()| text.into()).map_err(|failure| {
            let keyword = if failure.is_too_much_work { TOO_AMBIGUOUS } else { self.keyword };
            vec![Violation::new("", keyword, self.explain(text, &failure))]
        })
    }

    /// The whole text, or else that less the white space around it, or the one text that fits among its Markdown fences.
    pub(crate) fn extract(&self, text: &str) -> (Option<Range<usize>>, Result<Value, Vec<Violation>>) {
        let whole = self.check(text);
        let fenced = text
            .split("```")
            .skip(1)
            .step_by(2)
            .map(|block| block.split_once('\n').map_or(block, |(_, inside)| inside));
        let mut fitting =
            [text].into_iter().chain(fenced).map(str::trim).filter(|part| whole.is_err() && self.parse(part).is_ok());
        match fitting.next() {
            Some(part) if fitting.all(|other| other == part) => {
                let start = part.as_ptr().addr() - text.as_ptr().addr();
                (Some(start..start + part.len()), Ok(part.into()))
            }
            _ => (None, whole),
        }
    }
}

impl std::fmt::Debug for GrammarCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.keyword)
    }
}
