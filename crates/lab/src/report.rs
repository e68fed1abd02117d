//! `report.html`: one file, with no script and nothing to fetch. The templates escape every value.

use std::collections::BTreeMap;

use minijinja::{Environment, UndefinedBehavior, context};

use crate::summary::each_pair;
use crate::{ArmSummary, Comparison, Error};

const TEMPLATES: [(&str, &str); 8] = [
    ("report.html", include_str!("../templates/report.html")),
    ("summary.html", include_str!("../templates/summary.html")),
    ("case.html", include_str!("../templates/case.html")),
    ("report.css", include_str!("../templates/report.css")),
    ("figure.xml", include_str!("../templates/figure.xml")),
    ("dots.xml", include_str!("../templates/dots.xml")),
    ("bars.xml", include_str!("../templates/bars.xml")),
    ("reliability.xml", include_str!("../templates/reliability.xml")),
];

/// A token is shaded one step darker for each of these that its allowed probability is below.
const SHADES: [f64; 4] = [0.9, 0.5, 0.1, 0.01];

pub(crate) fn environment() -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_filter("percent", |share: f64| format!("{:.1}%", share * 100.0));
    environment.add_filter("fixed", |number: f64, places: usize| format!("{number:.places$}"));
    environment.add_filter(
        "small",
        |number: f64| if number < 0.001 { format!("{number:.0e}") } else { format!("{number:.3}") },
    );
    environment.add_filter("shade", |mass: f64| SHADES.iter().filter(|&&least| mass < least).count());
    environment.add_filter("json", |value: minijinja::Value| serde_json::to_string(&value).unwrap_or_default());
    // XML has no way to write these.
    environment.add_filter("printable", |text: &str| text.replace(char::is_control, " "));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).map_err(|error| Error::at("the report", error))?;
    }
    Ok(environment)
}

/// The page for a comparison, its summary and its [`figures`](crate::figures).
pub fn report(
    comparison: &Comparison<'_>,
    summary: &[ArmSummary],
    figures: &[(&str, String)],
) -> Result<String, Error> {
    let manifest = &comparison.task.manifest;
    let values = context! {
        arms => summary,
        models => comparison.models,
        pairs => Vec::from_iter(each_pair(summary).map(|(arm, other)| context! { label => arm.label, other })),
        figures => BTreeMap::from_iter(figures.iter().map(|(name, svg)| (name, svg))),
        cases => comparison.table(),
        description => manifest.description,
        labels => manifest.labels,
        system => manifest.system,
        shades => SHADES,
    };
    environment()?
        .get_template(TEMPLATES[0].0)
        .and_then(|page| page.render(values))
        .map_err(|error| Error::at("the report", error))
}
