//! Matches a pattern that has look-arounds in linear time. The validator would backtrack, and give up on a long text.
//!
//! Each look-around is cut out as a pattern of its own, and leaves an empty group behind. One sweep over the text finds
//! every place where it holds: from the start for a look-behind, and from the end for a look-ahead. The outer automaton may
//! then pass its group only at those places. So `a(?!b)` on `aab` is `a()`, with the group open at 0, 1 and 3.

use jsonschema::{Keyword, ValidationError};
use regex_automata::PatternID;
use regex_automata::nfa::thompson::{self, NFA, State};
use regex_automata::util::look::{Look, LookMatcher};
use serde_json::Value;
use turnstile_input::internal::Flags;

use crate::patterns::{pieces, respell};
use crate::wording::{shortened, shown};

/// It stands in for `pattern` where that is matched here.
pub(crate) const KEYWORD: &str = "x-turnstile-pattern";
const OPENINGS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];
/// How the name of a group that stands for a look-around starts.
const GROUP: &str = "turnstile_look_";
const MOST_LOOK_AROUNDS: usize = 512;
const MOST_BYTES: usize = 10 << 20;

pub(crate) struct Pattern {
    written: String,
    automaton: Automaton,
}

pub(crate) struct Automaton {
    /// For each state, what leads on from it and to where. The edges of a look-ahead point backwards.
    edges: Vec<Vec<(Step, usize)>>,
    sources: Vec<usize>,
    goals: Vec<usize>,
    is_backwards: bool,
    /// Each with whether it has to match.
    look_arounds: Vec<(Automaton, bool)>,
}

#[derive(Clone, Copy)]
enum Step {
    Bytes(u8, u8),
    Free,
    Anchor(Look),
    LookAround(usize),
}

impl Pattern {
    /// `None` if the validator needs no backtracking for it, or it cannot do without, as with a back-reference.
    pub(crate) fn new(written: &str) -> Option<Self> {
        let respelled = respell(written);
        let count = OPENINGS.iter().map(|opening| respelled.matches(opening).count()).sum::<usize>();
        let automaton = (!written.contains(GROUP) && (1..=MOST_LOOK_AROUNDS).contains(&count)).then(|| {
            Automaton::new(&respelled, false, |ecma| Some(jsonschema_regex::to_rust_regex(ecma).ok()?.into_owned()))
        })??;
        Some(Self { written: written.to_owned(), automaton })
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn is_valid(&self, value: &'i Value) -> bool {
        value.as_str().is_none_or(|text| self.automaton.sweep(text).contains(&true))
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        let (pattern, value) = (shortened(&self.written, 200), shown(value));
        Err(ValidationError::custom(format!("The value must match the pattern {pattern}, but it is {value}.")))
    }
}

impl Automaton {
    /// `translate` gives a pattern without look-arounds in the syntax of the `regex` crate.
    pub(crate) fn new(pattern: &str, is_backwards: bool, translate: fn(&str) -> Option<String>) -> Option<Self> {
        let (mut plain, mut look_arounds) = (String::new(), Vec::new());
        let (mut pieces, mut flags) = (pieces(pattern), Flags::default());
        while let Some((at, piece, in_class)) = pieces.next() {
            let Some(opening) = OPENINGS.iter().find(|opening| !in_class && pattern[at..].starts_with(**opening))
            else {
                plain += piece;
                flags.pass(if in_class { "" } else { &pattern[at..] });
                continue;
            };
            let mut depth = 1;
            let (end, ..) = pieces.find(|&(_, piece, in_class)| {
                depth += if in_class { 0 } else { i32::from(piece == "(") - i32::from(piece == ")") };
                depth == 0
            })?;
            plain += &format!("(?<{GROUP}{}>)", look_arounds.len());
            let inner = format!("(?{}:{})", flags.on(), &pattern[at + opening.len()..end]);
            look_arounds.push((Self::new(&inner, !opening.contains('<'), translate)?, opening.ends_with('=')));
        }
        let config = thompson::Config::new().nfa_size_limit(Some(MOST_BYTES));
        let nfa = NFA::compiler().configure(config).build(&translate(&plain)?).ok()?;

        let (mut edges, mut matches) = (vec![Vec::new(); nfa.states().len()], Vec::new());
        for (from, state) in nfa.states().iter().enumerate() {
            matches.extend(matches!(state, State::Match { .. }).then_some(from));
            for (step, to) in steps(&nfa, state)? {
                let (from, to) = if is_backwards { (to, from) } else { (from, to) };
                edges[from].push((step, to));
            }
        }
        let start = vec![nfa.start_anchored().as_usize()];
        let (sources, goals) = if is_backwards { (matches, start) } else { (start, matches) };
        Some(Self { edges, sources, goals, is_backwards, look_arounds })
    }

