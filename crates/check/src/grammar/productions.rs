//! Writes a grammar out in plain BNF.

use turnstile_notation::{Expr, Fault, FaultKind, Rules};

use super::terminals::Terminal;

const MAX_SYMBOLS: usize = 1 << 21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symbol {
    Terminal(usize),
    Rule(usize),
    /// Of a production of this rule.
    End(usize),
}

/// The grammar in plain BNF.
pub(super) struct Productions {
    /// All productions, one after another. The first is the whole text's.
    pub symbols: Vec<Symbol>,
    /// Where those of each rule start.
    pub starts: Vec<Vec<usize>>,
    empty_rules: Vec<bool>,
    empty_terminals: Vec<bool>,
}

impl Productions {
    pub(super) fn new(rules: &Rules, terminals: &[Terminal]) -> Result<Self, Fault> {
        let mut this = Self {
            symbols: vec![Symbol::Rule(0), Symbol::End(usize::MAX)],
            starts: vec![Vec::new(); rules.rules.len()],
            empty_rules: Vec::new(),
            empty_terminals: terminals.iter().map(|terminal| !terminal.read("").ends.is_empty()).collect(),
        };
        for (number, rule) in rules.rules.iter().enumerate() {
            let body = this.symbol(&rule.body).map_err(|fault| fault.at(rule.line))?;
            this.add(number, &[body]);
        }
        this.empty_rules = vec![false; this.starts.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for rule in 0..this.starts.len() {
                let is_empty = |&start: &usize| {
                    matches!(
                        this.symbols[start..].iter().find(|symbol| !this.can_be_empty(**symbol)),
                        Some(Symbol::End(_))
                    )
                };
                if !this.empty_rules[rule] && this.starts[rule].iter().any(is_empty) {
                    (this.empty_rules[rule], has_changed) = (true, true);
                }
            }
        }
        Ok(this)
    }

    pub(super) fn can_be_empty(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Terminal(terminal) => self.empty_terminals[terminal],
            Symbol::Rule(rule) => self.empty_rules[rule],
            Symbol::End(_) => false,
        }
    }

    fn add(&mut self, rule: usize, symbols: &[Symbol]) {
        self.starts[rule].push(self.symbols.len());
        self.symbols.extend(symbols.iter().chain([&Symbol::End(rule)]));
    }

    fn new_rule<'a>(&mut self, productions: impl IntoIterator<Item = &'a [Symbol]>) -> Symbol {
        self.starts.push(Vec::new());
        productions.into_iter().for_each(|symbols| self.add(self.starts.len() - 1, symbols));
        Symbol::Rule(self.starts.len() - 1)
    }

    fn symbol(&mut self, expr: &Expr) -> Result<Symbol, Fault> {
        let parts = expr.parts().iter().map(|part| self.symbol(part)).collect::<Result<Vec<_>, _>>()?;
        Ok(match *expr {
            Expr::Terminal(terminal) => Symbol::Terminal(terminal),
            Expr::Rule(rule) => Symbol::Rule(rule),
            Expr::Sequence(_) => self.new_rule([&parts[..]]),
            Expr::Choice(_) => self.new_rule(parts.chunks(1)),
            Expr::Repeat(_, least, most) => {
                if self.symbols.len() + 4 * most.unwrap_or(least) as usize > MAX_SYMBOLS {
                    return Err(Fault::new(FaultKind::Limit, "its counts are too large to be written out"));
                }
                let more = match most {
                    Some(most) => (least..most)
                        .fold(None, |rest, _| Some(self.new_rule([&[][..], &[&parts[..], rest.as_slice()].concat()]))),
                    None => Some(self.new_rule([&[][..], &[Symbol::Rule(self.starts.len()), parts[0]]])),
                };
                self.new_rule([&[&vec![parts[0]; least as usize], more.as_slice()].concat()[..]])
            }
        })
    }
}
