//! The parser: Earley's, with each item's origin replaced by what that origin means for the text to come.
//!
//! An *item* is a position in a rule, and a *context*. The context lists the *calls* that wait for the rule, each as a rule and
//! the item that goes on when that has ended. Rules that only begin with another are not listed, since they can be worked out.
//! Nothing says where in the text anything is, so equal futures are one state.
//!
//! Take `list: "(" sum ")"` and `sum: sum "+" N | N`. After `(` the only call is `sum`, to go on at `list: "(" sum • ")"`. Reading
//! an `N` ends a `sum` in the context of that call. Its *returns* are that item, and `sum: sum • "+" N` in the same context again.
//! So `(1` and `(1+2` are one state.
//!
//! A call at the end of a rule is replaced by the returns of that rule, so right recursion does not grow the state either.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{End, LexId, Lists, Recognizer, slot, sorted};
use crate::bits::BitSet;
use crate::compile::{Compiled, Kind, NEVER, PositionId, Positions, RuleId, TerminalId, plus};

/// A state of the parser: its items between two terminals.
pub type ParseId = u32;

type ContextId = u32;
type Item = (PositionId, ContextId);
type Call = (RuleId, Item);

/// The context of the first item, which nothing returns from.
const OUTERMOST: ContextId = 0;
const ACCEPTED: Item = (Positions::ACCEPT, OUTERMOST);

pub(super) struct Parser {
    states: Lists<Item>,
    about_states: Vec<AboutState>,
    /// The first entry of each has the rule that it is the context of, and the rest are its calls.
    contexts: Lists<Call>,
    returns: Vec<Option<Arc<[Item]>>>,
    /// For the first so many contexts, the fewest characters that finish the text once their rule has ended.
    costs: Vec<u32>,
    /// The positions of states, and what follows from those alone.
    cores: Lists<PositionId>,
    about_cores: Vec<Core>,
    scans: FxHashMap<(ParseId, u32), ParseId>,
}

#[derive(Default)]
struct AboutState {
    core: u32,
    calls: Option<Arc<[Call]>>,
}

struct Core {
    predicted: BitSet,
    /// With the ignored terminals after which something else can come.
    expected: Vec<TerminalId>,
    first: LexId,
    is_accepting: bool,
    /// Those of the expected that the lexer does not read: JSON and control tokens.
    others: Vec<TerminalId>,
}

impl Parser {
    pub(super) fn new() -> Self {
        let mut contexts = Lists::new();
        contexts.number(&[(RuleId::MAX, ACCEPTED)]);
        let (states, cores, scans) = (Lists::new(), Lists::new(), FxHashMap::default());
        Self {
            states,
            about_states: Vec::new(),
            contexts,
            returns: Vec::new(),
            costs: vec![0],
            cores,
            about_cores: Vec::new(),
            scans,
        }
    }

    pub(super) fn heap_size(&self) -> usize {
        self.states.bytes + self.contexts.bytes + self.cores.bytes + 16 * self.scans.len()
    }

    /// The context of `rule` among `calls`, if one of them can begin with it.
    fn context(&mut self, positions: &Positions, rule: RuleId, calls: &[Call]) -> Option<ContextId> {
        let waiting = calls.iter().filter(|call| positions.climb(rule, call.0).is_some());
        let entries = Vec::from_iter([(rule, ACCEPTED)].iter().chain(waiting).copied());
        (entries.len() > 1).then(|| self.contexts.number(&entries))
    }

    /// The items that go on when the rule of `context` has ended.
    fn returns(&mut self, positions: &Positions, context: ContextId) -> Arc<[Item]> {
        if let Some(known) = slot(&mut self.returns, context) {
            return known.clone();
        }
        let entries = self.contexts.get(context).clone();
        let (mut items, mut ended, calls) = (Vec::new(), vec![entries[0].0], &entries[1..]);
        let mut has_ended = BitSet::from_iter([entries[0].0]);
        while let Some(rule) = ended.pop() {
            items.extend(calls.iter().filter(|call| call.0 == rule).map(|call| call.1));
            for &(outer, next) in &positions.begun_by_rule[rule as usize] {
                if calls.iter().all(|call| positions.climb(outer, call.0).is_none()) {
                    continue;
                }
                if positions.get(next).is_kept() {
                    items.extend(self.context(positions, outer, calls).map(|context| (next, context)));
                }
                if positions.get(next).is_final && has_ended.insert(outer) {
                    ended.push(outer);
                }
            }
        }
        let items: Arc<[Item]> = sorted(items).into();
        self.contexts.bytes += size_of_val(&*items);
        slot(&mut self.returns, context).insert(items).clone()
    }

