//! `turnstile batch`.

mod chat;
mod plan;
mod requests;
mod schemas;
mod settings;
mod shard;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::value::RawValue;
use turnstile::internal::{Cells, DocumentBatch, OptionSpec};
use turnstile::{Engine, Error, ErrorKind, Generation, Mode, OnLimit, Options};

use crate::args::{BatchArgs, ContextArgs};
use crate::input::Reader;
use crate::output::note;
use crate::results::{self, Entry, Identity, Outcome, Results, Stamp};
use crate::rows::Row;
use crate::shape::Shape;
use crate::{Exit, dry_run, progress};
use plan::{Given, Plan};
use settings::Settings;
pub use shard::Shard;

#[derive(Serialize)]
struct Record<'a> {
    id: Option<Box<RawValue>>,
    row: usize,
    #[serde(flatten)]
    generation: Option<&'a Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    input: Cells,
    batch: Stamp,
}

struct Run<'a> {
    args: &'a BatchArgs,
    options: Options,
    plan: &'a Plan<'a>,
    results: Results,
    progress: progress::Work,
    /// The rows that a bug of ours left without a record.
    lost: usize,
}

pub fn run(args: &BatchArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.read(&mut reader)?;
    let contexts = args.contexts.texts(&mut reader)?;
    let template = args.input.template(&mut reader)?;
    let mut options = args.request.options.resolve()?;
    let (mut rows, destination) = args.input.open(&mut reader)?;
    ensure!(rows.len() > 0, "{} holds no prompts", rows.name);
    let given =
        Given { args, shape: shape.as_ref(), template, context: ContextArgs::of(contexts.clone()), mode: options.mode };
    let plan = Plan::new(given, &mut rows, &mut reader)?;
    let layout = plan.layout(shape.as_ref(), args.explode.as_deref())?;
    let lacks_a_table = args.explode.is_some() && !destination.has_table() && !args.input.dry_run;
    ensure!(!lacks_a_table, "--explode shapes a table; give an --out that ends in .csv or .tsv");
    destination.check(&reader)?;
    // The settings' hash takes an unset one for close.
    if shape.as_ref().is_some_and(Shape::is_of_text) && options.mode == Mode::Turnstile {
        options.on_limit.get_or_insert(OnLimit::Cut);
    }

    let engine = args.model.load()?;
    let is_ours = |number: usize| number <= args.input.limit() && args.shard.holds(number);
    let ours = rows.iter().take(args.input.limit()).filter(|row| is_ours(row.number));
    let count = (1..=rows.len()).filter(|&number| is_ours(number)).count();
    if args.input.dry_run {
        return dry_run::run(ours, count, |row| {
            let document = plan.document(row, &engine, args, &options)?;
            Ok((0..document.requests()).map(|index| document.prompt(&engine, index)).collect::<Result<_, _>>()?)
        });
    }

    let (schema, older) =
        (shape.as_ref().map(Shape::meaning).transpose()?, args.request.options.over(OptionSpec::version_1_options())?);
    let table = plan.meaning(args);
    let settings = |options, model| (&schema, &contexts, Settings::new(options, &args.request, table.as_ref()), model);
    let identity = Identity::new(&engine, &args.model, |model| settings(&options, model))?;
    let with_older_settings = Some(identity.with(&args.model, |model| settings(&older, model))?);
    let identity = identity.of_task(&(&schema, &contexts, &table))?;
    let retries_failed = args.input.retry_failed;
    let run =
        results::Run { command: "batch", subject: "another schema", identity, with_older_settings, retries_failed };
    let results = Results::open(&destination, run, &rows)?;
    if results.has_older_settings {
        note(format_args!(
            "the rows in {destination} were made with --schema-prompt raw, --no-mend, --escapes any and --no-stop-loops, so the rest will be too"
        ));
        options = older;
    }
    let done_before = results.entries.keys().filter(|&&number| is_ours(number)).count();
    if done_before > 0 {
        note(format_args!("{destination} holds {done_before} of the {count} rows already"));
    }

    let progress = progress::Work::new("rows", done_before, count);
    let mut run = Run { args, options, plan: &plan, results, progress, lost: 0 };
    run.answer(&engine, ours)?;
    let Run { results, lost, .. } = { run };
    results.write_table(&destination, &rows, layout)?;
    ensure!(lost == 0, "{lost} rows met a bug in Turnstile, and have no record; the others are done");
    let entries =
        Vec::from_iter(results.entries.iter().filter(|(number, _)| is_ours(**number)).map(|(_, entry)| entry));
    Ok(if results.is_closed() { Exit::Success } else { summarise(&entries) })
}

