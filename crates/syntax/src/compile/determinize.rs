//! Makes a deterministic automaton of a regular expression: Thompson's construction, and then the subsets.
//!
//! For a lazy quantifier a subset keeps its threads in the order in which a backtracking engine would try them, and drops
//! those after a match. So `".*?"` has no way on after its second quote.

use indexmap::IndexSet;
use regex_syntax::hir::{self, Hir, HirKind};
use rustc_hash::{FxBuildHasher, FxHashMap};
use turnstile_notation::{Ending, Expr, Fault, Rules, TerminalKind};

use super::alphabet::Codes;
use super::automata::Table;
use super::{Alphabet, Class, Result, State, Work, limit};

type NodeId = u32;

const MATCH: NodeId = 0;
/// A state of the finished automaton usually stands for a few nodes.
const NODES_PER_STATE: usize = 8;

/// A node of a nondeterministic automaton over symbols of some kind.
pub(super) enum Node<S> {
    End,
    Read(S, NodeId),
    /// The preferred way is the first.
    Fork(Vec<NodeId>),
}

/// Thompson's construction, backwards: each part is given the node that follows it, and gives its own first node.
pub(super) trait Construction: Sized {
    type Symbol;

    fn push(&mut self, node: Node<Self::Symbol>) -> Result<NodeId>;

    fn node(&mut self, id: NodeId) -> &mut Node<Self::Symbol>;

    /// A terminal or a rule.
    fn leaf(&mut self, leaf: &Expr, next: NodeId) -> Result<NodeId>;

    fn expr(&mut self, expr: &Expr, next: NodeId) -> Result<NodeId> {
        match expr {
            Expr::Terminal(_) | Expr::Rule(_) => self.leaf(expr, next),
            Expr::Sequence(parts) => parts.iter().rev().try_fold(next, |next, part| self.expr(part, next)),
            Expr::Choice(parts) => {
                let starts = parts.iter().map(|part| self.expr(part, next)).collect::<Result<_>>()?;
                self.push(Node::Fork(starts))
            }
            Expr::Repeat(part, least, most) => {
                self.repeat((*least, *most), true, next, |this, next| this.expr(part, next))
            }
        }
    }

    fn repeat(
        &mut self,
        (least, most): (u32, Option<u32>),
        is_greedy: bool,
        next: NodeId,
        once: impl Fn(&mut Self, NodeId) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let fork = |again| Node::Fork(if is_greedy { vec![again, next] } else { vec![next, again] });
        let (mut rest, mut required) = (next, least);
        if let Some(most) = most {
            for _ in least..most {
                let again = once(self, rest)?;
                rest = self.push(fork(again))?;
            }
        } else {
            let turn = self.push(Node::End)?;
            let again = once(self, turn)?;
            *self.node(turn) = fork(again);
            (rest, required) = if least == 0 { (turn, 0) } else { (again, least - 1) };
        }
        for _ in 0..required {
            // What is empty needs no copies.
            match once(self, rest)? {
                first if first == rest => break,
                first => rest = first,
            }
        }
        Ok(rest)
    }
}

struct Nfa<'a> {
    rules: &'a Rules,
    alphabet: &'a Alphabet,
    /// A symbol is a span of `classes`.
    nodes: Vec<Node<(u32, u32)>>,
    classes: Vec<Class>,
    /// The span of each class of a pattern, by its address.
    spans: FxHashMap<usize, (u32, u32)>,
    max_states: usize,
}

impl Construction for Nfa<'_> {
    type Symbol = (u32, u32);

    fn push(&mut self, node: Node<(u32, u32)>) -> Result<NodeId> {
        if self.nodes.len() / NODES_PER_STATE > self.max_states {
            return Err(too_many_states(self.max_states));
        }
        self.nodes.push(node);
        Ok(self.nodes.len() as NodeId - 1)
    }

    fn node(&mut self, id: NodeId) -> &mut Node<(u32, u32)> {
        &mut self.nodes[id as usize]
    }

    fn leaf(&mut self, leaf: &Expr, next: NodeId) -> Result<NodeId> {
        let rules = self.rules;
        match *leaf {
            Expr::Rule(rule) => self.expr(&rules.rules[rule].body, next),
            Expr::Terminal(terminal) if let TerminalKind::Pattern(hir, _) = &rules.terminals[terminal].kind => {
                self.hir(hir, next)
            }
            _ => unreachable!("only patterns are regular"),
        }
    }
}