    /// Adds an item, and its returns if its rule may end there.
    fn reach(&mut self, positions: &Positions, item: Item, items: &mut Vec<Item>) {
        if positions.get(item.0).is_kept() {
            items.push(item);
        }
        if positions.get(item.0).is_final {
            items.extend_from_slice(&self.returns(positions, item.1));
        }
    }

    fn calls(&mut self, positions: &Positions, state: ParseId) -> Arc<[Call]> {
        if let Some(known) = &self.about_states[state as usize].calls {
            return known.clone();
        }
        let (mut calls, mut items) = (Vec::new(), Vec::new());
        for &(position, context) in &*self.states.get(state).clone() {
            for &(rule, next) in &positions.get(position).calls {
                let entries = self.contexts.get(context);
                // A rule that ends in itself has its own context again. Without this, `e: e "+" e` would gain one with each `+`.
                if !positions.get(next).is_kept() && entries.iter().all(|entry| entry.0 == rule) {
                    calls.extend_from_slice(&entries[1..]);
                } else {
                    self.reach(positions, (next, context), &mut items);
                    calls.extend(items.drain(..).map(|item| (rule, item)));
                }
            }
        }
        let calls: Arc<[Call]> = sorted(calls).into();
        self.states.bytes += size_of_val(&*calls);
        self.about_states[state as usize].calls.insert(calls).clone()
    }
}

impl Core {
    fn new(compiled: &Compiled, positions: &[PositionId], number_of: impl FnOnce(&[u32]) -> LexId) -> Self {
        let (mut predicted, mut expected, mut pending) = (BitSet::default(), Vec::new(), positions.to_vec());
        while let Some(position) = pending.pop() {
            let position = compiled.positions.get(position);
            expected.extend(position.terminals.iter().map(|edge| edge.0));
            let new = position.calls.iter().filter(|edge| predicted.insert(edge.0));
            pending.extend(new.map(|edge| compiled.positions.starts[edge.0 as usize]));
        }
        let (mut expected, is_accepting) = (sorted(expected), positions.contains(&Positions::ACCEPT));
        let others = Vec::from_iter(expected.iter().copied().filter(|&id| compiled.terminal(id).start().is_none()));

        let can_follow = |next: TerminalId, guard: &BitSet| match compiled.terminal(next) {
            json if matches!(json.kind, Kind::Json(_)) => !json.first.meets(guard),
            other => !other.first.without(guard).is_empty(),
        };
        let mut ignored = compiled.ignored.clone();
        while let Some(index) = ignored
            .iter()
            .position(|&id| is_accepting || expected.iter().any(|&next| can_follow(next, &compiled.terminal(id).guard)))
        {
            expected.push(ignored.swap_remove(index));
        }
        let first = number_of(&sorted(expected.iter().filter_map(|&id| compiled.terminal(id).start()).collect()));
        Self { predicted, expected, first, is_accepting, others }
    }
}

impl Recognizer {
    /// The state before any text.
    pub fn start(&mut self) -> ParseId {
        let accepted = self.compiled.positions.is_optional[0].then_some(ACCEPTED);
        self.state([(Positions::ROOT, OUTERMOST)].into_iter().chain(accepted).collect())
    }

    /// The state after a lexeme has ended so.
    #[inline]
    pub fn after(&mut self, state: ParseId, end: End) -> ParseId {
        if end.is_ignored { state } else { self.scan(state, end.terminals) }
    }

    /// The state after a terminal that is expected.
    pub fn after_terminal(&mut self, state: ParseId, terminal: TerminalId) -> ParseId {
        if self.compiled.terminal(terminal).is_ignored() { state } else { self.scan(state, terminal) }
    }

