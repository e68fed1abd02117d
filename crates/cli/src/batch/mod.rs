//! `turnstile batch`.

mod chat;
mod results;
pub mod rows;
mod schemas;
mod settings;
mod shard;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use turnstile::internal::OptionSpec;
use turnstile::{Engine, Error, ErrorKind, Generation, Mode, OnLimit, Options};

use crate::args::{BatchArgs, ContextArgs};
use crate::input::Reader;
use crate::output::note;
use crate::shape::Shape;
use crate::stamp::Identity;
use crate::{Exit, progress};
use results::{Outcome, Results};
use rows::Row;
use schemas::Schemas;
use settings::Settings;
pub use shard::Shard;

struct Run<'a> {
    args: &'a BatchArgs,
    options: Options,
    input_name: &'a str,
    schemas: Schemas<'a>,
    results: Results,
    progress: progress::Work,
    /// The rows that a bug of ours left without a record.
    lost: usize,
}

pub fn run(args: &BatchArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.read(&mut reader)?;
    let contexts = args.contexts.texts(&mut reader)?;
    let mut options = args.request.options.resolve()?;
    let (input, malformed) = reader.damaged_file(&args.prompts)?;
    let rows = rows::read(&input, malformed)?;
    ensure!(!rows.is_empty(), "{} holds no prompts", input.name);
    ensure!(
        shape.is_some() || rows.iter().any(|row| row.sets("schema") || row.sets_notation()),
        "give --schema, or a \"schema\" in each row; or for text --regex, --choice or --grammar"
    );
    let context = ContextArgs::of(contexts.clone());
    let schemas =
        Schemas::new(&args.request, shape.as_ref(), context, options.mode, rows.iter().any(|row| row.sets("context")))?;
    // The settings' hash takes an unset one for close.
    if shape.as_ref().is_some_and(Shape::is_of_text) && options.mode == Mode::Turnstile {
        options.on_limit.get_or_insert(OnLimit::Cut);
    }
    let (schema, older) =
        (shape.as_ref().map(Shape::meaning).transpose()?, args.request.options.over(OptionSpec::version_1_options())?);
    let settings = |options, model| (&schema, &contexts, Settings::new(options, &args.request), model);

    let engine = args.model.load()?;
    let identity = Identity::new(&engine, &args.model, |model| settings(&options, model))?;
    let with_older_settings = identity.with(&args.model, |model| settings(&older, model))?;
    let results = Results::open(&args.out, identity, &with_older_settings, &rows)?;
    if results.has_older_settings {
        note(format_args!(
            "the rows in {} were made with --schema-prompt raw, --no-mend, --escapes any and --no-stop-loops, so the rest will be too",
            args.out.display()
        ));
        options = older;
    }
    let ours = Vec::from_iter(rows.iter().filter(|row| args.shard.holds(row.number)));
    let waiting = Vec::from_iter(ours.iter().copied().filter(|row| !results.outcomes.contains_key(&row.number)));
    let done_before = ours.len() - waiting.len();
    if done_before > 0 {
        note(format_args!("{} holds {done_before} of the {} rows already", args.out.display(), ours.len()));
    }

    let progress = progress::Work::new("rows", done_before, ours.len());
    let mut run = Run { args, options, input_name: &input.name, schemas, results, progress, lost: 0 };
    run.answer(&engine, &waiting)?;
    drop(run.progress);
    ensure!(run.lost == 0, "{} rows met a bug in Turnstile, and have no record; the others are done", run.lost);
    Ok(if run.results.is_closed() { Exit::Success } else { summarise(&ours, &run.results) })
}

impl Run<'_> {
    /// Keeps the batch full: a row joins as soon as another leaves.
    fn answer(&mut self, engine: &Engine, rows: &[&Row<'_>]) -> Result<()> {
        let (mut batch, mut running, mut rows) = (engine.batch(), HashMap::new(), rows.iter());
        while !self.results.is_closed() {
            if batch.len() < self.args.batch_size.into()
                && let Some(row) = rows.next()
            {
                for warning in row.warnings(&self.schemas) {
                    self.progress.warn(&warning);
                }
                match row.request(&self.args.request, &self.options, &self.schemas).map(|request| batch.add(&request)) {
                    Ok(Ok(id)) => drop(running.insert(id, row)),
                    Ok(Err(error)) => self.finish(row, Err(error))?,
                    Err(error) => self.record(row, None, Some(&format!("{error:#}")))?,
                }
                continue;
            }
            self.progress.show();
            let Some((id, result)) = batch.next_finished() else { break };
            self.finish(running.remove(&id).context("a result came for no row")?, result)?;
        }
        Ok(())
    }

    fn finish(&mut self, row: &Row<'_>, result: Result<Generation, Error>) -> Result<()> {
        match result {
            Ok(generation) => self.record(row, Some(&generation), None),
            Err(error) if is_the_rows_fault(&error, row, &self.schemas) => {
                self.record(row, error.generation(), Some(&error.to_string()))
            }
            // A record would keep the row from being tried again once the cause is put right.
            Err(error) if error.kind() == ErrorKind::Internal => {
                self.progress.note(format_args!("error: {}: line {}: {error}", self.input_name, row.line));
                self.lost += 1;
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn record(&mut self, row: &Row<'_>, generation: Option<&Generation>, error: Option<&str>) -> Result<()> {
        self.results.add(row, generation, error)?;
        if let Some(error) = error {
            self.progress.note(format_args!("error: {}: line {}: {error}", self.input_name, row.line));
        }
        let (about_request, about_text) = generation.map(Generation::split_warnings).unwrap_or_default();
        for warning in about_request {
            self.progress.warn(warning);
        }
        for warning in about_text {
            self.progress.note(format_args!("warning: {}: line {}: {warning}", self.input_name, row.line));
        }
        self.progress.advance();
        Ok(())
    }
}

fn is_the_rows_fault(error: &Error, row: &Row<'_>, schemas: &Schemas<'_>) -> bool {
    match error {
        // Otherwise the run's own schema or limit is refused, as it would be for every row.
        Error::Refused(_) => {
            !schemas.has_shape() || ["schema", "context", "max_tokens", "mode"].iter().any(|field| row.sets(field))
        }
        _ => matches!(error.kind(), ErrorKind::Request | ErrorKind::Answer),
    }
}

fn summarise(rows: &[&Row<'_>], results: &Results) -> Exit {
    let count = |outcome| rows.iter().filter(|row| results.outcomes.get(&row.number) == Some(&outcome)).count();
    let [valid, limited, failed] = [Outcome::Valid, Outcome::Limited, Outcome::Failed].map(count);
    note(format_args!("{} rows: {valid} valid, {limited} at the token limit, {failed} failed", rows.len()));
    if let overruled @ 1.. = rows.iter().filter(|row| results.overruled.contains(&row.number)).count() {
        note(format_args!(
            "warning: in {overruled} of them a value is not what the model meant; see \"overruled\" in their records"
        ));
    }
    match (failed, limited) {
        (1.., _) => Exit::Invalid,
        (0, 1..) => Exit::TokenLimit,
        (0, 0) => Exit::Success,
    }
}
