//! Rows of a table in, and documents or flat rows out. Cells and records cross as JSON text.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;
use turnstile::Mode;
use turnstile::internal::{Cells, DocumentBatch, Layout, Remarks, Source, Template};

use crate::arguments;
use crate::engine::{Engine, outcome};
use crate::errors::{exception, value_error};
use crate::request::Request;
use crate::schema::{self, Context, Schema};

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Recipe(Arc<turnstile::internal::Recipe>);

/// What a recipe is made from, as the attributes of `turnstile._table.Ingredients`.
#[derive(FromPyObject)]
struct Ingredients<'py> {
    schema: Bound<'py, Schema>,
    contexts: Vec<Py<Context>>,
    template: Option<String>,
    columns: Vec<String>,
    sample: String,
    base: Bound<'py, Request>,
    options: Bound<'py, PyDict>,
    chunk_tokens: Option<usize>,
    /// Each a row's cells or its one text, and its answer.
    examples: Vec<(String, String)>,
}

#[pymethods]
impl Recipe {
    #[new]
    fn new(given: Ingredients<'_>) -> PyResult<Self> {
        let schema = &given.schema.get().0;
        let source =
            schema.notation().cloned().map_or_else(|| Source::Schema(schema.json().to_string()), Source::Notation);
        let is_masked = arguments::options(Some(&given.options), |_| true)?.mode == Mode::Turnstile;
        let options = schema::options(&given.contexts)?.defer_refusal(!is_masked);
        let sample: Vec<Cells> = serde_json::from_str(&given.sample).map_err(value_error)?;
        let (template, base) = (given.template.as_deref(), given.base.get().0.clone());
        let recipe = turnstile::internal::Recipe::new(source, options, template, (&given.columns, &sample), base);
        let mut recipe = recipe.and_then(|recipe| recipe.chunk_tokens(given.chunk_tokens)).map_err(exception)?;
        for (row, answer) in &given.examples {
            let cells = match (serde_json::from_str::<String>(row), &recipe.columns()[..]) {
                (Ok(text), [column]) => Cells::from_iter([((*column).clone(), text.into())]),
                (_, columns) => serde_json::from_str(row)
                    .map_err(|_| value_error(format!("an example's row is a dict with {columns:?}")))?,
            };
            recipe.add_example(&cells, answer.parse().map_err(value_error)?).map_err(exception)?;
        }
        Ok(Self(Arc::new(recipe)))
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns().into_iter().cloned().collect()
    }

    /// The names of the columns that follow those that are `taken`, and for each record its rows.
    fn flatten(&self, explode: Option<&str>, taken: Vec<String>, records: Vec<String>) -> PyResult<String> {
        let mut layout = Layout::new(self.0.json(), explode).map_err(exception)?;
        let read = |record: &String| serde_json::from_str::<Remarks>(record).map_err(value_error);
        let records = records.iter().map(read).collect::<PyResult<Vec<_>>>()?;
        for record in &records {
            layout.widen(&record.value);
        }
        let header = layout.header(&taken);
        Ok(json!([header, Vec::from_iter(records.iter().map(|record| layout.rows(record)))]).to_string())
    }
}

#[pyclass(module = "turnstile._core")]
pub(crate) struct Documents(DocumentBatch);

#[pymethods]
impl Documents {
    #[new]
    fn new(engine: &Engine, size: usize) -> Self {
        Self(DocumentBatch::new(&engine.0, size))
    }

    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(
        &mut self,
        id: usize,
        engine: &Engine,
        recipe: &Recipe,
        cells: &str,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let (py, cells) = (options.py(), serde_json::from_str(cells).map_err(value_error)?);
        let options = arguments::options(Some(options), |_| true)?;
        py.detach(|| recipe.0.document(&engine.0, cells, options).map(|document| self.0.add(id, document)))
            .map_err(exception)
    }

    fn step(&mut self, py: Python<'_>) -> PyResult<Vec<(usize, Py<PyAny>)>> {
        py.detach(|| self.0.step()).into_iter().map(|(id, result)| Ok((id, outcome(py, result)?))).collect()
    }
}

#[pyfunction]
pub(crate) fn columns_in(template: &str) -> PyResult<Vec<String>> {
    Template::columns_in(template).map_err(exception)
}
