//! `turnstile models`.

use anyhow::Result;
use serde_json::json;
use turnstile::DEFAULT_MODEL;
use turnstile::internal::{CatalogueEntry, Checked, catalogue};

use crate::args::{ModelsAction, ModelsArgs};
use crate::output::{Output, note};
use crate::{Exit, progress};

const LEGEND: &str = "
real weights:   it has generated documents with its own files.
random weights: its own files were never run; its architecture matches a reference on a small random model.
A gated model needs its licence accepted on huggingface.co, and HF_TOKEN.";

pub fn run(args: &ModelsArgs) -> Result<Exit> {
    match &args.action {
        None | Some(ModelsAction::List) => list(args.json)?,
        Some(ModelsAction::Fetch { models }) => {
            for model in models {
                turnstile::fetch(model, &progress::load_options())?;
                if args.json {
                    Output::default().record(&json!({"name": model, "fetched": true}))?;
                }
                note(format_args!("{model} is on this machine"));
            }
        }
    }
    Ok(Exit::Success)
}

fn list(as_json: bool) -> Result<()> {
    let mut output = Output::default();
    let width =
        |of: fn(&CatalogueEntry) -> &String| catalogue().iter().map(|entry| of(entry).len() + 2).max().unwrap_or(0);
    let (names, ids) = (width(|entry| &entry.name), width(|entry| &entry.hub_id));
    let row = |[name, id, size, checked, notes]: [&str; 5]| {
        format!("{name:<names$}{id:<ids$}{size:>8}  {checked:<16}{notes}").trim_end().to_owned()
    };
    if !as_json {
        output.line(row(["NAME", "HUB ID", "DOWNLOAD", "CHECKED WITH", "NOTES"]))?;
    }
    for entry in catalogue() {
        let is_fetched = turnstile::internal::is_fetched(entry)?;
        if as_json {
            let mut record = serde_json::to_value(entry)?;
            record["fetched"] = is_fetched.into();
            output.record(&record)?;
            continue;
        }
        let checked = if entry.checked == Checked::RealWeights { "real weights" } else { "random weights" };
        let notes = [
            (entry.hub_id == DEFAULT_MODEL, "default"),
            (entry.thinks, "thinks"),
            (entry.gated, "gated"),
            (is_fetched, "fetched"),
        ];
        let notes = Vec::from_iter(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note))).join(", ");
        output.line(row([&entry.name, &entry.hub_id, &format!("{:.1} GB", 2.0 * entry.billions), checked, &notes]))?;
    }
    if as_json { Ok(()) } else { output.line(LEGEND) }
}
