//! Earley's parser, with Aycock and Horspool's rule for what can be empty.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::GrammarCheck;
use super::origins::{Item, Origin, Origins, START};
use super::productions::{Productions, Symbol};

/// The items that a parse may look at, and the bytes that its terminals may read: so many, and so many more for each byte.
const WORK: (usize, usize) = (100_000_000, 1_000);
/// The same for the items that it may hold.
const HELD: (usize, usize) = (10_000_000, 100);
/// At every so many bytes, a terminal stops if an earlier start of it has gone the same way for the same items.
const MEETING_BYTES: usize = 8;

/// The whole text's rule has been read.
const ACCEPTED: Item = (1, START);

/// Why a text does not fit.
#[derive(Default)]
pub(super) struct Failure {
    /// The furthest place between two terminals, those that are expected there, and whether the end is.
    pub place: usize,
    pub expected: Vec<usize>,
    pub may_end: bool,
    /// The terminal that got furthest, with where it started and where it stopped.
    pub furthest: Option<(usize, usize, usize)>,
    pub is_too_much_work: bool,
}

impl GrammarCheck {
    pub(super) fn parse(&self, text: &str) -> Result<(), Failure> {
        let Productions { symbols, starts, .. } = &self.productions;
        let (mut ahead, mut origins, mut failure) =
            (BTreeMap::from([(0, vec![(0, START)])]), Origins::new(symbols), Failure::default());
        let (mut seen, mut readers, mut met) = (FxHashSet::default(), FxHashMap::default(), FxHashSet::default());
        let (mut work, mut held) = (0, 1);
        let within_limits = |work: usize, held: usize| match work > WORK.0 + WORK.1 * text.len()
            || held > HELD.0 + HELD.1 * text.len()
        {
            true => Err(Failure { is_too_much_work: true, ..Failure::default() }),
            false => Ok(()),
        };
        while let Some((place, mut pending)) = ahead.pop_first() {
            let mut scanning = BTreeMap::<usize, Vec<Item>>::new();
            held -= pending.len();
            seen.clear();
            origins.next_place();
            while let Some(item @ (dot, origin)) = pending.pop() {
                work += 1;
                within_limits(work + origins.work, held + origins.held + met.len() + pending.len())?;
                if !seen.insert(item) {
                    continue;
                }
                match symbols[dot] {
                    Symbol::Terminal(terminal) => scanning.entry(terminal).or_default().push(item),
                    Symbol::Rule(rule) if origins.wait(item, rule) => {
                        pending.extend(starts[rule].iter().map(|&start| (start, Origin::Here(rule))))
                    }
                    Symbol::Rule(_) => {}
                    Symbol::End(_) => pending.extend_from_slice(origins.sequel(origin)),
                }
                pending.extend(self.productions.can_be_empty(symbols[dot]).then_some((dot + 1, origin)));
            }
            let may_end = seen.contains(&ACCEPTED);
            if may_end && place == text.len() {
                return Ok(());
            }
            (failure.place, failure.expected, failure.may_end) = (place, scanning.keys().copied().collect(), may_end);

            let expected = scanning.iter().map(|(terminal, items)| (terminal, Some(items)));
            for (&terminal, items) in expected.chain(self.ignored.iter().map(|terminal| (terminal, None))) {
                let mut reader = None;
                let reading = self.terminals[terminal].read_unless(&text[place..], |offset, state| {
                    let Some(items) = items.filter(|_| offset > 0 && (place + offset).is_multiple_of(MEETING_BYTES))
                    else {
                        return false;
                    };
                    let reader = *reader.get_or_insert_with(|| {
                        let mut key = Vec::from_iter(items.iter().map(|&(dot, origin)| (dot, origins.settled(origin))));
                        key.sort_unstable();
                        key.dedup();
                        let number = readers.len();
                        *readers.entry(key).or_insert_with_key(|key| {
                            held += key.len();
                            number
                        })
                    });
                    !met.insert((reader, place + offset, state))
                });
                work += reading.reach;
                if failure.furthest.is_none_or(|furthest| place + reading.reach > furthest.2) {
                    failure.furthest = Some((terminal, place, place + reading.reach));
                }
                // What is ignored is taken at its longest, and leaves the items as they are.
                let ends = &reading.ends[reading.ends.partition_point(|&end| end == 0)..];
                let (ends, going_on) = match (items, ends) {
                    (_, []) => continue,
                    (Some(items), _) => (ends, Vec::from_iter(items.iter().map(|&(dot, origin)| (dot + 1, origin)))),
                    (None, _) => (
                        &ends[ends.len() - 1..],
                        scanning.values().flatten().copied().chain(may_end.then_some(ACCEPTED)).collect(),
                    ),
                };
                let going_on = Vec::from_iter(going_on.into_iter().map(|(dot, origin)| (dot, origins.settled(origin))));
                held += ends.len() * going_on.len();
                within_limits(work, held)?;
                ends.iter().for_each(|end| ahead.entry(place + end).or_default().extend_from_slice(&going_on));
            }
        }
        Err(failure)
    }
}
