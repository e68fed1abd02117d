//! Which characters may come right after a terminal.
//!
//! A lexer takes the longest match, so that `FROMx` is a name and not two words. Taken literally that rule leads into dead
//! ends: under `NAME NAME` every text is one name. So it holds only where the grammar ignores a *separator*, such as a space,
//! and never against that separator or what it could go on with. Whatever the rule then forbids can be written after one.

use regex_syntax::hir::{Hir, HirKind};

use super::determinize::codes_of;
use super::{Compiled, Kind, Positions, Result, State, TerminalId, Work};
use crate::bits::BitSet;

impl Compiled {
    /// `sources` are the patterns of terminals.
    pub(super) fn find_guards(&mut self, sources: &[(TerminalId, &Hir)], work: &mut Work) -> Result<()> {
        self.unguarded = [' ', '\t', '\n'].into_iter().find_map(|separator| self.unguarded_by(separator));
        if self.unguarded.is_none() {
            return Ok(());
        }
        // A keyword is not followed by a letter if that reads as a name, even where no name is expected.
        let (keywords, others): (Vec<_>, Vec<_>) = sources.iter().partition(|(_, hir)| is_spelled_out(hir));
        let letters =
            BitSet::from_iter(('a'..='z').chain('A'..='Z').chain(['_']).map(|letter| self.alphabet.of(letter)));
        for &(keyword, _) in keywords {
            let word = self.shortest_text(keyword);
            if word.len() < 2 || !letters.contains(word[0]) {
                continue;
            }
            work.spend(others.len())?;
            let run = |start| word.iter().try_fold(start, |state, &class| self.automata.step(state, class));
            let after = others.iter().filter_map(|(other, _)| run(self.terminal(*other).start()?));
            let matches =
                after.flat_map(|state| self.automata.edges(state)).filter(|edge| self.automata.distance(edge.1) == 0);
            self.terminals[keyword as usize].guard =
                matches.map(|edge| edge.0).filter(|&class| letters.contains(class)).collect();
        }
        Ok(())
    }

    fn unguarded_by(&self, separator: char) -> Option<BitSet> {
        let class = self.alphabet.of(separator);
        let mut ignored = self.ignored.iter().map(|&id| self.terminal(id)).filter(|terminal| {
            let after = terminal.start().and_then(|start| self.automata.step(start, class));
            let mut json = self.terminals.iter().filter(|other| matches!(other.kind, Kind::Json(_)));
            after.is_some_and(|state| self.automata.distance(state) == 0)
                && !json.any(|json| json.first.meets(&terminal.guard))
        });
        ignored.next().map(|terminal| terminal.guard.iter().chain([class]).collect())
    }

    fn shortest_text(&self, terminal: TerminalId) -> Vec<u32> {
        let nearer = |state: State| {
            let edges = self.automata.edges(state).iter();
            edges.copied().find(|edge| self.automata.distance(edge.1) < self.automata.distance(state))
        };
        let edges = std::iter::successors(self.terminal(terminal).start().and_then(nearer), |edge| nearer(edge.1));
        edges.map(|edge| edge.0).collect()
    }

    /// The textbook's FIRST and FOLLOW, over classes. They keep the masks from asking the parser about most tokens.
    pub(super) fn find_follows(&mut self, work: &mut Work) -> Result<()> {
        let Positions { all, starts, .. } = &self.positions;
        let (mut firsts, mut after_rules) = (vec![BitSet::default(); all.len()], vec![BitSet::default(); starts.len()]);
        let (mut has_changed, words) = (true, self.alphabet.count().div_ceil(256));
        while std::mem::take(&mut has_changed) {
            for (id, position) in all.iter().enumerate().skip(Positions::ACCEPT as usize + 1).rev() {
                work.spend((1 + position.terminals.len() + position.calls.len()) * words)?;
                let mut first = BitSet::default();
                let follow = |next: u32, after_rules: &[BitSet]| {
                    let mut follow = firsts[next as usize].clone();
                    if all[next as usize].is_final {
                        follow.add(&after_rules[position.rule as usize]);
                    }
                    follow
                };
                for &(terminal, next) in &position.terminals {
                    first.add(&self.terminals[terminal as usize].first);
                    self.terminals[terminal as usize].follow.add(&follow(next, &after_rules));
                }
                for &(rule, next) in &position.calls {
                    first.add(&firsts[starts[rule as usize] as usize]);
                    let follow = follow(next, &after_rules);
                    has_changed |= after_rules[rule as usize].add(&follow);
                }
                has_changed |= firsts[id].add(&first);
            }
        }

        let (mut any_start, mut ignored_starts) = (BitSet::default(), BitSet::default());
        for terminal in &self.terminals {
            any_start.add(&terminal.first);
            if terminal.is_ignored() {
                ignored_starts.add(&terminal.first);
            }
        }
        for terminal in &mut self.terminals {
            terminal.follow.add(&if terminal.is_ignored() {
                any_start.without(&terminal.guard)
            } else {
                ignored_starts.clone()
            });
        }
        Ok(())
    }
}

/// Whether a pattern is a list of words, each letter of which may come in either case.
fn is_spelled_out(hir: &Hir) -> bool {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.iter().copied().all(is_in_word),
        HirKind::Class(class) => {
            matches!(codes_of(class)[..], [(upper, end), (lower, _), ..] if upper == end && upper + 32 == lower)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().all(is_spelled_out),
        _ => false,
    }
}
