//! Turns errors into the exceptions of `turnstile._errors`.

use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use turnstile::{Error, ErrorKind, Generation};

fn raise(class: &str, arguments: impl for<'py> PyCallArgs<'py>) -> PyErr {
    let exception =
        |py: Python<'_>| Ok(PyErr::from_value(py.import("turnstile._errors")?.call_method1(class, arguments)?));
    Python::attach(|py| exception(py).unwrap_or_else(|failure| failure))
}

pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::Refused(refusal) => {
            raise("SchemaError", (message, refusal.kind().as_str(), refusal.pointer().to_owned()))
        }
        Error::InvalidSchema(fault) => raise("SchemaError", (message, "invalid", fault.pointer().to_owned())),
        Error::SchemaFile { .. } => raise("SchemaError", (message, "invalid", "")),
        Error::TokenLimit(generation) => raise("_failed", (message, record(&generation), true)),
        Error::Rejected(generation) => raise("_failed", (message, record(&generation), false)),
        Error::Parameter { .. } | Error::Table(_) => PyValueError::new_err(message),
        _ => match error.kind() {
            ErrorKind::Request => raise("PromptError", (message,)),
            ErrorKind::Model => raise("ModelError", (message,)),
            ErrorKind::Internal => raise("InternalError", (message,)),
            _ => raise("TurnstileError", (message,)),
        },
    }
}

pub(crate) fn value_error(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

pub(crate) fn record(generation: &Generation) -> String {
    serde_json::json!(generation).to_string()
}
