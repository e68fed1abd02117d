//! The engine. Python takes it a step at a time, and so can be interrupted between steps.

use pyo3::prelude::*;
use turnstile::{Device, Dtype, Error, Generation, LoadOptions};

use crate::arguments::choice;
use crate::classify::Labels;
use crate::errors::{exception, record, value_error};
use crate::request::Request;

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Engine(pub turnstile::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        model: &str,
        device: &str,
        dtype: &str,
        cache_memory: Option<usize>,
        chat_template: Option<&str>,
    ) -> PyResult<Self> {
        let devices = [("auto", Device::Auto), ("cpu", Device::Cpu), ("cuda", Device::Cuda), ("metal", Device::Metal)];
        let dtypes = [
            ("auto", Dtype::Auto),
            ("f32", Dtype::F32),
            ("f16", Dtype::F16),
            ("bf16", Dtype::Bf16),
            ("q8_0", Dtype::Q8_0),
            ("q4_0", Dtype::Q4_0),
        ];
        let mut options =
            LoadOptions::new().device(choice("device", device, &devices)?).dtype(choice("dtype", dtype, &dtypes)?);
        options = options.on_download(|download| {
            if let Some(warning) = download.warning.and_then(|warning| std::ffi::CString::new(warning).ok()) {
                // A filter that turns warnings into errors cannot stop a download.
                _ = Python::attach(|py| {
                    PyErr::warn(py, &py.get_type::<pyo3::exceptions::PyUserWarning>(), &warning, 1)
                });
            }
        });
        if let Some(bytes) = cache_memory {
            options = options.cache_memory(bytes);
        }
        if let Some(file) = chat_template {
            options = options.chat_template(file);
        }
        py.detach(|| turnstile::Engine::load_with(model, &options)).map(Self).map_err(exception)
    }

    fn classify(&self, py: Python<'_>, labels: &Labels, text: &str) -> PyResult<String> {
        let result = py.detach(|| self.0.classify(&labels.0, text)).map_err(exception)?;
        Ok(serde_json::json!(result).to_string())
    }

    fn describe(&self) -> PyResult<String> {
        self.0.describe().map_err(exception)
    }

    /// `is_open` says that requests may arrive at any time.
    fn batch(&self, is_open: bool) -> Batch {
        Batch(if is_open { self.0.open_batch() } else { self.0.batch() })
    }

    fn prepare(&self, py: Python<'_>, request: &Request, is_streamed: bool) -> PyResult<Job> {
        let job = py.detach(|| turnstile::internal::Job::new(&self.0, &request.0, is_streamed));
        Ok(Job(Some(job.map_err(exception)?)))
    }
}

/// A request that is ready to join one batch.
#[pyclass(module = "turnstile._core")]
pub(crate) struct Job(Option<turnstile::internal::Job>);

/// A request's id, its next piece of text, and at its end the record or the exception in its place.
type Update = (usize, String, Option<Py<PyAny>>);

#[pyclass(module = "turnstile._core")]
pub(crate) struct Batch(turnstile::Batch);

#[pymethods]
impl Batch {
    fn add(&mut self, job: &mut Job) -> PyResult<usize> {
        let job = job.0.take().ok_or_else(|| value_error("the job has joined a batch already"))?;
        self.0.add_job(job).map_err(exception)
    }

    fn cancel(&mut self, id: usize) {
        self.0.cancel(id);
    }

    fn step(&mut self, py: Python<'_>) -> PyResult<Vec<Update>> {
        let mut updates = Vec::new();
        for update in py.detach(|| self.0.step()) {
            updates.push((update.id, update.text, update.result.map(|result| outcome(py, result)).transpose()?));
        }
        Ok(updates)
    }
}

pub(crate) fn outcome(py: Python<'_>, result: Result<Generation, Error>) -> PyResult<Py<PyAny>> {
    Ok(match result {
        Ok(generation) => record(&generation).into_pyobject(py)?.into_any().unbind(),
        Err(error) => exception(error).into_value(py).into_any(),
    })
}
