//! The tables of `generate --trace`.

use turnstile::{Pressure, Step, Trace};

use crate::table::Table;

pub fn tables(trace: &Trace) -> String {
    let mut steps = Table::new(["step", "token", "field", "allowed", "mass", "what the mask did"]);
    for (number, step) in (1..).zip(&trace.steps) {
        let token = if step.end { "(end)".to_owned() } else { bracketed(&step.text) };
        let allowed = step.allowed.map(|count| count.to_string()).unwrap_or_default();
        let mass = step.mass.map(|mass| if mass < 0.001 { format!("{mass:.0e}") } else { format!("{mass:.3}") });
        steps.row([
            number.to_string(),
            token,
            step.field.clone().unwrap_or_default(),
            allowed,
            mass.unwrap_or_default(),
            remark(step),
        ]);
    }

    let mut sums = Table::new(["field", "steps", "overruled", "forced", "steered", "nats removed"]);
    let mut fields = Vec::from_iter(&trace.fields);
    fields.sort_by_cached_key(|(field, _)| trace.steps.iter().position(|step| step.field.as_ref() == Some(field)));
    let fields =
        fields.into_iter().map(|(field, pressure)| (if field.is_empty() { "(top level)" } else { field }, pressure));
    for (name, &Pressure { steps, overruled, forced, steered, nats, .. }) in fields.chain([("(all)", &trace.document)])
    {
        let counts = [steps, overruled, forced, steered].map(|count| count.to_string());
        sums.row([name.to_owned()].into_iter().chain(counts).chain([format!("{nats:.2}")]));
    }
    format!("{steps}\n{sums}")
}

fn remark(step: &Step) -> String {
    let wanted = step
        .wanted
        .as_ref()
        .map(|text| format!("overruled {}", if text.is_empty() { "(end)".to_owned() } else { bracketed(text) }));
    let flags =
        [(step.forced, "forced"), (step.mended, "mended"), (step.steered, "steered")].into_iter().filter(|flag| flag.0);
    Vec::from_iter(flags.map(|flag| flag.1.to_owned()).chain(wanted)).join(", ")
}

/// Quotation marks would need escapes in nearly every token of JSON.
fn bracketed(text: &str) -> String {
    format!("‹{text}›")
}
