//! The report's tables for a paper or a spreadsheet.

use crate::diagnosis::Cause;
use crate::summary::each_pair;
use crate::{ArmSummary, Estimate, Rates};

/// A table, whose first row is its heading. Its first two columns hold names, and the others numbers.
pub struct Export {
    /// For its files.
    pub name: &'static str,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
}

/// A table with nothing to show has only its heading.
pub fn exports(arms: &[ArmSummary]) -> [Export; 4] {
    let named = |arm: &ArmSummary| [arm.provenance.model.clone(), arm.arm.clone()].into_iter();
    let estimate = |Estimate { value, interval: [low, high] }| [value, low, high].map(|number| format!("{number:.4}"));
    let rate = |rates: &Rates, name, value| Estimate { value, interval: rates.intervals[name] };
    let with_ends = |name: &str| [name.to_owned(), format!("{name} low"), format!("{name} high")];
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));

    let measures = ["conformity", "exact match", "per-field accuracy", "with extraction", "types forgiven"];
    let heading =
        words(&["model", "arm", "cases", "seeds"]).into_iter().chain(measures.into_iter().flat_map(with_ends));
    let rates = arms.iter().map(|arm| {
        let (strict, tolerant) = (&arm.scores.strict, &arm.scores.tolerant);
        let estimates = [
            rate(strict, "conformity", strict.conformity),
            rate(strict, "exact_match", strict.exact_match),
            rate(strict, "per_field_accuracy", strict.per_field_accuracy),
            rate(tolerant, "exact_match", tolerant.exact_match),
            arm.types_forgiven,
        ];
        named(arm)
            .chain([arm.scores.cases, arm.repeats].map(|count| count.to_string()))
            .chain(estimates.into_iter().flat_map(estimate))
            .collect()
    });
    let pairs = each_pair(arms).map(|(arm, versus)| {
        let pairing = &versus.strict;
        let difference = estimate(Estimate { value: pairing.difference, interval: pairing.interval });
        let counts = [&pairing.gained, &pairing.lost].map(|cases| cases.len().to_string());
        let p_values = [pairing.p_value, pairing.corrected_p_value]
            .map(|p| if p < 1e-4 { format!("{p:.1e}") } else { format!("{p:.4}") });
        [arm.label.clone(), versus.label.clone()].into_iter().chain(difference).chain(counts).chain(p_values).collect()
    });
    let causes = arms.iter().map(|arm| named(arm).chain(arm.causes.values().map(ToString::to_string)).collect());
    let rescues = arms.iter().filter_map(|arm| {
        let it = arm.of_rejected.as_ref()?;
        Some(
            named(arm)
                .chain(
                    [it.rejected, it.right, it.wrong_and_reported, it.wrong_in_silence].map(|count| count.to_string()),
                )
                .collect(),
        )
    });
    [
        Export::new("rates", heading.collect(), rates),
        Export::new(
            "pairs",
            words(&["A", "B", "difference", "low", "high", "A ahead", "B ahead", "p", "corrected p"]),
            pairs,
        ),
        Export::new("causes", words(&[&["model", "arm"][..], &Cause::ALL.map(Cause::words)].concat()), causes),
        Export::new(
            "rejected",
            words(&["model", "arm", "rejected", "right", "wrong and reported", "wrong in silence"]),
            rescues,
        ),
    ]
}

impl Export {
    fn new(name: &'static str, heading: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self { name, rows: [heading].into_iter().chain(rows).collect() }
    }

    /// A `tabular` that needs no package.
    pub fn latex(&self) -> String {
        let escaped = |c: char| match c {
            '\\' => r"\textbackslash{}".to_owned(),
            '~' => r"\textasciitilde{}".to_owned(),
            '^' => r"\textasciicircum{}".to_owned(),
            '<' | '>' | '|' => format!("${c}$"),
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
            // After a line break these would be its arguments.
            '[' | '*' => format!("{{{c}}}"),
            _ if c.is_control() => " ".to_owned(),
            _ => c.to_string(),
        };
        let line = |row: &Vec<String>| {
            Vec::from_iter(row.iter().map(|cell| String::from_iter(cell.chars().map(escaped)))).join(" & ") + " \\\\\n"
        };
        let columns = "ll".to_owned() + &"r".repeat(self.rows[0].len() - 2);
        let body = String::from_iter(self.rows[1..].iter().map(line));
        format!(
            "\\begin{{tabular}}{{{columns}}}\n\\hline\n{}\\hline\n{body}\\hline\n\\end{{tabular}}\n",
            line(&self.rows[0])
        )
    }
}
