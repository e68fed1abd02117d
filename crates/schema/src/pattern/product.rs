//! Intersection and difference of automata.

use super::dfa::{Dfa, State, Table};
use super::too_many_states;
use crate::refusal::Result;
use crate::term::Interner;

/// The strings of `first` that `second` accepts, or that it rejects if `wanted` is false.
pub(super) fn product(first: &Dfa, second: &Dfa, wanted: bool, max_states: usize) -> Result<Dfa> {
    let (alphabet, pairs) = first.alphabet.refined(&second.alphabet);
    let mut table = Table { classes: alphabet.len(), next: Vec::new(), accepting: Vec::new() };
    let mut states: Interner<(State, State)> = [(first.start(), second.start())].into_iter().collect();
    while let Some(&(a, b)) = states.get_index(table.accepting.len()) {
        table.accepting.push(first.is_accepting(a) && second.is_accepting(b) == wanted);
        for &(class_a, class_b) in &pairs {
            let (a, b) = (first.table.step(a, class_a), second.table.step(b, class_b));
            let hopeless = a == Dfa::DEAD || (wanted && b == Dfa::DEAD);
            table.next.push(states.insert_full(if hopeless { (Dfa::DEAD, Dfa::DEAD) } else { (a, b) }).0 as State);
        }
        if states.len() > max_states {
            return Err(too_many_states(max_states));
        }
    }
    Ok(Dfa::new(alphabet, &table))
}
