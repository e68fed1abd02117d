//! What `score` and `compare` print for people.

use turnstile_lab::{ArmSummary, Costs, Pairing, Rates, Rescue, Scores};

use crate::table::Table;

const RATES: [&str; 4] = ["parses", "conformity", "exact match", "per-field accuracy"];

pub fn of_answers(scores: &Scores) -> String {
    let mut rates = Table::new([""].into_iter().chain(RATES));
    for (name, reading) in [("strictly", &scores.strict), ("with extraction", &scores.tolerant)] {
        rates.row([name.to_owned()].into_iter().chain(cells(reading)));
    }
    let mut fields = Table::new(["field", "strictly", "with extraction"]);
    for (strict, tolerant) in scores.strict.by_field.iter().zip(&scores.tolerant.by_field) {
        let name = if strict.field.is_empty() { "(top level)" } else { &strict.field };
        fields.row([
            name.to_owned(),
            estimate(strict.accuracy, strict.interval),
            estimate(tolerant.accuracy, tolerant.interval),
        ]);
    }
    let Scores { cases, truncated, closed_early, .. } = scores;
    format!(
        "answers: {cases}; truncated: {truncated:.3}; closed early: {closed_early:.3}; 95% intervals in brackets\n\n{rates}\n{fields}"
    )
}

/// Each arm is paired with the turnstile, or without that with the first.
pub fn of_arms(arms: &[ArmSummary]) -> String {
    let reference = &arms.iter().find(|arm| arm.arm == "turnstile").unwrap_or(&arms[0]).label;
    let against = format!("against {reference}");
    let [mut strict, mut tolerant] =
        ["strictly", "with extraction"].map(|name| Table::new([name].into_iter().chain(RATES).chain([&*against])));
    let mut costs = Table::new([
        "costs",
        "truncated",
        "closed early",
        "overruled",
        "restated",
        "tokens",
        "passes",
        "retries",
        "seconds",
        "s per correct",
    ]);
    for ArmSummary { label: arm, scores, versus, costs: spent, drafts_truncated, overruled, restated, .. } in arms {
        let versus = versus.iter().find(|versus| versus.label == *reference);
        let row =
            |rates, pairing: Option<&Pairing>| [arm.clone()].into_iter().chain(cells(rates)).chain(pairing.map(flips));
        strict.row(row(&scores.strict, versus.map(|versus| &versus.strict)));
        tolerant.row(row(&scores.tolerant, versus.map(|versus| &versus.tolerant)));

        let Costs { completion_tokens, forward_passes, retries, seconds, seconds_per_correct, .. } = spent;
        let mut shares = [scores.truncated, scores.closed_early].map(|share| format!("{share:.3}"));
        if *drafts_truncated > 0 {
            shares[0] += &format!(" (drafts: {drafts_truncated})");
        }
        let counts = [overruled, restated, completion_tokens, forward_passes, retries].map(ToString::to_string);
        let times =
            [Some(*seconds), *seconds_per_correct].map(|time| time.map_or("-".to_owned(), |time| format!("{time:.1}")));
        costs.row([arm.clone()].into_iter().chain(shares).chain(counts).chain(times));
    }
    let (cases, seeds) = (
        arms[0].scores.cases,
        if arms[0].repeats > 1 { format!("; seeds: {}", arms[0].repeats) } else { String::new() },
    );
    format!(
        "cases: {cases}{seeds}; 95% intervals in brackets\n\n{strict}\n{tolerant}\n{}{}\n{costs}",
        failures(arms),
        rescues(arms)
    )
}

fn failures(arms: &[ArmSummary]) -> Table {
    let causes =
        Vec::from_iter(arms[0].causes.keys().copied().filter(|cause| arms.iter().any(|arm| arm.causes[cause] > 0)));
    let mut table = Table::new(["failures", "right if types are forgiven"].iter().chain(&causes));
    for arm in arms {
        let forgiven = estimate(arm.types_forgiven.value, arm.types_forgiven.interval);
        table.row(
            [arm.label.clone(), forgiven].into_iter().chain(causes.iter().map(|cause| arm.causes[cause].to_string())),
        );
    }
    table
}

fn rescues(arms: &[ArmSummary]) -> String {
    let sentence = |arm: &ArmSummary| {
        let Rescue { rejected, right, wrong_and_reported, wrong_in_silence } =
            arm.of_rejected.as_ref().filter(|it| it.rejected > 0)?;
        Some(format!(
            "of the {rejected} free answers that the door check rejects, {} made {right} right, {wrong_and_reported} wrong and \
             reported, and {wrong_in_silence} wrong in silence\n",
            arm.label
        ))
    };
    let sentences = String::from_iter(arms.iter().filter_map(sentence));
    if sentences.is_empty() { sentences } else { format!("\n{sentences}") }
}

fn cells(rates: &Rates) -> [String; 4] {
    [
        format!("{:.3}", rates.parses),
        estimate(rates.conformity, rates.intervals["conformity"]),
        estimate(rates.exact_match, rates.intervals["exact_match"]),
        estimate(rates.per_field_accuracy, rates.intervals["per_field_accuracy"]),
    ]
}

fn estimate(value: f64, [low, high]: [f64; 2]) -> String {
    format!("{value:.3} [{low:.2}, {high:.2}]")
}

fn flips(Pairing { gained, lost, p_value, corrected_p_value, .. }: &Pairing) -> String {
    let [p, corrected] =
        [p_value, corrected_p_value].map(|p| if *p < 0.001 { "< 0.001".to_owned() } else { format!("= {p:.3}") });
    format!("+{} -{}, p {p}, corrected {corrected}", gained.len(), lost.len())
}