    /// The state that goes on as either of two does.
    pub fn either(&mut self, states: [ParseId; 2]) -> ParseId {
        self.state(states.map(|state| &**self.parser.states.get(state)).concat())
    }

    /// The lexer's state before the next lexeme.
    #[inline]
    pub fn first(&self, state: ParseId) -> LexId {
        self.core(state).first
    }

    /// Whether the text may end here.
    #[inline]
    pub fn is_accepting(&self, state: ParseId) -> bool {
        self.core(state).is_accepting
    }

    /// The terminals that may come next.
    pub fn expected(&self, state: ParseId) -> &[TerminalId] {
        &self.core(state).expected
    }

    /// Those of them that are JSON or control tokens.
    #[inline]
    pub fn others(&self, state: ParseId) -> &[TerminalId] {
        &self.core(state).others
    }

    /// The fewest characters that finish the text, if no separator is needed and JSON counts as one.
    pub fn cost(&mut self, state: ParseId) -> u32 {
        let (positions, Parser { contexts, costs, states, .. }) = (&self.compiled.positions, &mut self.parser);
        let cost =
            |costs: &[u32], &(position, context): &Item| plus(positions.get(position).rest, costs[context as usize]);
        // A context's calls lead only to older ones.
        for entries in contexts.all.iter().skip(costs.len()) {
            let ways = entries[1..]
                .iter()
                .map(|(outer, item)| plus(positions.climb(entries[0].0, *outer).unwrap_or(NEVER), cost(costs, item)));
            costs.push(ways.min().unwrap_or(NEVER));
        }
        states.get(state).iter().map(|item| cost(costs, item)).min().unwrap_or(NEVER)
    }

    #[inline]
    fn core(&self, state: ParseId) -> &Core {
        &self.parser.about_cores[self.parser.about_states[state as usize].core as usize]
    }

    fn state(&mut self, items: Vec<Item>) -> ParseId {
        let (items, parser) = (sorted(items), &mut self.parser);
        let state = parser.states.number(&items);
        if state as usize == parser.about_states.len() {
            let positions = sorted(items.iter().map(|item| item.0).collect());
            let core = parser.cores.number(&positions);
            if core as usize == parser.about_cores.len() {
                let about = Core::new(&self.compiled, &positions, |threads| self.lexer.states.number(threads));
                self.bytes += about.predicted.heap_size() + size_of_val(&about.expected[..]);
                parser.about_cores.push(about);
            }
            parser.about_states.push(AboutState { core, calls: None });
        }
        state
    }

    #[inline]
    fn scan(&mut self, state: ParseId, terminals: u32) -> ParseId {
        self.parser.scans.get(&(state, terminals)).copied().unwrap_or_else(|| self.add_scan(state, terminals))
    }

    fn add_scan(&mut self, state: ParseId, number: u32) -> ParseId {
        let several =
            number.checked_sub(self.compiled.terminals.len() as u32).map(|set| &**self.lexer.terminal_sets.get(set));
        let (positions, parser, mut items) = (&self.compiled.positions, &mut self.parser, Vec::new());
        let (own, core) = (parser.states.get(state).clone(), parser.about_states[state as usize].core as usize);
        for &terminal in several.unwrap_or(&[number]) {
            for &(position, context) in &*own {
                let edges = &positions.get(position).terminals;
                for edge in edges[edges.partition_point(|edge| edge.0 < terminal)..]
                    .iter()
                    .take_while(|edge| edge.0 == terminal)
                {
                    parser.reach(positions, (edge.1, context), &mut items);
                }
            }
            for &(rule, next) in &positions.begun_by_terminal[terminal as usize] {
                if parser.about_cores[core].predicted.contains(rule) {
                    let calls = parser.calls(positions, state);
                    if let Some(context) = parser.context(positions, rule, &calls) {
                        parser.reach(positions, (next, context), &mut items);
                    }
                }
            }
        }
        let next = self.state(items);
        self.parser.scans.insert((state, number), next);
        next
    }
}
