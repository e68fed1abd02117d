//! Turns rules into tables, from which everything that cannot be finished has been removed.

mod alphabet;
mod automata;
mod boundaries;
mod determinize;
mod positions;
mod terminals;

use turnstile_notation::{Fault, FaultKind, Rules};
use turnstile_schema::Limits;

pub use alphabet::{Alphabet, Class};
pub use automata::{Automata, State};
pub(crate) use positions::{PositionId, Positions, RuleId};

use crate::bits::BitSet;
use terminals::Builder;

/// The position of a terminal in [`Compiled::terminals`].
pub type TerminalId = u32;

/// The length of the shortest text of something that has none.
pub(crate) const NEVER: u32 = u32::MAX;

/// The characters that a JSON value can start with.
pub const JSON_STARTS: &str = "{[\"-0123456789tfn";

type Result<T> = std::result::Result<T, Fault>;

/// A grammar's tables.
pub struct Compiled {
    /// The classes that its automata step on.
    pub alphabet: Alphabet,
    /// Those of all terminals.
    pub automata: Automata,
    /// They are not the notation's: some are fused, and some split.
    pub terminals: Vec<Terminal>,
    pub(crate) positions: Positions,
    pub(crate) ignored: Vec<TerminalId>,
    /// The classes that may always follow a lexeme, if a longer match can rule others out.
    pub(crate) unguarded: Option<BitSet>,
}

/// A terminal, which never matches the empty text. One that could is optional wherever it stands.
pub struct Terminal {
    /// What it matches.
    pub kind: Kind,
    /// The classes that it can start with.
    pub first: BitSet,
    /// Those that it has anywhere.
    pub(crate) used: BitSet,
    /// Those that may come after it.
    pub(crate) follow: BitSet,
    /// Those that may not, whatever is expected.
    pub(crate) guard: BitSet,
    /// The characters in its shortest text.
    pub(crate) length: u32,
    is_optional: bool,
}

/// What a terminal matches.
pub enum Kind {
    /// What its automaton accepts from this state.
    Lexeme(State),
    /// The same, which the parser never sees.
    Ignored(State),
    /// The control token that is written so, which is on this line.
    Control(String, usize),
    /// The JSON of the notation's terminal of this number.
    Json(usize),
}

impl Compiled {
    pub(crate) fn new(rules: &Rules, excluded: &BitSet, limits: &Limits) -> Result<Self> {
        let mut builder = Builder::new(rules, excluded, limits)?;
        let bodies = builder.lower_rules()?;
        let ignored = builder.split_ignored()?;
        let positions = Positions::new(rules, &bodies, &builder.terminals, &mut builder.work)?;
        if positions.is_empty_language() {
            return Err(builder.why_empty(&bodies, &positions));
        }
        let (sources, Builder { alphabet, automata, terminals, mut work, .. }) = (builder.sources(), builder);
        let mut compiled = Self { alphabet, automata, terminals, positions, ignored, unguarded: None };
        compiled.find_guards(&sources, &mut work)?;
        compiled.find_follows(&mut work)?;
        Ok(compiled)
    }

    pub(crate) fn terminal(&self, id: TerminalId) -> &Terminal {
        &self.terminals[id as usize]
    }

    /// The terminal that a state of an automaton belongs to.
    pub(crate) fn terminal_of(&self, state: State) -> &Terminal {
        self.terminal(self.automata.terminal(state))
    }

    pub(crate) fn heap_size(&self) -> usize {
        let sets = |terminal: &Terminal| [&terminal.first, &terminal.used, &terminal.follow].map(BitSet::heap_size);
        let terminals = size_of_val(&self.terminals[..]) + self.terminals.iter().flat_map(sets).sum::<usize>();
        terminals + self.automata.heap_size() + self.positions.heap_size()
    }
}

impl Terminal {
    /// Where its automaton starts, if it has one.
    pub fn start(&self) -> Option<State> {
        if let Kind::Lexeme(start) | Kind::Ignored(start) = self.kind { Some(start) } else { None }
    }

    pub(crate) fn is_ignored(&self) -> bool {
        matches!(self.kind, Kind::Ignored(_))
    }
}

/// What is left of the steps that compiling may take.
struct Work(usize);

impl Work {
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 > 0 {
            Ok(())
        } else {
            Err(limit("compiling this takes too much work; lower its counts, or write it more simply"))
        }
    }
}

fn limit(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Limit, message)
}

/// The length of two texts together. A sum that is only very large stays below [`NEVER`].
pub(crate) fn plus(first: u32, second: u32) -> u32 {
    if first == NEVER || second == NEVER { NEVER } else { first.saturating_add(second).min(NEVER - 1) }
}
