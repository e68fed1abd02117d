//! `turnstile classify`.
//!
//! Each row's record is written as it is done. Balancing needs every row, so it then writes the file again, and keeps the
//! model's own result in each record. A file can thus be balanced later, or with other shares, or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use turnstile::internal::{Cells, Layout, Template, is_blank, text_column, text_of};
use turnstile::{Balance, Classification, Engine, ErrorKind, Labels};

use crate::args::ClassifyArgs;
use crate::input::Reader;
use crate::output::note;
use crate::results::{Identity, Results, Run, Stamp, journal_of};
use crate::rows::{Answer, Row, Rows};
use crate::{Exit, dry_run, progress};

#[derive(Deserialize, Serialize)]
struct Record {
    id: Option<Box<RawValue>>,
    row: usize,
    label: Option<String>,
    probabilities: Option<BTreeMap<String, f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// The model's own result, in a record that has been balanced.
    #[serde(skip_serializing_if = "Option::is_none")]
    unbalanced: Option<Classification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offsets: Option<Balance>,
    #[serde(default)]
    input: Cells,
    classify: Stamp,
}

pub fn run(args: &ClassifyArgs) -> Result<Exit> {
    let (mut labels, shares, mut reader) = (args.labels()?, args.shares()?, Reader::default());
    let template = args.input.template(&mut reader)?;
    let (mut rows, destination) = args.input.open(&mut reader)?;
    ensure!(rows.len() > 0, "{} holds no rows", rows.name);
    let count = rows.len().min(args.input.limit());
    let too_few = shares.as_ref().is_some_and(|shares| count < shares.len());
    ensure!(!too_few, "{} has fewer rows than there are labels, so it cannot be balanced", rows.name);
    let texts = Texts::new(template.as_deref(), &mut rows).with_context(|| rows.name.clone())?;
    if let Some(path) = &args.input.examples {
        Rows::examples(&mut reader, path, |cells, answer| {
            let label = match answer {
                Answer::Json(value) => text_of(value),
                Answer::Cell(text) => text.trim().into(),
            };
            labels = labels.clone().example(texts.of_example(cells)?, label)?;
            Ok(())
        })?;
    }
    destination.check(&reader)?;

    let engine = args.model.load()?;
    if args.input.dry_run {
        return dry_run::run(rows.iter().take(count), count, |row| {
            Ok(vec![engine.prompt_to_classify(&labels, &texts.of(row)?)?])
        });
    }
    let identity = Identity::new(&engine, &args.model, |model| (&labels, model))?;
    let stored = args.offsets.as_deref().map(|path| stored_offsets(&mut reader, path, &identity)).transpose()?;
    let run = Run {
        command: "classify",
        subject: "other labels",
        identity,
        with_older_settings: None,
        retries_failed: args.input.retry_failed,
    };
    let mut results = Results::open(&destination, run, &rows)?;
    let mut records = results.records::<Record>()?;
    let done_before = records.range(..=count).count();
    if done_before > 0 {
        note(format_args!("{destination} holds {done_before} of the {count} rows already"));
    }

    // What is printed cannot be balanced later.
    let waits = destination.is_standard_output() && shares.is_some();
    let mut progress = progress::Work::new("rows", done_before, count);
    for row in rows.iter().take(count) {
        if records.contains_key(&row.number) || results.is_closed() {
            continue;
        }
        for warning in texts.warnings(&row) {
            progress.warn(&warning);
        }
        progress.show();
        let mut record = Record::of(&row, texts.of(&row), &engine, &labels, results.stamp(&row))?;
        record.balance(stored.as_ref())?;
        if let Some(error) = &record.error {
            progress.note(format_args!("error: {}: {error}", row.place()));
        }
        if !waits {
            results.add(&record)?;
        }
        records.insert(row.number, record);
        progress.advance();
    }
    drop(progress);

    let own = Vec::from_iter(records.values().filter_map(Record::own_result));
    let found = shares.map(|shares| Balance::with_shares(&own, shares)).transpose()?;
    let mut has_changed = false;
    for record in records.values_mut() {
        has_changed |= record.balance(found.as_ref().or(stored.as_ref()))?;
    }
    if waits {
        records.values().try_for_each(|record| results.add(record))?;
    } else if has_changed {
        results.replace(&records)?;
    }
    let each = Map::from_iter(args.names().map(|name| (name.to_owned(), Value::Bool(true))));
    let outline = json!({"properties": {"label": true, "probabilities": {"properties": each}}});
    results.write_table(&destination, &rows, Layout::new(&outline, None)?)?;
    Ok(if results.is_closed() { Exit::Success } else { summarise(&labels, &records) })
}

