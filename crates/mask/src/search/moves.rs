//! The moves from a place outside quotes, best first. Together they reach every value, in one spelling each.

use turnstile_schema::rules::{Cost, NEVER, NodeId, NumberText, RuleId, types};

use super::{Action, Keep, Moves};
use crate::machine::{Cursor, Kind, Machine, Phase, WORDS};

impl<'a> Machine<'a> {
    pub(super) fn moves(&self, cursor: Cursor) -> Moves<'a> {
        let only = |bytes| vec![(Keep::All, Action::write(bytes))];
        let moves = match cursor.phase {
            Phase::InString => return self.string_moves(cursor),
            Phase::InKey => return self.key_moves(cursor),
            Phase::InNumber => self.number_moves(&cursor),
            Phase::InWord => only(self.word_rest(&cursor)),
            Phase::Colon => only(b":"),
            _ if self.needs_space(&cursor) => only(b" "),
            _ => {
                let by_thread = |index| {
                    self.thread_actions(&cursor, index).into_iter().map(move |action| (Keep::Thread(index), action))
                };
                self.ranked_threads(&cursor).into_iter().flat_map(by_thread).collect()
            }
        };
        Box::new(moves.into_iter())
    }

    fn thread_actions(&self, cursor: &Cursor, index: usize) -> Vec<Action> {
        let (frame, thread) = (self.store.frame(cursor), &self.store.threads[index]);
        let onward = match cursor.phase {
            Phase::Start | Phase::Value => return self.value_actions(thread.want),
            Phase::Key => return vec![Action::write(b"\"")],
            Phase::FirstKey => Action::write(b"\""),
            Phase::FirstItem => Action::BeginItem,
            _ => Action::write(b","),
        };
        let close =
            self.can_close(frame, thread).then(|| Action::write(if frame.kind == Kind::Array { b"]" } else { b"}" }));
        close.into_iter().chain([onward]).collect()
    }

    /// The start of each type that a node has, cheapest first.
    fn value_actions(&self, node: NodeId) -> Vec<Action> {
        let (rules, node) = (self.rules, &self.rules.nodes[node as usize]);
        let alone = node.types.count_ones() == 1;
        let cheapest = |ids: &[RuleId], cost: &dyn Fn(usize) -> Cost| {
            ids.iter().map(|&id| if alone { 0 } else { cost(id as usize) }).min()
        };
        let words = WORDS.iter().filter(|(bit, _)| node.types & types::WORDS & bit != 0);
        let mut starts: Vec<_> = words.map(|(_, word)| (word.len() as Cost, Action::write(word))).collect();
        starts.extend(cheapest(&node.numbers, &|id| rules.numbers[id].cost()).map(|cost| (cost, Action::BeginNumber)));
        starts.extend(cheapest(&node.strings, &|id| rules.strings[id].cost()).map(|cost| (cost, Action::write(b"\""))));
        starts.extend(cheapest(&node.arrays, &|id| rules.arrays[id].cost).map(|cost| (cost, Action::write(b"["))));
        starts.extend(cheapest(&node.objects, &|id| rules.objects[id].cost).map(|cost| (cost, Action::write(b"{"))));
        starts.sort_by_key(|start| start.0);
        starts.into_iter().map(|start| start.1).collect()
    }

    fn number_moves(&self, cursor: &Cursor) -> Vec<(Keep, Action)> {
        let (written, is_loose) = (self.store.lexeme(cursor), self.is_flexible());
        let Some(text) = NumberText::parse(written) else { return Vec::new() };
        let rule = |index: usize| &self.rules.numbers[self.store.strands[index].rule as usize];
        let mut moves = Vec::new();
        for index in self.ranked_strands(cursor, |index| {
            rule(index).completion(written, is_loose).map_or(NEVER, |rest| rest.len() as Cost)
        }) {
            let (rule, keep) = (rule(index), Keep::Strand(index));
            let complete = rule.is_match(&text, is_loose);
            if complete {
                moves.push((keep, Action::EndNumber));
            }
            if cursor.rival.is_none() || !rule.has_other_values(&text, is_loose) {
                moves.extend(
                    rule.completion(written, is_loose).filter(|_| !complete).map(|rest| (keep, Action::write(&rest))),
                );
                continue;
            }
            // A zero comes last in a fraction, where it changes nothing.
            let mut digits = *b"1234567890";
            digits[..if written.contains(&b'.') { 9 } else { 10 }].rotate_left(self.rotation(cursor, 9));
            let admitted = |byte: &&u8| {
                NumberText::parse(&[written, &[**byte]].concat()).is_some_and(|longer| rule.admits(&longer, is_loose))
            };
            moves.extend(digits.iter().chain(b".-").filter(admitted).map(|&byte| (keep, Action::write(&[byte]))));
        }
        moves
    }

    /// Where to start among `choices` characters, so that the members of one container differ early and stay short.
    pub(super) fn rotation(&self, cursor: &Cursor, choices: usize) -> usize {
        let place = self.store.lexeme(cursor).len() as u32;
        (self.store.frame(cursor).count.saturating_sub(1) as usize)
            .checked_div(choices.saturating_pow(place))
            .unwrap_or(0)
            % choices
    }
}
