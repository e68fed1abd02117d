//! The report's figures, each an SVG file that stands alone. The templates escape every value.

use minijinja::context;

use crate::diagnosis::Cause;
use crate::report::environment;
use crate::summary::each_pair;
use crate::{ArmSummary, Error};

/// The name of each figure that there may be.
pub const FIGURES: [&str; 6] = ["exact-match", "conformity", "differences", "causes", "rejected", "reliability"];

/// Those that have something to show, with their names.
pub fn figures(arms: &[ArmSummary]) -> Result<Vec<(&'static str, String)>, Error> {
    let rate = |name: &str, value: fn(&ArmSummary) -> f64| {
        Vec::from_iter(arms.iter().map(
            |arm| context! { label => arm.label, value => value(arm), interval => arm.scores.strict.intervals[name] },
        ))
    };
    let differences = each_pair(arms).map(|(arm, versus)| {
        context! { label => format!("{} − {}", arm.label, versus.label), value => versus.strict.difference, interval => versus.strict.interval }
    });
    let causes = arms.iter().map(|arm| {
        let right = arm.scores.cases * arm.repeats - arm.causes.values().sum::<usize>();
        context! { label => arm.label, counts => Vec::from_iter([right].into_iter().chain(arm.causes.values().copied())) }
    });
    let rescues = arms.iter().filter_map(|arm| {
        let it = arm.of_rejected.as_ref().filter(|it| it.rejected > 0)?;
        Some(context! { label => arm.label, counts => [it.right, it.wrong_and_reported, it.wrong_in_silence] })
    });
    let curves = arms
        .iter()
        .filter_map(|arm| arm.reliability.as_ref().map(|curve| context! { label => arm.label, curve => curve }));
    let outcomes = [&["right"][..], &Cause::ALL.map(Cause::words)].concat();
    let all = [
        (
            "dots.xml",
            "Exact match, with 95% intervals",
            rate("exact_match", |arm| arm.scores.strict.exact_match),
            context! { least => 0 },
        ),
        (
            "dots.xml",
            "Fits the schema, with 95% intervals",
            rate("conformity", |arm| arm.scores.strict.conformity),
            context! { least => 0 },
        ),
        (
            "dots.xml",
            "Differences in exact match; the intervals hold together at 95%",
            differences.collect(),
            context! { least => -1 },
        ),
        ("bars.xml", "Answers, by the cause of their failure", causes.collect(), context! { parts => outcomes }),
        (
            "bars.xml",
            "Where the door check rejects the free answer, the masked one is",
            rescues.collect(),
            context! { parts => ["right", "wrong and reported", "wrong in silence"] },
        ),
        ("reliability.xml", "How often a field is right, by its confidence", curves.collect(), context! {}),
    ];
    let environment = environment()?;
    let shown = FIGURES.into_iter().zip(all).filter(|(_, (_, _, rows, _))| !rows.is_empty());
    let drawn = shown.map(|(name, (template, title, rows, more))| {
        Ok((name, environment.get_template(template)?.render(context! { title, rows, ..more })?))
    });
    drawn.collect::<Result<_, minijinja::Error>>().map_err(|error| Error::at("a figure", error))
}
