//! Each rule as an automaton over terminals and rules. A position is a place in a rule: the dot of an Earley item.
//!
//! No edge reads the empty text: where a symbol can be empty, the position before it also has the edges of the one after.
//! No edge leads to a position from which its rule cannot be finished.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use turnstile_notation::{Expr, Rules};

use super::determinize::{Construction, Node};
use super::{NEVER, Result, Terminal, TerminalId, Work, limit, plus};

pub(crate) type PositionId = u32;
pub(crate) type RuleId = u32;

const MAX_NODES: usize = 500_000;

#[derive(Default)]
pub(crate) struct Position {
    pub rule: RuleId,
    /// Both are sorted.
    pub terminals: Vec<(TerminalId, PositionId)>,
    pub calls: Vec<(RuleId, PositionId)>,
    /// Whether its rule may end here.
    pub is_final: bool,
    /// The fewest characters that finish its rule.
    pub rest: u32,
}

impl Position {
    /// Whether an item at it has anything more to read, or is the one that accepts.
    pub(crate) fn is_kept(&self) -> bool {
        !self.is_final || !self.terminals.is_empty() || !self.calls.is_empty()
    }
}

pub(crate) struct Positions {
    pub all: Vec<Position>,
    /// By rule.
    pub starts: Vec<PositionId>,
    /// The characters in the shortest text of each rule that is not empty.
    lengths: Vec<u32>,
    pub is_optional: Vec<bool>,
    /// For each terminal and each rule: the rules that can begin with it, and where they then are.
    pub begun_by_terminal: Vec<Vec<(RuleId, PositionId)>>,
    pub begun_by_rule: Vec<Vec<(RuleId, PositionId)>>,
    /// For each rule, itself and the rules that can begin with it through others, sorted. Each has the fewest characters
    /// between the end of the one and the end of the other.
    ancestors: Vec<Vec<(RuleId, u32)>>,
}

#[derive(Clone, Copy)]
enum Symbol {
    Terminal(TerminalId),
    Rule(RuleId),
}

struct Nodes(Vec<Node<Symbol>>);

impl Construction for Nodes {
    type Symbol = Symbol;

    fn push(&mut self, node: Node<Symbol>) -> Result<u32> {
        if self.0.len() >= MAX_NODES {
            return Err(limit(format!("with its counts written out, the grammar has more than {MAX_NODES} symbols")));
        }
        self.0.push(node);
        Ok(self.0.len() as u32 - 1)
    }

    fn node(&mut self, id: u32) -> &mut Node<Symbol> {
        &mut self.0[id as usize]
    }

    fn leaf(&mut self, leaf: &Expr, next: u32) -> Result<u32> {
        match *leaf {
            Expr::Terminal(number) => self.push(Node::Read(Symbol::Terminal(number as TerminalId), next)),
            Expr::Rule(number) => self.push(Node::Read(Symbol::Rule(number as RuleId), next)),
            _ => self.expr(leaf, next),
        }
    }
}

impl Positions {
    /// The parser starts here, before the first rule.
    pub(crate) const ROOT: PositionId = 0;
    /// It gets here when the text is whole.
    pub(crate) const ACCEPT: PositionId = 1;

    pub(super) fn new(rules: &Rules, bodies: &[Option<Expr>], terminals: &[Terminal], work: &mut Work) -> Result<Self> {
        let root = Position { calls: vec![(0, Self::ACCEPT)], ..Position::default() };
        let mut this = Self {
            all: vec![root, Position::default()],
            starts: Vec::new(),
            lengths: vec![NEVER; bodies.len()],
            is_optional: optional_rules(bodies, terminals, work)?,
            begun_by_terminal: vec![Vec::new(); terminals.len()],
            begun_by_rule: vec![Vec::new(); bodies.len()],
            ancestors: Vec::new(),
        };
        let mut nodes = Nodes(Vec::new());
        for (rule, body) in (0..).zip(bodies) {
            let mut add = || {
                let end = nodes.push(Node::End)?;
                let start = nodes.expr(body.as_ref().unwrap_or(&Expr::Choice(Vec::new())), end)?;
                this.add_rule(rule, start, &nodes.0, terminals, work)
            };
            add().map_err(|fault| fault.at(rules.rules.get(rule as usize).map_or(0, |rule| rule.line)))?;
        }
        this.measure(terminals, work)?;
        for (rule, &start) in (0..).zip(&this.starts) {
            let start = &this.all[start as usize];
            start.terminals.iter().for_each(|&(first, next)| this.begun_by_terminal[first as usize].push((rule, next)));
            start.calls.iter().for_each(|&(first, next)| this.begun_by_rule[first as usize].push((rule, next)));
        }
        this.ancestors =
            (0..bodies.len()).map(|rule| this.find_ancestors(rule as RuleId, work)).collect::<Result<_>>()?;
        Ok(this)
    }

