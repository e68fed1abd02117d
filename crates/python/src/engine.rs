//! The engine. Python takes it a pass at a time, and so can be interrupted between passes.

use pyo3::prelude::*;
use turnstile::{Device, Dtype, Error, Generation, LoadOptions, Mode, OnLimit, Sampling};

use crate::arguments::{choice, style};
use crate::errors::{exception, record};
use crate::schema::Schema;

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Engine(turnstile::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, model: &str, device: &str, dtype: &str) -> PyResult<Self> {
        let devices = [("auto", Device::Auto), ("cpu", Device::Cpu), ("cuda", Device::Cuda), ("metal", Device::Metal)];
        let dtypes = [
            ("auto", Dtype::Auto),
            ("f32", Dtype::F32),
            ("f16", Dtype::F16),
            ("bf16", Dtype::Bf16),
            ("q8_0", Dtype::Q8_0),
            ("q4_0", Dtype::Q4_0),
        ];
        let options =
            LoadOptions::new().device(choice("device", device, &devices)?).dtype(choice("dtype", dtype, &dtypes)?);
        py.detach(|| turnstile::Engine::load_with(model, &options)).map(Self).map_err(exception)
    }

    fn describe(&self) -> PyResult<String> {
        self.0.describe().map_err(exception)
    }

    fn batch(&self) -> Batch {
        Batch(self.0.batch())
    }

    fn stream(&self, py: Python<'_>, request: &Request) -> PyResult<Stream> {
        py.detach(|| turnstile::internal::Stream::new(&self.0, &request.0)).map(Stream).map_err(exception)
    }
}

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Request(turnstile::Request);

#[pymethods]
impl Request {
    #[new]
    #[pyo3(signature = (
        schema, prompt, *, system=None, mode="turnstile", repairs=None, extract=false, show_schema=true, trace=false,
        max_tokens=turnstile::Request::DEFAULT_MAX_TOKENS, max_thinking_tokens=None, on_limit="close", temperature=0.0,
        top_k=None, top_p=1.0, min_p=0.0, repetition_penalty=1.0, seed=None, key_order=None, whitespace=None,
        undeclared_keys=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn new(
        schema: &Schema,
        prompt: String,
        system: Option<String>,
        mode: &str,
        repairs: Option<usize>,
        extract: bool,
        show_schema: bool,
        trace: bool,
        max_tokens: usize,
        max_thinking_tokens: Option<usize>,
        on_limit: &str,
        temperature: f32,
        top_k: Option<usize>,
        top_p: f32,
        min_p: f32,
        repetition_penalty: f32,
        seed: Option<u64>,
        key_order: Option<&str>,
        whitespace: Option<&str>,
        undeclared_keys: Option<&str>,
    ) -> PyResult<Self> {
        let modes = [("turnstile", Mode::Turnstile), ("door", Mode::Door), ("json", Mode::Json), ("sign", Mode::Sign)];
        let mode = choice("mode", mode, &modes)?;
        let sampling = Sampling::new().temperature(temperature).top_p(top_p).min_p(min_p);
        let sampling = top_k.into_iter().fold(sampling.repetition_penalty(repetition_penalty), Sampling::top_k);
        let request = turnstile::Request::new(&schema.0, prompt)
            .mode(mode)
            .extract(extract)
            .show_schema(show_schema)
            .trace(trace)
            .max_tokens(max_tokens)
            .on_limit(choice("on_limit", on_limit, &[("close", OnLimit::Close), ("cut", OnLimit::Cut)])?)
            .sampling(seed.into_iter().fold(sampling, Sampling::seed))
            .style(style(mode.default_style(), key_order, whitespace, undeclared_keys)?);
        let request = system.into_iter().fold(request, turnstile::Request::system);
        let request = repairs.into_iter().fold(request, turnstile::Request::repairs);
        let request = max_thinking_tokens.into_iter().fold(request, turnstile::Request::max_thinking_tokens);
        request.validate().map(|()| Self(request)).map_err(exception)
    }

    /// `rule` takes a document's text and gives the path, keyword and message of each objection. It must not raise.
    fn with_rule(&self, rule: Py<PyAny>) -> Self {
        Self(self.0.clone().checked_by(move |text, _| {
            let objections = Python::attach(|py| rule.call1(py, (text,))?.extract(py));
            let objections: Vec<(String, String, String)> =
                objections.unwrap_or_else(|error: PyErr| vec![(String::new(), "rule".to_owned(), error.to_string())]);
            objections
                .into_iter()
                .map(|(path, keyword, message)| turnstile::Violation::new(path, &keyword, message))
                .collect()
        }))
    }
}

/// A record, or the exception in its place.
fn outcome(py: Python<'_>, result: Result<Generation, Error>) -> PyResult<Py<PyAny>> {
    Ok(match result {
        Ok(generation) => record(&generation).into_pyobject(py)?.into_any().unbind(),
        Err(error) => exception(error).into_value(py).into_any(),
    })
}

#[pyclass(module = "turnstile._core")]
pub(crate) struct Batch(turnstile::Batch);

#[pymethods]
impl Batch {
    fn add(&mut self, py: Python<'_>, request: &Request) -> PyResult<usize> {
        py.detach(|| self.0.add(&request.0)).map_err(exception)
    }

    fn step(&mut self, py: Python<'_>) -> PyResult<Option<(usize, Py<PyAny>)>> {
        py.detach(|| self.0.step()).map(|(id, result)| Ok((id, outcome(py, result)?))).transpose()
    }
}

#[pyclass(module = "turnstile._core")]
pub(crate) struct Stream(turnstile::internal::Stream);

#[pymethods]
impl Stream {
    fn step(&mut self, py: Python<'_>) -> PyResult<(String, Option<Py<PyAny>>)> {
        let (piece, result) = py.detach(|| self.0.step());
        Ok((piece, result.map(|result| outcome(py, result)).transpose()?))
    }
}
