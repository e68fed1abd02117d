//! Reads Lark, with llguidance's additions to it.
//!
//! Priorities, aliases and the marks `?` and `!` choose among parse trees or shape them, and so leave the language as it is.

mod library;
mod parse;

use std::collections::HashMap;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, Repetition};

use crate::regex;
use crate::rules::{Ending, Expr, Fault, FaultKind, JsonTerminal, Result, Rule, Rules, TerminalKind};
use crate::scanner::deeper;
use parse::{Definition, File, Leaf, Node, is_terminal};

/// The pieces that all terminals may have together, once those that they name are written out.
const MAX_PIECES: usize = 1 << 20;
/// A template that calls itself with ever larger arguments passes this.
const MAX_NAME_BYTES: usize = 1000;

struct Lowering<'a> {
    definitions: &'a HashMap<String, Definition>,
    rules: Rules,
    /// The rules and terminals so far, by name.
    known: HashMap<String, Expr>,
    /// The rules whose bodies are still to be lowered.
    pending: Vec<(usize, Node)>,
    pieces: usize,
}

pub(crate) fn read(text: &str) -> Result<Rules> {
    let File { definitions, ignored } = parse::file(text)?;
    if !definitions.contains_key("start") {
        return Err(Fault::invalid("there is no rule named start, which is where Lark starts").at(1));
    }
    let bodies = definitions.values().map(|definition| (&definition.body, &definition.parameters[..]));
    let faults = bodies.chain(ignored.iter().map(|(node, _)| (node, &[][..])));
    let faults = faults.filter_map(|(body, parameters)| undefined(body, parameters, &definitions));
    if let Some(fault) = faults.min_by_key(|fault| fault.line) {
        return Err(fault);
    }

    let mut this = Lowering {
        definitions: &definitions,
        rules: Rules::default(),
        known: HashMap::new(),
        pending: Vec::new(),
        pieces: 0,
    };
    let start = Node::Leaf(Leaf::Name("start".to_owned(), Vec::new()), 1);
    this.rules.rules.push(Rule {
        name: "start".to_owned(),
        line: definitions["start"].line,
        body: Expr::Choice(Vec::new()),
    });
    this.pending.push((0, start));
    while let Some((number, body)) = this.pending.pop() {
        this.rules.rules[number].body = this.expr(&body)?;
    }
    for (node, line) in &ignored {
        let kind = this.pattern(node, false).map_err(|fault| fault.at(*line))?;
        this.rules.ignored.push(this.rules.terminals.len());
        this.rules.terminal(node.to_string(), *line, kind);
    }
    Ok(this.rules)
}

fn undefined(node: &Node, parameters: &[String], definitions: &HashMap<String, Definition>) -> Option<Fault> {
    match node {
        Node::Leaf(Leaf::Name(name, _), line) if !definitions.contains_key(name) && !parameters.contains(name) => {
            let hint = if library::has(name) { format!("; add `%import common.{name}`") } else { String::new() };
            let kind = if is_terminal(name) { "terminal" } else { "rule" };
            Some(Fault::invalid(format!("the {kind} {name} is not defined{hint}")).at(*line))
        }
        _ => node.parts().iter().find_map(|part| undefined(part, parameters, definitions)),
    }
}

