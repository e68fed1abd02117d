//! `report.html`: one file, with no script and nothing to fetch. The templates escape every value.

use minijinja::{Environment, UndefinedBehavior, context};

use crate::{ArmSummary, Comparison, Error};

const TEMPLATES: [(&str, &str); 4] = [
    ("report.html", include_str!("../templates/report.html")),
    ("summary.html", include_str!("../templates/summary.html")),
    ("case.html", include_str!("../templates/case.html")),
    ("report.css", include_str!("../templates/report.css")),
];

/// A token is shaded one step darker for each of these that its allowed probability is below.
const SHADES: [f64; 4] = [0.9, 0.5, 0.1, 0.01];

/// The page for a comparison and its summary.
pub fn report(comparison: &Comparison<'_>, summary: &[ArmSummary]) -> Result<String, Error> {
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

    let manifest = &comparison.task.manifest;
    let values = context! {
        arms => summary,
        cases => comparison.table(),
        description => manifest.description,
        labels => manifest.labels,
        system => manifest.system,
        shades => SHADES,
    };
    let page = TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source));
    let page = page.and_then(|()| environment.get_template(TEMPLATES[0].0)?.render(values));
    page.map_err(|error| Error::at("the report", error))
}
