//! `turnstile classify`.
//!
//! Each row's record is written as it is done. Balancing needs every row, so it then writes the file again, and keeps the
//! model's own result in each record. A file can thus be balanced later, or with other shares, or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use turnstile::{Balance, Classification, Engine, ErrorKind, Labels};

use crate::args::ClassifyArgs;
use crate::batch::rows::{self, Row};
use crate::input::Reader;
use crate::journal::Journal;
use crate::output::{Output, note};
use crate::stamp::{Identity, Stamp};
use crate::{Exit, progress};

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
    classify: Stamp,
}

pub fn run(args: &ClassifyArgs) -> Result<Exit> {
    let (labels, shares, mut reader) = (args.labels()?, args.shares()?, Reader::default());
    let (input, malformed) = reader.damaged_file(&args.rows)?;
    let rows = rows::read(&input, malformed)?;
    ensure!(!rows.is_empty(), "{} holds no rows", input.name);
    let too_few = shares.as_ref().is_some_and(|shares| rows.len() < shares.len());
    ensure!(!too_few, "{} has fewer rows than there are labels, so it cannot be balanced", input.name);

    let engine = args.model.load()?;
    let identity = Identity::new(&engine, &args.model, |model| (&labels, model))?;
    let stored = args.offsets.as_deref().map(|path| stored_offsets(&mut reader, path, &identity)).transpose()?;
    let mut records = BTreeMap::new();
    let mut journal = Journal::for_out(&args.out, "classify", |record: Record| {
        record.classify.check(&identity, "other labels", record.row, &rows)?;
        records.insert(record.row, record);
        Ok(())
    })?;
    if !records.is_empty() {
        note(format_args!("{} holds {} of the {} rows already", args.out.display(), records.len(), rows.len()));
    }

    let (mut output, mut progress) = (Output::default(), progress::Work::new("rows", records.len(), rows.len()));
    for row in &rows {
        if records.contains_key(&row.number) || output.is_closed() {
            continue;
        }
        row.unused(|name| ["id", "prompt"].contains(&name)).iter().for_each(|warning| progress.warn(warning));
        progress.show();
        let mut record = Record::of(row, &engine, &labels, &identity)?;
        record.balance(stored.as_ref())?;
        if let Some(error) = &record.error {
            progress.note(format_args!("error: {}: line {}: {error}", input.name, row.line));
        }
        match &mut journal {
            Some(journal) => journal.add(&record)?,
            None if shares.is_none() => output.record(&record)?,
            None => {}
        }
        records.insert(row.number, record);
        progress.advance();
    }
    drop(progress);

    let results = Vec::from_iter(records.values().filter_map(Record::own_result));
    let found = shares.map(|shares| Balance::with_shares(&results, shares)).transpose()?;
    let mut has_changed = false;
    for record in records.values_mut() {
        has_changed |= record.balance(found.as_ref().or(stored.as_ref()))?;
    }
    match journal {
        Some(journal) if has_changed => journal.replace(records.values())?,
        None if found.is_some() => records.values().try_for_each(|record| output.record(record))?,
        _ => {}
    }
    Ok(if output.is_closed() { Exit::Success } else { summarise(&labels, &records) })
}

impl Record {
    /// A fault of the row's own goes into its record. Any other stops the run.
    fn of(row: &Row<'_>, engine: &Engine, labels: &Labels, identity: &Identity) -> Result<Self> {
        let outcome = match row.prompt().map(|text| engine.classify(labels, &text)) {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(error)) if error.kind() == ErrorKind::Request => Err(error.to_string()),
            Ok(Err(error)) => return Err(error.into()),
            Err(error) => Err(format!("{error:#}")),
        };
        let error = outcome.as_ref().err().cloned();
        let (label, probabilities) = outcome.ok().map(|result| (result.label, result.probabilities)).unzip();
        let (id, classify) = (row.id().map(ToOwned::to_owned), identity.stamp(row));
        Ok(Self { id, row: row.number, label, probabilities, error, unbalanced: None, offsets: None, classify })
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
    let input = reader.file(path)?;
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