impl Lowering<'_> {
    fn expr(&mut self, node: &Node) -> Result<Expr> {
        let mut all = |parts: &[Node]| parts.iter().map(|part| self.expr(part)).collect::<Result<Vec<_>>>();
        match node {
            Node::Sequence(parts) => Ok(Expr::Sequence(all(parts)?)),
            Node::Choice(parts) => Ok(Expr::Choice(all(parts)?)),
            Node::Repeat(part, least, most) => Ok(self.expr(part)?.repeated(*least, *most)),
            Node::Leaf(leaf, line) => {
                let name = node.to_string();
                if let Some(known) = self.known.get(&name) {
                    return Ok(known.clone());
                }
                let expr = self.leaf(node, leaf, &name, *line).map_err(|fault| fault.at(*line))?;
                self.known.insert(name, expr.clone());
                Ok(expr)
            }
        }
    }

    fn leaf(&mut self, node: &Node, leaf: &Leaf, shown: &str, line: usize) -> Result<Expr> {
        self.count_a_piece()?;
        let (name, arguments) = match leaf {
            Leaf::Name(name, arguments) => (name, arguments),
            Leaf::Control(name) => return Ok(self.rules.terminal(name, line, TerminalKind::Control(name.clone()))),
            Leaf::Json(schema) => {
                return Ok(self.rules.terminal("JSON that fits its schema", line, JsonTerminal::of(schema.clone())));
            }
            _ => {
                let kind = self.pattern(node, false)?;
                return Ok(self.rules.terminal(shown, line, kind));
            }
        };
        let Definition { line, parameters, body, is_lazy } = &self.definitions[name];
        if arguments.len() != parameters.len() {
            return Err(Fault::invalid(format!(
                "{name} takes {} arguments, and is given {}",
                parameters.len(),
                arguments.len()
            )));
        } else if shown.len() > MAX_NAME_BYTES {
            return Err(Fault::new(FaultKind::Limit, format!("the arguments of {name:.40} grow without end")));
        }
        let body = body.replacing(parameters, arguments);
        if is_terminal(name) || *is_lazy {
            let kind = self.pattern(&body, *is_lazy).map_err(|fault| fault.at(*line))?;
            return Ok(self.rules.terminal(shown, *line, kind));
        }
        self.pending.push((self.rules.rules.len(), body));
        self.rules.rules.push(Rule { name: shown.to_owned(), line: *line, body: Expr::Choice(Vec::new()) });
        Ok(Expr::Rule(self.rules.rules.len() - 1))
    }

    fn pattern(&mut self, node: &Node, ends_first: bool) -> Result<TerminalKind> {
        let hir = self.hir(node, &mut Vec::new(), 0)?;
        let ending = if regex::is_lazy(&hir) { Ending::Preferred } else { Ending::Anywhere };
        Ok(TerminalKind::Pattern(hir, if ends_first { Ending::First } else { ending }))
    }

    /// `within` are the terminals that are being written out.
    fn hir(&mut self, node: &Node, within: &mut Vec<String>, depth: usize) -> Result<Hir> {
        self.count_a_piece()?;
        let depth = deeper(depth)?;
        let mut all =
            |parts: &[Node]| parts.iter().map(|part| self.hir(part, within, depth)).collect::<Result<Vec<_>>>();
        match node {
            Node::Sequence(parts) => Ok(Hir::concat(all(parts)?)),
            Node::Choice(parts) => {
                // Lark tries the longest first.
                let mut choices = all(parts)?;
                let lengths =
                    |hir: &Hir| (hir.properties().maximum_len().unwrap_or(usize::MAX), hir.properties().minimum_len());
                choices.sort_by_key(|hir| std::cmp::Reverse(lengths(hir)));
                Ok(Hir::alternation(choices))
            }
            Node::Repeat(part, min, max) => {
                let sub = Box::new(self.hir(part, within, depth)?);
                Ok(Hir::repetition(Repetition { min: *min, max: *max, greedy: true, sub }))
            }
            Node::Leaf(Leaf::Text(text, false), _) => Ok(Hir::literal(text.as_bytes())),
            Node::Leaf(Leaf::Text(text, true), _) => Ok(Hir::concat(text.chars().map(in_either_case).collect())),
            Node::Leaf(Leaf::Range(first, last), _) => Ok(class_of([ClassUnicodeRange::new(*first, *last)])),
            Node::Leaf(Leaf::Regex(source, flags), line) => {
                self.pieces += source.len();
                regex::piece(source, flags).map_err(|fault| fault.at(*line))
            }
            Node::Leaf(Leaf::Name(name, _), line) if within.contains(name) => {
                Err(Fault::invalid(format!("the terminal {name} refers to itself, which only a rule may")).at(*line))
            }
            Node::Leaf(Leaf::Name(name, _), _) if is_terminal(name) => {
                within.push(name.clone());
                let hir = self.hir(&self.definitions[name].body, within, depth);
                within.pop();
                hir
            }
            Node::Leaf(_, line) => Err(Fault::invalid(format!(
                "{:.40} cannot be a part of a terminal; use it in a rule",
                node.to_string()
            ))
            .at(*line)),
        }
    }

    fn count_a_piece(&mut self) -> Result<()> {
        self.pieces += 1;
        let message = || format!("written out, the terminals and templates have more than {MAX_PIECES} pieces");
        if self.pieces > MAX_PIECES { Err(Fault::new(FaultKind::Limit, message())) } else { Ok(()) }
    }
}

fn class_of(ranges: impl IntoIterator<Item = ClassUnicodeRange>) -> Hir {
    Hir::class(Class::Unicode(ClassUnicode::new(ranges)))
}

/// An ASCII letter has only its two cases: no program takes `ſELECT` for `SELECT`.
fn in_either_case(character: char) -> Hir {
    let mut class = ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
    class.case_fold_simple();
    class_of(class.iter().copied().filter(|range| range.start().is_ascii() == character.is_ascii()))
}