    /// For each place in `text`, whether a match ends there, or for a look-ahead starts there.
    pub(crate) fn sweep(&self, text: &str) -> Vec<bool> {
        let found = Vec::from_iter(self.look_arounds.iter().map(|(inner, _)| inner.sweep(text)));
        let (bytes, anchors) = (text.as_bytes(), LookMatcher::new());
        let (mut reached, mut visited_at) = (vec![false; bytes.len() + 1], vec![usize::MAX; self.edges.len()]);
        let (mut now, mut next) = (Vec::<usize>::new(), Vec::new());
        for count in 0..=bytes.len() {
            let at = if self.is_backwards { bytes.len() - count } else { count };
            let byte = bytes.get(if self.is_backwards { at.wrapping_sub(1) } else { at });
            now.extend(self.sources.iter().filter(|_| text.is_char_boundary(at)));
            while let Some(state) = now.pop() {
                if std::mem::replace(&mut visited_at[state], at) == at {
                    continue;
                }
                for &(step, to) in &self.edges[state] {
                    match step {
                        Step::Bytes(first, last) if byte.is_some_and(|byte| (first..=last).contains(byte)) => {
                            next.push(to)
                        }
                        Step::Free => now.push(to),
                        Step::Anchor(look) if anchors.matches(look, bytes, at) => now.push(to),
                        Step::LookAround(index) if found[index][at] == self.look_arounds[index].1 => now.push(to),
                        _ => {}
                    }
                }
            }
            reached[at] = self.goals.iter().any(|&goal| visited_at[goal] == at);
            std::mem::swap(&mut now, &mut next);
        }
        reached
    }
}

/// The edges from one state. The compiler makes no dense states.
fn steps(nfa: &NFA, state: &State) -> Option<Vec<(Step, usize)>> {
    let on_bytes = |edge: &thompson::Transition| (Step::Bytes(edge.start, edge.end), edge.next.as_usize());
    Some(match state {
        State::ByteRange { trans } => vec![on_bytes(trans)],
        State::Sparse(sparse) => sparse.transitions.iter().map(on_bytes).collect(),
        State::Look { look, next } => vec![(Step::Anchor(*look), next.as_usize())],
        State::Union { alternates } => alternates.iter().map(|next| (Step::Free, next.as_usize())).collect(),
        State::BinaryUnion { alt1, alt2 } => vec![(Step::Free, alt1.as_usize()), (Step::Free, alt2.as_usize())],
        State::Capture { next, group_index, .. } => {
            let name = nfa.group_info().to_name(PatternID::ZERO, group_index.as_usize());
            let index = name.and_then(|name| name.strip_prefix(GROUP)?.parse().ok());
            vec![(index.map_or(Step::Free, Step::LookAround), next.as_usize())]
        }
        State::Fail | State::Match { .. } => Vec::new(),
        State::Dense(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    fn random_pattern(rng: &mut StdRng, depth: usize) -> String {
        let part = |rng: &mut StdRng| match rng.random_range(0..if depth == 0 { 2 } else { 5 }) {
            0 => (*["a", "b", "é", ".", r"\w", "[^a(]", r"\(", "a*", ".+", "b?"].choose(rng).unwrap()).to_owned(),
            1 => (*["^", "$", r"\b", r"\B", "(?<=a)", "(?<!é)", "(?<![ab]b)", " "].choose(rng).unwrap()).to_owned(),
            2 => format!(
                "({}{}|a{}){}",
                ["", "?i:", "?-i:"].choose(rng).unwrap(),
                random_pattern(rng, depth - 1),
                random_pattern(rng, 0),
                ["", "{2}"][rng.random_range(0..2)]
            ),
            other => format!("{}{})", OPENINGS[other - 3], random_pattern(rng, depth - 1)),
        };
        (0..rng.random_range(1..4)).map(|_| part(rng)).collect()
    }

    #[test]
    fn flags_reach_into_look_arounds() {
        for (written, is_valid) in [("(?i)^(?!admin)", false), ("((?i)x)?^(?!admin)", true), ("(?s)^(?!.*x)", false)] {
            assert_eq!(Pattern::new(written).unwrap().is_valid(&json!("Admin\nx")), is_valid, "{written}");
        }
    }

    #[test]
    fn it_agrees_with_backtracking() {
        let (mut rng, mut verdicts) = (StdRng::seed_from_u64(1), [0, 0]);
        for _ in 0..300 {
            let written = random_pattern(&mut rng, 2);
            let Some(pattern) = Pattern::new(&written) else { continue };
            let backtracking = jsonschema::validator_for(&json!({"pattern": respell(&written)})).unwrap();
            for length in 0..24 {
                let text = json!(String::from_iter(
                    (0..length % 6).map(|_| ['a', 'b', 'A', 'é', ' ', '('].choose(&mut rng).unwrap())
                ));
                assert_eq!(pattern.is_valid(&text), backtracking.is_valid(&text), "{written} on {text}");
                verdicts[usize::from(pattern.is_valid(&text))] += 1;
            }
        }
        assert!(verdicts.iter().all(|&count| count > 500), "{verdicts:?}");
    }
}
