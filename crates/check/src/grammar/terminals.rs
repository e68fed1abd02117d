//! Finds every text that a terminal matches at one place.

use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::primitives::StateID;
use rustc_hash::FxHashSet;
use serde::de::IgnoredAny;
use turnstile_input::Context;
use turnstile_notation::{Ending, Fault, FaultKind, HirKind, TerminalKind};

use crate::DoorCheck;
use crate::look_around::Automaton;

const MAX_NFA_BYTES: usize = 256 << 20;
/// The masks write no longer number, and each of its starts is tried.
const MAX_NUMBER_BYTES: usize = 1024;

pub(super) struct Terminal {
    pub name: String,
    pub kind: Kind,
}

pub(super) enum Kind {
    Pattern(NFA, Ending),
    /// It is the whole of its notation.
    Asserting(Automaton),
    Words(Vec<String>),
    Without(Vec<String>),
    Json(DoorCheck),
}

/// What a terminal makes of the start of a text.
#[derive(Default)]
pub(super) struct Reading {
    /// The lengths that it matches, in ascending order.
    pub ends: Vec<usize>,
    /// How many bytes could still be the start of a match.
    pub reach: usize,
    /// The ranges of bytes that could have come then.
    pub wanted: Vec<(u8, u8)>,
}

impl Terminal {
    pub(super) fn new(terminal: &turnstile_notation::Terminal, context: &Context) -> Result<Self, Fault> {
        let too_large = || Fault::new(FaultKind::Limit, "this pattern is too large to be checked; lower its counts");
        let kind = match &terminal.kind {
            TerminalKind::Pattern(hir, _) if let HirKind::Literal(literal) = hir.kind() => {
                Kind::Words(vec![String::from_utf8_lossy(&literal.0).into_owned()])
            }
            TerminalKind::Pattern(hir, ending) => {
                let config =
                    thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES)).which_captures(WhichCaptures::None);
                Kind::Pattern(NFA::compiler().configure(config).build_from_hir(hir).map_err(|_| too_large())?, *ending)
            }
            TerminalKind::Asserting(source) => Kind::Asserting(
                Automaton::new(&format!(r"\A(?:{source})\z"), false, |same| Some(same.to_owned()))
                    .ok_or_else(too_large)?,
            ),
            TerminalKind::Words(words) => Kind::Words(words.clone()),
            TerminalKind::Control(name) => Kind::Words(vec![name.clone()]),
            TerminalKind::Without(words) => Kind::Without(words.clone()),
            TerminalKind::Json(json) => {
                let door = DoorCheck::grounded(&json.schema, context);
                Kind::Json(door.map_err(|error| Fault::new(FaultKind::Invalid, format!("in a JSON Schema: {error}")))?)
            }
        };
        Ok(Self { name: terminal.name.clone(), kind })
    }

    pub(super) fn read(&self, text: &str) -> Reading {
        self.read_unless(text, |_, _| false)
    }

    /// A pattern that may end anywhere leaves out the ends that follow a state of its automaton, at an offset, that `is_known`.
    pub(super) fn read_unless(&self, text: &str, is_known: impl FnMut(usize, StateID) -> bool) -> Reading {
        let places = || text.char_indices().map(|(at, _)| at).chain([text.len()]);
        let mut reading = Reading::default();
        match &self.kind {
            Kind::Pattern(nfa, ending) => return simulate(nfa, *ending, text.as_bytes(), is_known),
            Kind::Asserting(automaton) => reading.ends.extend(automaton.sweep(text)[text.len()].then_some(text.len())),
            Kind::Words(words) => {
                reading.ends.extend(words.iter().filter(|word| text.starts_with(*word)).map(String::len));
                reading.ends.sort_unstable();
            }
            Kind::Without(words) => {
                reading.ends.extend(places().take_while(|&end| !words.iter().any(|word| text[..end].ends_with(word))))
            }
            Kind::Json(door) => {
                let candidates = json_ends(text);
                reading.reach = candidates.last().copied().unwrap_or(0);
                reading.ends.extend(candidates.into_iter().filter(|&end| door.check(&text[..end]).is_ok()));
            }
        }
        Reading { reach: reading.reach.max(reading.ends.last().copied().unwrap_or(0)), ..reading }
    }
}

/// Where a JSON value at the start of `text` could end.
fn json_ends(text: &str) -> Vec<usize> {
    if text.starts_with(['{', '[', '"']) {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        return Vec::from_iter(values.next().and_then(Result::ok).map(|_| values.byte_offset()));
    }
    let digits = text.bytes().take(MAX_NUMBER_BYTES).take_while(|byte| b"+-.0123456789Ee".contains(byte)).count();
    (1..=digits)
        .chain(["true", "false", "null"].iter().filter(|word| text.starts_with(**word)).map(|word| word.len()))
        .collect()
}

/// Follows all of the automaton's threads at once, in the order in which a backtracking engine would try them.
fn simulate(nfa: &NFA, ending: Ending, text: &[u8], mut is_known: impl FnMut(usize, StateID) -> bool) -> Reading {
    let (mut reading, mut pending) = (Reading::default(), vec![nfa.start_anchored()]);
    let (mut seen, mut edges) = (FxHashSet::default(), Vec::new());
    loop {
        seen.clear();
        edges.clear();
        while let Some(state) = pending.pop() {
            match nfa.state(state) {
                _ if !seen.insert(state) || (ending == Ending::Anywhere && is_known(reading.reach, state)) => {}
                State::ByteRange { trans } => edges.push(*trans),
                State::Sparse(sparse) => edges.extend_from_slice(&sparse.transitions),
                State::Union { alternates } => pending.extend(alternates.iter().rev()),
                State::BinaryUnion { alt1, alt2 } => pending.extend([alt2, alt1]),
                State::Match { .. } => {
                    reading.ends.push(reading.reach);
                    pending.retain(|_| ending == Ending::Anywhere);
                    edges.retain(|_| ending != Ending::First);
                }
                // The compiler makes none of the others from a pattern with no group and no assertion.
                _ => {}
            }
        }
        let byte = text.get(reading.reach);
        pending.extend(
            edges.iter().rev().filter(|edge| byte.is_some_and(|&byte| edge.matches_byte(byte))).map(|edge| edge.next),
        );
        if pending.is_empty() {
            return Reading { wanted: edges.iter().map(|edge| (edge.start, edge.end)).collect(), ..reading };
        }
        reading.reach += 1;
    }
}