impl Run<'_> {
    /// Answers the rows that have no record, and keeps the batch full: a row joins as soon as another leaves.
    fn answer<'r>(&mut self, engine: &Engine, mut rows: impl Iterator<Item = Row<'r>>) -> Result<()> {
        let (mut batch, mut running) = (DocumentBatch::new(engine, self.args.batch_size.into()), HashMap::new());
        while !self.results.is_closed() {
            if batch.has_room()
                && let Some(row) = rows.find(|row| !self.results.entries.contains_key(&row.number))
            {
                for warning in self.plan.warnings(&row) {
                    self.progress.warn(&warning);
                }
                match self.plan.document(&row, engine, self.args, &self.options) {
                    Ok(document) => {
                        batch.add(row.number, document);
                        running.insert(row.number, row);
                    }
                    Err(error) => self.record(&row, None, Some(&format!("{error:#}")))?,
                }
                continue;
            }
            if batch.is_empty() {
                break;
            }
            self.progress.show();
            for (number, result) in batch.step() {
                self.finish(&running.remove(&number).context("a result came for no row")?, result)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, row: &Row<'_>, result: Result<Generation, Error>) -> Result<()> {
        match result {
            Ok(generation) => self.record(row, Some(&generation), None),
            Err(error) if self.plan.is_the_rows_fault(&error, row) => {
                self.record(row, error.generation(), Some(&error.to_string()))
            }
            // A record would keep the row from being tried again once the cause is put right.
            Err(error) if error.kind() == ErrorKind::Internal => {
                self.progress.note(format_args!("error: {}: {error}", row.place()));
                self.lost += 1;
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Records a generation, an error, or both.
    fn record(&mut self, row: &Row<'_>, generation: Option<&Generation>, error: Option<&str>) -> Result<()> {
        let (valid, batch) = (generation.is_none().then_some(false), self.results.stamp(row));
        self.results.add(&Record {
            id: row.id(),
            row: row.number,
            generation,
            valid,
            error,
            input: row.input(),
            batch,
        })?;
        if let Some(error) = error {
            self.progress.note(format_args!("error: {}: {error}", row.place()));
        }
        let (about_request, about_text) = generation.map(Generation::split_warnings).unwrap_or_default();
        for warning in about_request {
            self.progress.warn(warning);
        }
        for warning in about_text {
            self.progress.note(format_args!("warning: {}: {warning}", row.place()));
        }
        self.progress.advance();
        Ok(())
    }
}

fn summarise(entries: &[&Entry]) -> Exit {
    let count = |outcome| entries.iter().filter(|entry| entry.outcome == outcome).count();
    let [valid, limited, failed] = [Outcome::Valid, Outcome::Limited, Outcome::Failed].map(count);
    note(format_args!("{} rows: {valid} valid, {limited} at the token limit, {failed} failed", entries.len()));
    if let overruled @ 1.. = entries.iter().filter(|entry| entry.is_overruled).count() {
        note(format_args!(
            "warning: in {overruled} of them a value is not what the model meant; see \"overruled\" in their records"
        ));
    }
    if let split @ 1.. = entries.iter().filter(|entry| entry.has_conflicts).count() {
        note(format_args!(
            "warning: in {split} of them the parts of a long text disagree; see \"conflicts\" in their records"
        ));
    }
    match (failed, limited) {
        (1.., _) => Exit::Invalid,
        (0, 1..) => Exit::TokenLimit,
        (0, 0) => Exit::Success,
    }
}
