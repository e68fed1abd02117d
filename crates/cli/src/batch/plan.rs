//! How a row becomes a document to generate: it is a request itself, or its cells go through a template.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use turnstile::internal::{Document, Layout, Recipe};
use turnstile::{Context, Engine, Error, ErrorKind, Mode, Options, Request};
use turnstile_input::internal::grounded_uses;

use super::requests;
use super::schemas::Schemas;
use crate::args::BatchArgs;
use crate::input::Reader;
use crate::output::note;
use crate::rows::{Answer, Row, Rows};
use crate::shape::Shape;

pub enum Plan<'a> {
    Requests(Schemas<'a>),
    Table(Arc<Recipe>),
}

/// What a plan is made from, beside the rows.
pub struct Given<'a> {
    pub args: &'a BatchArgs,
    pub shape: Option<&'a Shape>,
    pub template: Option<String>,
    pub context: Context,
    pub mode: Mode,
}

impl<'a> Plan<'a> {
    pub fn new(given: Given<'a>, rows: &mut Rows, reader: &mut Reader) -> Result<Self> {
        let Given { args, shape, mode, .. } = given;
        let asks_for_a_table = given.template.is_some() || args.input.examples.is_some() || args.chunk_tokens.is_some();
        let are_requests = rows.are_requests();
        if are_requests && !asks_for_a_table && !given.names_a_column(rows) {
            ensure!(
                shape.is_some() || rows.has_a_line(requests::sets_a_shape),
                "give --schema, or a \"schema\" in each row; or for text --regex, --choice or --grammar"
            );
            let have_contexts = rows.has_a_line(|line| requests::sets(line, "context"));
            return Schemas::new(&args.request, shape, given.context, mode, have_contexts).map(Self::Requests);
        }
        let recipe = given.recipe(rows, reader)?;
        let is_only_data =
            |column: &&String| are_requests && requests::is_a_setting(column) && !recipe.columns().contains(column);
        for column in rows.columns().iter().filter(is_only_data) {
            note(format_args!(
                "warning: the rows go through a template, so their {column:?} is only a column, and sets nothing"
            ));
        }
        rows.use_only(recipe.columns());
        Ok(Self::Table(Arc::new(recipe)))
    }

    /// What the answers depend on, beside the run's schema and options.
    pub fn meaning(&self, args: &BatchArgs) -> Option<Value> {
        let Self::Table(recipe) = self else { return None };
        Some(json!([recipe.template().source(), recipe.examples(), args.chunk_tokens]))
    }

    pub fn layout(&self, shape: Option<&Shape>, explode: Option<&str>) -> Result<Layout> {
        let schema = match (self, shape) {
            (Self::Table(recipe), _) => recipe.json().clone(),
            (_, Some(shape)) => shape.schema().map_or(Ok(Value::Bool(true)), |schema| schema.json())?,
            (_, None) => Value::Bool(true),
        };
        Layout::new(&schema, explode).context("--explode")
    }

    pub fn warnings(&self, row: &Row<'_>) -> Vec<String> {
        match (self, row.line()) {
            (Self::Requests(schemas), Some(line)) => requests::warnings(&line, schemas),
            _ => Vec::new(),
        }
    }

    /// `options` are the run's.
    pub fn document(&self, row: &Row<'_>, engine: &Engine, args: &BatchArgs, options: &Options) -> Result<Document> {
        let mut options = options.clone();
        // With one seed for all, the same noise would tilt every row towards the same tokens.
        options.sampling = options.sampling.with_later_seed(row.number as u64 - 1);
        match self {
            Self::Table(recipe) => Ok(recipe.document(engine, row.cells()?, options)?),
            Self::Requests(schemas) => {
                let line = row.line().context("it is no line")?;
                requests::request(&line, &args.request, options, schemas).map(Document::from)
            }
        }
    }

    /// If it is not, it would be the same for every row.
    pub fn is_the_rows_fault(&self, error: &Error, row: &Row<'_>) -> bool {
        match (error, self) {
            (Error::Chunk { cause, .. }, _) => self.is_the_rows_fault(cause, row),
            (Error::Refused(_), Self::Table(recipe)) => recipe.has_a_schema_for_each_row(),
            (Error::Refused(_), Self::Requests(schemas)) => {
                let sets = |field: &&str| row.line().is_some_and(|line| requests::sets(&line, field));
                !schemas.has_shape() || ["schema", "context", "max_tokens", "mode"].iter().any(sets)
            }
            _ => matches!(error.kind(), ErrorKind::Request | ErrorKind::Answer),
        }
    }
}

impl Given<'_> {
    /// Whether the schema names a context that only a column gives.
    fn names_a_column(&self, rows: &Rows) -> bool {
        let Some(Ok(schema)) = self.shape.and_then(Shape::schema).map(|schema| schema.json()) else { return false };
        let sample = rows.sample();
        let is_only_a_column = |name: &str| {
            self.context.names().all(|given| given != name)
                && sample.iter().any(|cells| cells.contains_key(name))
                && !sample.iter().any(|cells| cells.get("context").is_some_and(|own| own.get(name).is_some()))
        };
        grounded_uses(&schema).iter().any(|used| is_only_a_column(used.name))
    }

    fn recipe(self, rows: &Rows, reader: &mut Reader) -> Result<Recipe> {
        let (args, shape) =
            (self.args, self.shape.context("give --schema, or for text --regex, --choice or --grammar")?);
        let (options, base) =
            (args.request.schema_options(self.context, self.mode), args.request.with_rules(Request::chat([])));
        let made = Recipe::new(
            shape.source.clone(),
            options.clone(),
            self.template.as_deref(),
            (rows.columns(), &rows.sample()),
            base,
        );
        let mut recipe = match made {
            Err(Error::Table(message)) => anyhow::bail!("{}: {message}", rows.name),
            other => shape.explained(other, &options)?.chunk_tokens(args.chunk_tokens)?,
        };
        if let ([column], None) = (recipe.template().columns(), &self.template) {
            note(format_args!("{}: the texts are in the column {column:?}", rows.name));
        }
        if let Some(path) = &args.input.examples {
            Rows::examples(reader, path, |cells, answer| {
                let answer = match answer {
                    Answer::Json(value) => value.clone(),
                    Answer::Cell(text) if shape.is_of_text() => text.into(),
                    Answer::Cell(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
                };
                Ok(recipe.add_example(cells, answer)?)
            })?;
        }
        Ok(recipe)
    }
}
