//! Builds the terminals of the rules that can be reached.
//!
//! The longer a terminal is, the less often a token crosses its end and has to ask the parser. So where nothing is ignored,
//! each regular part of a rule is fused into one terminal. In GBNF's `string ::= "\"" [^"]* "\"" ws` that is all of it.

use regex_syntax::hir::{Hir, HirKind};
use rustc_hash::{FxHashMap, FxHashSet};
use turnstile_notation::{Ending, Expr, Fault, FaultKind, Rules, TerminalKind};
use turnstile_schema::internal::whole_match;
use turnstile_schema::rules::Dfa;
use turnstile_schema::{Limits, RefusalKind};

use super::alphabet::Codes;
use super::automata::Table;
use super::determinize::{codes_of, determinize};
use super::{Alphabet, Automata, JSON_STARTS, Kind, NEVER, Positions, Result, Terminal, TerminalId, Work, limit};
use crate::bits::BitSet;

/// The largest expression that is fused, in characters once its counts and rules are written out, and the deepest.
const MAX_FUSED: Measure = Measure { size: 20_000, depth: 200 };
const MAX_GUARDS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Measure {
    size: u64,
    depth: usize,
}

pub(super) struct Builder<'a> {
    rules: &'a Rules,
    excluded: &'a BitSet,
    max_states: usize,
    pub alphabet: Alphabet,
    pub automata: Automata,
    pub terminals: Vec<Terminal>,
    pub work: Work,
    /// What fusing may still take. When that is spent the rules stay as they are, which only costs time.
    fusing: Work,
    /// The terminal that stands for each expression.
    numbers: FxHashMap<Expr, usize>,
    /// The automata of the notation's terminals that have assertions.
    asserting: FxHashMap<usize, Dfa>,
    /// Of each rule that has been looked at: its measure, if it is regular.
    measures: FxHashMap<usize, Option<Measure>>,
    /// The rules that are still to be lowered.
    pending: Vec<usize>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(rules: &'a Rules, excluded: &'a BitSet, limits: &Limits) -> Result<Self> {
        let (mut sets, mut characters, mut asserting) =
            (FxHashSet::default(), FxHashSet::from_iter([' ']), FxHashMap::default());
        for (number, terminal) in rules.terminals.iter().enumerate() {
            match &terminal.kind {
                TerminalKind::Pattern(hir, _) => collect_sets(hir, &mut sets, &mut characters),
                TerminalKind::Words(words) | TerminalKind::Without(words) => {
                    characters.extend(words.iter().flat_map(|word| word.chars()))
                }
                TerminalKind::Control(name) => characters.extend(name.chars().next()),
                TerminalKind::Json(_) => characters.extend(JSON_STARTS.chars()),
                TerminalKind::Asserting(source) => {
                    let dfa = whole_match(source, limits).map_err(|refusal| match refusal.kind() {
                        RefusalKind::Limit => limit("enforcing this takes too large an automaton; lower its counts"),
                        _ => Fault::new(FaultKind::Unsupported, refusal.message()),
                    })?;
                    let mut by_class = vec![Codes::new(); dfa.successors(Dfa::DEAD).len()];
                    for (codes, class) in dfa.classes_in(0..=char::MAX.into()) {
                        by_class[class].push(codes.into_inner());
                    }
                    sets.extend(by_class);
                    asserting.insert(number, dfa);
                }
            }
        }
        sets.extend(characters.into_iter().map(|character| vec![(character.into(), character.into())]));
        let mut work = Work(limits.steps);
        Ok(Self {
            rules,
            excluded,
            max_states: limits.automaton_states,
            alphabet: Alphabet::new(sets, &mut work)?,
            automata: Automata::default(),
            terminals: Vec::new(),
            work,
            fusing: Work(if rules.ignored.is_empty() { limits.steps / 8 } else { 0 }),
            numbers: FxHashMap::default(),
            asserting,
            measures: FxHashMap::default(),
            pending: vec![0],
        })
    }

    /// The body of each rule, over the new terminals. One that cannot be reached has none.
    pub(super) fn lower_rules(&mut self) -> Result<Vec<Option<Expr>>> {
        let (rules, mut bodies) = (self.rules, vec![None; self.rules.rules.len()]);
        while let Some(rule) = self.pending.pop() {
            if bodies[rule].is_none() {
                bodies[rule] =
                    Some(self.lower(&rules.rules[rule].body).map_err(|fault| fault.at(rules.rules[rule].line))?);
            }
        }
        Ok(bodies)
    }

    fn lower(&mut self, expr: &Expr) -> Result<Expr> {
        if let Some(fused) = self.fuse(expr) {
            return Ok(fused);
        }
        Ok(match expr {
            Expr::Terminal(number) => Expr::Terminal(self.plain_terminal(*number)?),
            Expr::Rule(rule) => {
                self.pending.push(*rule);
                Expr::Rule(*rule)
            }
            Expr::Repeat(part, least, most) => Expr::Repeat(Box::new(self.lower(part)?), *least, *most),
            Expr::Sequence(parts) => Expr::Sequence(self.lower_parts(parts.iter().collect(), Expr::Sequence)?),
            Expr::Choice(parts) => {
                let mut parts = Vec::from_iter(parts);
                parts.sort_by_cached_key(|part| self.measure(part, 0).is_none());
                Expr::Choice(self.lower_parts(parts, Expr::Choice)?)
            }
        })
    }

    /// Regular neighbours are fused as `join` joins them.
    fn lower_parts(&mut self, parts: Vec<&Expr>, join: fn(Vec<Expr>) -> Expr) -> Result<Vec<Expr>> {
        let parts = Vec::from_iter(parts.into_iter().map(|part| (part, self.measure(part, 0).is_some())));
        let mut lowered = Vec::new();
        for run in parts.chunk_by(|a, b| a.1 && b.1) {
            let is_a_part = (2..parts.len()).contains(&run.len());
            match is_a_part.then(|| self.fuse(&join(run.iter().map(|part| part.0.clone()).collect()))).flatten() {
                Some(fused) => lowered.push(fused),
                None => run.iter().try_for_each(|part| self.lower(part.0).map(|part| lowered.push(part)))?,
            }
        }
        Ok(lowered)
    }

    fn fuse(&mut self, expr: &Expr) -> Option<Expr> {
        if matches!(expr, Expr::Terminal(_)) || self.measure(expr, 0).is_none() {
            return None;
        } else if !self.numbers.contains_key(expr) {
            let max_states = self.max_states.min(MAX_FUSED.size as usize);
            let table =
                determinize(expr, Ending::Anywhere, self.rules, &self.alphabet, max_states, &mut self.fusing).ok()?;
            let number = self.add_lexeme(table, Kind::Lexeme);
            self.numbers.insert(expr.clone(), number);
        }
        Some(Expr::Terminal(self.numbers[expr]))
    }

    /// `None` if it is not to be fused.
    fn measure(&mut self, expr: &Expr, depth: usize) -> Option<Measure> {
        self.fusing.spend(1).ok().filter(|()| depth < MAX_FUSED.depth)?;
        let rules = self.rules;
        let inner = match expr {
            Expr::Terminal(number) => match &rules.terminals[*number].kind {
                TerminalKind::Pattern(hir, Ending::Anywhere) => Measure { size: size_of_pattern(hir), depth: 0 },
                _ => return None,
            },
            Expr::Rule(rule) => {
                // Meeting a rule again before it is measured shows that it recurs.
                if !self.measures.contains_key(rule) {
                    self.measures.insert(*rule, None);
                    let measure = self.measure(&rules.rules[*rule].body, depth + 1);
                    self.measures.insert(*rule, measure);
                }
                self.measures[rule]?
            }
            _ => expr.parts().iter().try_fold(Measure::default(), |all, part| {
                let part = self.measure(part, depth + 1)?;
                Some(Measure { size: all.size + part.size, depth: all.depth.max(part.depth) })
            })?,
        };
        let copies = if let Expr::Repeat(_, least, most) = expr { most.unwrap_or(*least).max(1) } else { 1 };
        let measure = Measure { size: inner.size.max(1).saturating_mul(copies.into()), depth: inner.depth + 1 };
        (measure.size <= MAX_FUSED.size && measure.depth <= MAX_FUSED.depth).then_some(measure)
    }

    /// The terminal for one of the notation's.
    fn plain_terminal(&mut self, number: usize) -> Result<usize> {
        if let Some(&known) = self.numbers.get(&Expr::Terminal(number)) {
            return Ok(known);
        }
        let terminal = &self.rules.terminals[number];
        let added = match &terminal.kind {
            TerminalKind::Control(name) => {
                self.add_other(Kind::Control(name.clone(), terminal.line), name.chars().take(1))
            }
            TerminalKind::Json(_) => self.add_other(Kind::Json(number), JSON_STARTS.chars()),
            _ => {
                let table = self.table(number)?;
                self.add_lexeme(table, Kind::Lexeme)
            }
        };
        self.numbers.insert(Expr::Terminal(number), added);
        Ok(added)
    }

    fn table(&mut self, number: usize) -> Result<Table> {
        let Self { rules, alphabet, work, .. } = self;
        let table = match &rules.terminals[number].kind {
            TerminalKind::Pattern(_, ending) => {
                determinize(&Expr::Terminal(number), *ending, rules, alphabet, self.max_states, work)
            }
            TerminalKind::Words(words) => Ok(Table::of_words(words, alphabet)),
            TerminalKind::Without(words) => Table::without_words(words, alphabet, work),
            _ => {
                // Its dead state, which is its first, becomes a copy of its start. Nothing leads there.
                let (dfa, mut table) = (&self.asserting[&number], Table::default());
                work.spend(dfa.state_count() * alphabet.count())?;
                for state in [dfa.start()].into_iter().chain(1..dfa.state_count() as u32) {
                    let edges = alphabet.examples().map(|(class, example)| (class, dfa.step(state, example)));
                    table.push(dfa.is_accepting(state), edges.filter(|edge| edge.1 != Dfa::DEAD).collect());
                }
                Ok(table)
            }
        };
        table.map_err(|fault| fault.at(rules.terminals[number].line))
    }

    fn add_lexeme(&mut self, table: Table, kind: fn(u32) -> Kind) -> usize {
        let is_optional = table.is_accepting[0];
        let start = self.automata.add(table, self.terminals.len() as TerminalId, self.excluded);
        let length =
            self.automata.edges(start).iter().map(|edge| 1 + self.automata.distance(edge.1)).min().unwrap_or(NEVER);
        let (first, used, [follow, guard]) =
            (self.automata.live(start), self.automata.used_from(start), Default::default());
        self.terminals.push(Terminal { kind: kind(start), first, used, follow, guard, length, is_optional });
        self.terminals.len() - 1
    }

    fn add_other(&mut self, kind: Kind, starts: impl Iterator<Item = char>) -> usize {
        let (first, [used, follow, guard]) =
            (starts.map(|start| self.alphabet.of(start)).collect(), Default::default());
        self.terminals.push(Terminal { kind, first, used, follow, guard, length: 1, is_optional: false });
        self.terminals.len() - 1
    }

    /// An ignored text takes all that it can, so it cannot be followed by a character that it could go on with. Each ignored
    /// terminal becomes one for each such set of characters, which is then its guard.
    pub(super) fn split_ignored(&mut self) -> Result<Vec<TerminalId>> {
        let mut ignored = Vec::new();
        for &number in &self.rules.ignored {
            let mut table = self.table(number)?;
            table.trim(self.excluded);
            let guards = table.edges.iter().zip(&table.is_accepting);
            let guards = Vec::from_iter(
                guards.map(|(edges, ends)| ends.then(|| BitSet::from_iter(edges.iter().map(|edge| edge.0)))),
            );
            let distinct = FxHashSet::from_iter(guards.iter().flatten());
            if distinct.len() > MAX_GUARDS {
                return Err(
                    limit("what is ignored here can end in too many ways").at(self.rules.terminals[number].line)
                );
            }
            for guard in distinct {
                let is_accepting = guards.iter().map(|own| own.as_ref() == Some(guard)).collect();
                let added = self.add_lexeme(Table { is_accepting, edges: table.edges.clone() }, Kind::Ignored);
                self.terminals[added].guard = guard.clone();
                ignored.extend((self.terminals[added].length != NEVER).then_some(added as TerminalId));
            }
        }
        Ok(ignored)
    }

    /// The pattern of each terminal that is one of the notation's.
    pub(super) fn sources(&self) -> Vec<(TerminalId, &'a Hir)> {
        let source = |(expr, &number): (&Expr, &usize)| match expr {
            Expr::Terminal(own) if let TerminalKind::Pattern(hir, _) = &self.rules.terminals[*own].kind => {
                Some((number as TerminalId, hir))
            }
            _ => None,
        };
        self.numbers.iter().filter_map(source).collect()
    }

    /// Follows what is empty from the first rule, to a rule that needs itself or to one that needs no other.
    pub(super) fn why_empty(&self, bodies: &[Option<Expr>], positions: &Positions) -> Fault {
        fn first_empty(expr: &Expr, is_empty: &impl Fn(&Expr) -> bool) -> Option<Expr> {
            match expr {
                Expr::Terminal(_) | Expr::Rule(_) => is_empty(expr).then(|| expr.clone()),
                Expr::Repeat(_, 0, _) => None,
                Expr::Choice(parts) => {
                    parts.iter().map(|part| first_empty(part, is_empty)).collect::<Option<Vec<_>>>()?.pop()
                }
                _ => expr.parts().iter().find_map(|part| first_empty(part, is_empty)),
            }
        }
        let is_empty = |leaf: &Expr| match *leaf {
            Expr::Terminal(number) => self.terminals[number].length == NEVER && !self.terminals[number].is_optional,
            Expr::Rule(rule) => positions.matches_nothing(rule),
            _ => false,
        };
        let (mut rule, mut seen) = (0, BitSet::default());
        let cause = loop {
            match bodies[rule].as_ref().and_then(|body| first_empty(body, &is_empty)) {
                Some(Expr::Rule(next)) if seen.insert(rule as u32) => rule = next,
                Some(Expr::Rule(_)) => break ": each way through it needs itself again, so it never ends",
                _ if self.excluded.is_empty() => break "",
                _ => break " that this vocabulary can spell",
            }
        };
        let rule = &self.rules.rules[rule];
        Fault::new(FaultKind::Empty, format!("no text matches {:.60}{cause}", rule.name)).at(rule.line)
    }
}

fn collect_sets(hir: &Hir, sets: &mut FxHashSet<Codes>, characters: &mut FxHashSet<char>) {
    match hir.kind() {
        HirKind::Literal(literal) => characters.extend(String::from_utf8_lossy(&literal.0).chars()),
        HirKind::Class(class) => _ = sets.insert(codes_of(class)),
        kind => kind.subs().iter().for_each(|part| collect_sets(part, sets, characters)),
    }
}

fn size_of_pattern(hir: &Hir) -> u64 {
    let size = match hir.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Repetition(repetition) => {
            size_of_pattern(&repetition.sub) * u64::from(repetition.max.unwrap_or(repetition.min).max(1))
        }
        kind => kind.subs().iter().map(size_of_pattern).sum(),
    };
    size.clamp(1, MAX_FUSED.size + 1)
}