/// Where a row's text comes from: a template, or else its `prompt`.
struct Texts(Option<Template>);

impl Texts {
    fn new(template: Option<&str>, rows: &mut Rows) -> Result<Self> {
        let template = match template {
            Some(template) => Template::new(template, rows.columns())?,
            None if rows.are_requests() => return Ok(Self(None)),
            None => Template::of_column(text_column(rows.columns(), &[], &rows.sample())?)?,
        };
        ensure!(!template.columns().is_empty(), "the template names no column, so every row would get the same label");
        rows.use_only(template.columns());
        // It is not among the settings, because offsets serve rows with other columns too.
        rows.add_to_keys(template.source());
        Ok(Self(Some(template)))
    }

    fn of(&self, row: &Row<'_>) -> Result<String> {
        let Some(template) = &self.0 else { return row.line().context("it is no line")?.prompt() };
        let cells = row.cells()?;
        ensure!(!template.columns().iter().all(|column| is_blank(cells.get(column))), "its text is empty");
        Ok(template.render(&cells)?)
    }

    fn of_example(&self, cells: &Cells) -> Result<String> {
        let prompt = ["prompt".to_owned()];
        let columns = self.0.as_ref().map_or(&prompt[..], Template::columns);
        if let Some(missing) = columns.iter().find(|column| !cells.contains_key(*column)) {
            bail!("the example lacks the column {missing:?}");
        }
        Ok(self
            .0
            .as_ref()
            .map_or_else(|| Ok(text_of(&cells["prompt"]).into_owned()), |template| template.render(cells))?)
    }

    fn warnings(&self, row: &Row<'_>) -> Vec<String> {
        row.line()
            .filter(|_| self.0.is_none())
            .map(|line| line.unused(|name| ["id", "prompt"].contains(&name)))
            .unwrap_or_default()
    }
}

impl Record {
    /// A fault of the row's own goes into its record. Any other stops the run.
    fn of(row: &Row<'_>, text: Result<String>, engine: &Engine, labels: &Labels, classify: Stamp) -> Result<Self> {
        let outcome = match text.map(|text| engine.classify(labels, &text)) {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) if error.kind() == ErrorKind::Request => Err(error.to_string()),
            Ok(Err(error)) => return Err(error.into()),
            Err(error) => Err(format!("{error:#}")),
        };
        let error = outcome.as_ref().err().cloned();
        let (label, probabilities) = outcome.ok().map(|result| (result.label, result.probabilities)).unzip();
        let (id, input) = (row.id(), row.input());
        Ok(Self { id, row: row.number, label, probabilities, error, unbalanced: None, offsets: None, input, classify })
    }

    fn own_result(&self) -> Option<Classification> {
        let shown = || Some(Classification { label: self.label.clone()?, probabilities: self.probabilities.clone()? });
        self.unbalanced.clone().or_else(shown)
    }

    /// Gives it these offsets, or takes away those that it has. Returns whether that changed it.
    fn balance(&mut self, offsets: Option<&Balance>) -> Result<bool> {
        let Some(own) = self.own_result().filter(|_| self.offsets.as_ref() != offsets) else { return Ok(false) };
        let shown = offsets.map_or(Ok(own.clone()), |offsets| offsets.apply(&own))?;
        (self.label, self.probabilities) = (Some(shown.label), Some(shown.probabilities));
        (self.unbalanced, self.offsets) = offsets.map(|offsets| (own, offsets.clone())).unzip();
        Ok(true)
    }
}

fn stored_offsets(reader: &mut Reader, path: &Path, identity: &Identity) -> Result<Balance> {
    let input = reader.file(&journal_of(path))?;
    let mut records = input.lines().filter_map(|(_, line)| serde_json::from_str::<Record>(line).ok());
    let found = records.find_map(|record| Some((record.offsets?, record.classify)));
    let (offsets, stamp) = found
        .with_context(|| format!("{}: it holds no offsets; give the results of a run with --balance", input.name))?;
    stamp.check_version().with_context(|| input.name.clone())?;
    ensure!(
        identity.is_that_of(&stamp),
        "{}: its offsets are for other labels, or another question or model",
        input.name
    );
    Ok(offsets)
}

fn summarise(labels: &Labels, records: &BTreeMap<usize, Record>) -> Exit {
    let count = |label: Option<&str>| records.values().filter(|record| record.label.as_deref() == label).count();
    let counts = Vec::from_iter(labels.names().map(|label| format!("{} {label}", count(Some(label)))));
    note(format_args!("{} rows: {}; {} failed", records.len(), counts.join(", "), count(None)));
    if count(None) > 0 { Exit::Invalid } else { Exit::Success }
}