impl Nfa<'_> {
    fn hir(&mut self, hir: &Hir, next: NodeId) -> Result<NodeId> {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => Ok(next),
            HirKind::Literal(literal) => {
                String::from_utf8_lossy(&literal.0).chars().rev().try_fold(next, |next, character| {
                    self.classes.push(self.alphabet.of(character));
                    self.push(Node::Read((self.classes.len() as u32 - 1, self.classes.len() as u32), next))
                })
            }
            HirKind::Class(class) => {
                let span = *self.spans.entry(std::ptr::from_ref(hir).addr()).or_insert_with(|| {
                    let first = self.classes.len() as u32;
                    self.classes.extend(self.alphabet.members(&codes_of(class)).iter());
                    (first, self.classes.len() as u32)
                });
                self.push(Node::Read(span, next))
            }
            HirKind::Repetition(repetition) => {
                self.repeat((repetition.min, repetition.max), repetition.greedy, next, |this, next| {
                    this.hir(&repetition.sub, next)
                })
            }
            HirKind::Capture(group) => self.hir(&group.sub, next),
            HirKind::Concat(parts) => parts.iter().rev().try_fold(next, |next, part| self.hir(part, next)),
            HirKind::Alternation(parts) => {
                let starts = parts.iter().map(|part| self.hir(part, next)).collect::<Result<_>>()?;
                self.push(Node::Fork(starts))
            }
        }
    }
}

pub(super) fn codes_of(class: &hir::Class) -> Codes {
    match class {
        hir::Class::Unicode(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
        hir::Class::Bytes(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
    }
}

fn too_many_states(most: usize) -> Fault {
    limit(format!(
        "enforcing this takes an automaton of more than {most} states; lower its counts, or make it less ambiguous"
    ))
}

struct Subsets<'a> {
    nodes: &'a [Node<(u32, u32)>],
    ending: Ending,
    all: IndexSet<Vec<NodeId>, FxBuildHasher>,
    /// The subset that some nodes lead to.
    by_seeds: FxHashMap<Vec<NodeId>, State>,
    /// For each node, the number of the last closure that reached it.
    reached: Vec<usize>,
}

impl Subsets<'_> {
    fn closure(&mut self, seeds: &[NodeId], work: &mut Work) -> Result<State> {
        if let Some(&state) = self.by_seeds.get(seeds) {
            return Ok(state);
        }
        let (mut threads, mut pending) = (Vec::new(), Vec::from_iter(seeds.iter().rev().copied()));
        let number = self.by_seeds.len() + 1;
        while let Some(node) = pending.pop() {
            work.spend(1)?;
            match &self.nodes[node as usize] {
                _ if std::mem::replace(&mut self.reached[node as usize], number) == number => {}
                Node::Fork(ways) => pending.extend(ways.iter().rev()),
                Node::End if self.ending == Ending::First => (threads, pending) = (vec![MATCH], Vec::new()),
                Node::End if self.ending == Ending::Preferred => {
                    threads.push(MATCH);
                    break;
                }
                Node::End | Node::Read(..) => threads.push(node),
            }
        }
        if self.ending != Ending::Preferred {
            threads.sort_unstable();
        }
        let state = self.all.insert_full(threads).0 as State;
        self.by_seeds.insert(seeds.to_vec(), state);
        Ok(state)
    }
}

/// The automaton of `expr`, whose terminals are patterns and whose rules do not recur.
pub(super) fn determinize(
    expr: &Expr,
    ending: Ending,
    rules: &Rules,
    alphabet: &Alphabet,
    max_states: usize,
    work: &mut Work,
) -> Result<Table> {
    let mut nfa =
        Nfa { rules, alphabet, nodes: vec![Node::End], classes: Vec::new(), spans: FxHashMap::default(), max_states };
    let start = nfa.expr(expr, MATCH);
    work.spend(nfa.nodes.len())?;
    let (nodes, reached) = (&nfa.nodes[..], vec![0; nfa.nodes.len()]);
    let mut subsets = Subsets { nodes, ending, all: IndexSet::default(), by_seeds: FxHashMap::default(), reached };
    subsets.closure(&[start?], work)?;

    let (mut table, mut moves, mut seeds) = (Table::default(), Vec::new(), Vec::new());
    while let Some(threads) = subsets.all.get_index(table.edges.len()) {
        if subsets.all.len() > max_states {
            return Err(too_many_states(max_states));
        }
        moves.clear();
        for &thread in threads {
            if let Node::Read((first, end), next) = nodes[thread as usize] {
                moves.extend(nfa.classes[first as usize..end as usize].iter().map(|&class| (class, next)));
            }
        }
        work.spend(moves.len())?;
        moves.sort_by_key(|&(class, _)| class);
        let (is_accepting, mut edges) = (threads.contains(&MATCH), Vec::new());
        for on_one_class in moves.chunk_by(|a, b| a.0 == b.0) {
            seeds.clear();
            seeds.extend(on_one_class.iter().map(|&(_, next)| next));
            edges.push((on_one_class[0].0, subsets.closure(&seeds, work)?));
        }
        table.push(is_accepting, edges);
    }
    Ok(table)
}