    fn add_rule(
        &mut self,
        rule: RuleId,
        start: u32,
        nodes: &[Node<Symbol>],
        terminals: &[Terminal],
        work: &mut Work,
    ) -> Result<()> {
        let first = self.all.len();
        let (mut found, mut numbers, mut reached) =
            (vec![start], FxHashMap::from_iter([(start, first as PositionId)]), FxHashMap::default());
        self.starts.push(first as PositionId);
        while let Some(&node) = found.get(self.all.len() - first) {
            let (mut position, mut pending) = (Position { rule, ..Position::default() }, vec![node]);
            while let Some(here) = pending.pop() {
                work.spend(4)?;
                match nodes[here as usize] {
                    _ if reached.insert(here, node) == Some(node) => {}
                    Node::End => position.is_final = true,
                    Node::Fork(ref ways) => pending.extend(ways),
                    Node::Read(symbol, next) => {
                        let after = *numbers.entry(next).or_insert_with(|| {
                            found.push(next);
                            (first + found.len() - 1) as PositionId
                        });
                        let (edges, id, is_optional) = match symbol {
                            Symbol::Terminal(id) => (&mut position.terminals, id, terminals[id as usize].is_optional),
                            Symbol::Rule(id) => (&mut position.calls, id, self.is_optional[id as usize]),
                        };
                        edges.push((id, after));
                        pending.extend(is_optional.then_some(next));
                    }
                }
            }
            position.rest = if position.is_final { 0 } else { NEVER };
            self.all.push(position);
        }
        Ok(())
    }

    /// Finds the shortest texts, and removes the edges that are part of none.
    fn measure(&mut self, terminals: &[Terminal], work: &mut Work) -> Result<()> {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for id in (Self::ACCEPT as usize + 1..self.all.len()).rev() {
                let position = &self.all[id];
                work.spend(1 + position.terminals.len() + position.calls.len())?;
                let reads =
                    position.terminals.iter().map(|&(terminal, next)| (terminals[terminal as usize].length, next));
                let calls = position.calls.iter().map(|&(rule, next)| (self.lengths[rule as usize], next));
                let least = reads
                    .chain(calls)
                    .map(|(length, next)| plus(length, self.all[next as usize].rest))
                    .min()
                    .unwrap_or(NEVER);
                let rule = position.rule as usize;
                if self.starts[rule] as usize == id && least < self.lengths[rule] {
                    (self.lengths[rule], has_changed) = (least, true);
                }
                if least < position.rest {
                    (self.all[id].rest, has_changed) = (least, true);
                }
            }
        }
        self.all[Self::ROOT as usize].rest = self.lengths[0];
        let can_end = Vec::from_iter(self.all.iter().map(|position| position.rest != NEVER));
        for position in &mut self.all {
            position
                .terminals
                .retain(|&(terminal, next)| terminals[terminal as usize].length != NEVER && can_end[next as usize]);
            position.calls.retain(|&(rule, next)| self.lengths[rule as usize] != NEVER && can_end[next as usize]);
            for edges in [&mut position.terminals, &mut position.calls] {
                edges.sort_unstable();
                edges.dedup();
            }
        }
        Ok(())
    }

    fn find_ancestors(&self, rule: RuleId, work: &mut Work) -> Result<Vec<(RuleId, u32)>> {
        let (mut found, mut queue) = (FxHashMap::default(), BinaryHeap::from([Reverse((0, rule))]));
        while let Some(Reverse((length, rule))) = queue.pop() {
            work.spend(8)?;
            if let Entry::Vacant(entry) = found.entry(rule) {
                entry.insert(length);
                let parents = self.begun_by_rule[rule as usize].iter();
                queue.extend(
                    parents.map(|&(parent, next)| Reverse((plus(length, self.all[next as usize].rest), parent))),
                );
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        Ok(found)
    }

    /// The fewest characters from the end of `rule` to the end of `outer`, if that can begin with it.
    pub(crate) fn climb(&self, rule: RuleId, outer: RuleId) -> Option<u32> {
        let ancestors = &self.ancestors[rule as usize];
        ancestors.binary_search_by_key(&outer, |ancestor| ancestor.0).ok().map(|index| ancestors[index].1)
    }

    pub(crate) fn get(&self, id: PositionId) -> &Position {
        &self.all[id as usize]
    }

    pub(super) fn matches_nothing(&self, rule: usize) -> bool {
        self.lengths[rule] == NEVER && !self.is_optional[rule]
    }

    pub(super) fn is_empty_language(&self) -> bool {
        self.matches_nothing(0)
    }

    pub(super) fn heap_size(&self) -> usize {
        let edges: usize = self.all.iter().map(|position| position.terminals.len() + position.calls.len()).sum();
        size_of_val(&self.all[..]) + 8 * (edges + self.ancestors.iter().map(Vec::len).sum::<usize>())
    }
}

/// For each rule, whether it matches the empty text.
fn optional_rules(bodies: &[Option<Expr>], terminals: &[Terminal], work: &mut Work) -> Result<Vec<bool>> {
    fn is_optional(expr: &Expr, rules: &[bool], terminals: &[Terminal], steps: &mut usize) -> bool {
        *steps += 1;
        match expr {
            Expr::Terminal(number) => terminals[*number].is_optional,
            Expr::Rule(number) => rules[*number],
            Expr::Repeat(_, 0, _) => true,
            Expr::Choice(parts) => parts.iter().any(|part| is_optional(part, rules, terminals, steps)),
            _ => expr.parts().iter().all(|part| is_optional(part, rules, terminals, steps)),
        }
    }
    let (mut rules, mut has_changed) = (vec![false; bodies.len()], true);
    while std::mem::take(&mut has_changed) {
        let mut steps = bodies.len();
        for (rule, body) in bodies.iter().enumerate().rev() {
            if !rules[rule] && body.as_ref().is_some_and(|body| is_optional(body, &rules, terminals, &mut steps)) {
                (rules[rule], has_changed) = (true, true);
            }
        }
        work.spend(steps)?;
    }
    Ok(rules)
}
