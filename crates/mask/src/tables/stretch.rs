//! Finds how far an automaton runs on without a say: a set of characters, and a length up to which every string of them
//! stays alive.
//!
//! `[a-z_]+` is one such stretch without end, and a UUID is five short ones. The tokens inside a stretch come from set
//! algebra, so only those that leave it have to be walked.

use smallvec::SmallVec;
use turnstile_schema::rules::State;
use turnstile_vocab::internal::ByteSet;

use super::Spot;
use super::string_sets::StringSets;

/// How many characters ahead a stretch is followed. Longer tokens are few, and are walked.
const HORIZON: u64 = 48;

/// A byte is rare if less than one token in so many holds it after its first.
const RARE: usize = 150;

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
    /// The stretch that follows one character from `spot`, which leads to `start`.
    pub(super) fn new(spot: &Spot, start: State, classes: &[ByteSet], sets: &StringSets) -> Self {
        let mut bytes = classes.iter().fold(ByteSet::EMPTY, |all, &class| all | class);
        loop {
            match Self::over(bytes, spot, start, classes, sets) {
                Ok(stretch) => return stretch,
                Err(troublesome) => bytes = bytes & !troublesome,
            }
        }
    }

    /// The stretch over `bytes`, or some of them that it is better off without.
    fn over(
        bytes: ByteSet,
        spot: &Spot,
        start: State,
        classes: &[ByteSet],
        sets: &StringSets,
    ) -> Result<Self, ByteSet> {
        let dfa = spot.dfa();
        let mut level: SmallVec<[State; 8]> = SmallVec::from_slice(&[start]);
        let (mut visited, mut alive) = (vec![false; dfa.state_count()], ByteSet::of(b"\\"));
        if spot.length.is_none() && !dfa.is_mortal(start) {
            return Ok(Self { bytes, length: u64::MAX, exact: true, exits: alive });
        }
        // The bytes that lead elsewhere than the commonest class does.
        let weight = |bytes: ByteSet| bytes.iter().map(|byte| sets.weights[usize::from(byte)]).sum::<usize>();
        let (commonest, mut straying) =
            ((0..classes.len()).max_by_key(|&class| weight(classes[class] & bytes)).unwrap_or(0), ByteSet::EMPTY);
        for length in 0.. {
            let (mut next, mut deadly) = (SmallVec::<[State; 8]>::new(), ByteSet::EMPTY);
            for &state in &level {
                visited[state as usize] = true;
                for (&class, &successor) in classes.iter().zip(dfa.successors(state)) {
                    if !spot.is_open(successor, length + 2) {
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
                // Either the tokens that hold these bytes are walked, or those with a rare byte that led here, or all
                // that are longer than this.
                let rare: ByteSet = straying
                    .iter()
                    .filter(|&byte| sets.weights[usize::from(byte)] < sets.characters.len() / RARE)
                    .collect();
                let dropped = if rare.is_empty() || weight(deadly) <= weight(rare) { deadly } else { rare };
                let longer = sets.longer_than(length + 1, u64::MAX).len();
                return if length == 0 || weight(dropped) < longer { Err(dropped) } else { stretch(length, false) };
            } else if spot.length.is_none() && next.iter().all(|&state| visited[state as usize]) {
                return stretch(u64::MAX, true);
            } else if length == HORIZON {
                return stretch(length, false);
            }
            for successors in level.iter().map(|&state| dfa.successors(state)) {
                let others =
                    classes.iter().zip(successors).filter(|(_, successor)| **successor != successors[commonest]);
                others.for_each(|(&class, _)| straying |= class & bytes);
            }
            next.sort_unstable();
            next.dedup();
            level = next;
        }
        Err(bytes)
    }
}
