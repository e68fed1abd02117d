//! The one timing loop that every engine goes through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use turnstile_mask::TokenId;

use crate::cases::{Case, Source};

pub trait Engine {
    type Grammar;
    type Matcher<'g>;

    /// `None` if the engine refuses it.
    fn compile(&self, source: &Source) -> Option<Self::Grammar>;

    fn start<'g>(&self, grammar: &'g Self::Grammar) -> Self::Matcher<'g>;

    /// Fills the whole bitmask, and says whether it allows `token`.
    fn mask_allows(&mut self, matcher: &mut Self::Matcher<'_>, token: TokenId) -> bool;

    fn advance(&self, matcher: &mut Self::Matcher<'_>, token: TokenId) -> bool;
}

pub struct Step {
    pub time: Duration,
    /// The document, and the token in it.
    pub place: (usize, usize),
}

/// The times of a case that an engine passes.
pub struct Run {
    pub first_mask: Duration,
    pub steps: Vec<Step>,
    pub total: Duration,
}

type Timer = Box<dyn FnMut(&Case) -> Option<Run>>;

pub struct Contestant {
    pub name: &'static str,
    pub set_up: Duration,
    /// By case, and `None` where it does not pass.
    pub runs: Vec<Option<Run>>,
    time: Timer,
}

impl Contestant {
    pub fn new<E: Engine + 'static>(name: &'static str, set_up: Duration, mut engine: E) -> Self {
        // A peer that panics on a schema has not passed it.
        let time = move |case: &Case| catch_unwind(AssertUnwindSafe(|| time(&mut engine, case))).ok().flatten();
        Self { name, set_up, runs: Vec::new(), time: Box::new(time) }
    }

    pub fn run(&mut self, cases: &[Case]) {
        self.runs.extend(cases.iter().map(&mut self.time));
    }
}

fn time<E: Engine>(engine: &mut E, case: &Case) -> Option<Run> {
    let mut steps = Vec::with_capacity(case.documents.iter().map(|(tokens, _)| tokens.len()).sum());
    let start = Instant::now();
    let grammar = engine.compile(&case.source)?;
    let mut first = engine.start(&grammar);
    engine.mask_allows(&mut first, 0);
    let first_mask = start.elapsed();
    drop(first);
    for (document, (tokens, valid)) in case.documents.iter().enumerate() {
        let mut matcher = engine.start(&grammar);
        let mut before = Instant::now();
        let admitted = tokens.iter().enumerate().all(|(position, &token)| {
            // Nothing follows the end id, so no engine is asked to take it.
            let is_end = position + 1 == tokens.len();
            let allowed = engine.mask_allows(&mut matcher, token) && (is_end || engine.advance(&mut matcher, token));
            let now = Instant::now();
            steps.push(Step { time: now - std::mem::replace(&mut before, now), place: (document, position) });
            allowed
        });
        if admitted != *valid {
            return None;
        }
    }
    drop(grammar);
    Some(Run { first_mask, steps, total: start.elapsed() })
}

pub fn has_bit(mask: &[u32], token: TokenId) -> bool {
    std::hint::black_box(mask).get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}
