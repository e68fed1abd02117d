//! Finds how far an automaton runs on without a say: a set of characters, and a length up to which every string of them
//! stays alive.
//!
//! `[a-z_]+` is one such stretch without end, and a UUID is five short ones. The tokens inside a stretch come from set
//! algebra, so only those that leave it have to be walked.

use smallvec::SmallVec;
use turnstile_schema::rules::{Dfa, State};
use turnstile_vocab::internal::ByteSet;

use super::string_sets::StringSets;
use crate::character::{Decoded, Partial};

/// How many characters ahead a stretch is followed. Longer tokens are few, and are walked.
const HORIZON: u64 = 48;

/// The bytes that start a plain character of each of an automaton's classes. A lead byte may be in several.
pub(super) fn bytes_by_class(dfa: &Dfa) -> Vec<ByteSet> {
    let mut bytes = vec![ByteSet::EMPTY; dfa.successors(Dfa::DEAD).len()];
    for (codes, class) in dfa.classes_in(0x20..=0x7F) {
        bytes[class] |= codes.map(|code| code as u8).filter(|byte| !b"\"\\".contains(byte)).collect();
    }
    for lead in 0xC2..=0xF4 {
        if let Some(Decoded::Partial(partial)) = Partial::None.feed(lead) {
            partial.codes().flat_map(|codes| dfa.classes_in(codes)).for_each(|(_, class)| bytes[class].insert(lead));
        }
    }
    bytes
}

pub(super) struct Stretch {
    /// The first bytes of its characters.
    pub bytes: ByteSet,
    /// Every string of at most this many of them stays alive.
    pub length: u64,
    /// Whether every longer one dies.
    pub exact: bool,
    /// The other bytes that may follow such a string.
    pub exits: ByteSet,
}

impl Stretch {
    pub(super) fn new(dfa: &Dfa, start: State, classes: &[ByteSet], sets: &StringSets) -> Self {
        let mut bytes = classes.iter().fold(ByteSet::EMPTY, |all, &class| all | class);
        loop {
            match Self::over(bytes, dfa, start, classes, sets) {
                Ok(stretch) => return stretch,
                Err(troublesome) => bytes = bytes & !troublesome,
            }
        }
    }

    /// The stretch over `bytes`, or some of them that it is better off without.
    fn over(bytes: ByteSet, dfa: &Dfa, start: State, classes: &[ByteSet], sets: &StringSets) -> Result<Self, ByteSet> {
        let mut level: SmallVec<[State; 8]> = SmallVec::from_slice(&[start]);
        let (mut visited, mut alive) = (vec![false; dfa.state_count()], ByteSet::of(b"\\"));
        for length in 0.. {
            let (mut next, mut deadly) = (SmallVec::<[State; 8]>::new(), ByteSet::EMPTY);
            for &state in &level {
                visited[state as usize] = true;
                for (&class, &successor) in classes.iter().zip(dfa.successors(state)) {
                    if successor == Dfa::DEAD {
                        deadly |= class & bytes;
                    } else {
                        alive |= class;
                        next.extend((!(class & bytes).is_empty()).then_some(successor));
                    }
                }
            }
            let stretch = |length, exact| Ok(Self { bytes, length, exact, exits: alive & !bytes });
            if next.is_empty() {
                return stretch(length, true);
            } else if !deadly.is_empty() {
                // Either the tokens that hold these bytes are walked, or all that are longer than this.
                let holding: usize = deadly.iter().map(|byte| sets.weights[usize::from(byte)]).sum();
                let longer = sets.longer.get(length as usize + 1).copied().unwrap_or(0);
                return if length == 0 || holding < longer { Err(deadly) } else { stretch(length, false) };
            } else if next.iter().all(|&state| visited[state as usize]) {
                return stretch(u64::MAX, true);
            } else if length == HORIZON {
                return stretch(length, false);
            }
            next.sort_unstable();
            next.dedup();
            level = next;
        }
        Err(bytes)
    }
}
