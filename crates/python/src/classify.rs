//! Labels and their offsets. Results and offsets cross as JSON text.

use pyo3::prelude::*;
use turnstile::{Balance, Classification};

use crate::errors::{exception, value_error};

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Labels(pub turnstile::Labels);

#[pymethods]
impl Labels {
    #[new]
    fn new(described: Vec<(String, String)>, question: &str) -> PyResult<Self> {
        Ok(Self(turnstile::Labels::described(described).map_err(exception)?.question(question)))
    }
}

#[pyfunction]
pub(crate) fn fit_offsets(results: &str, shares: Vec<(String, f64)>) -> PyResult<String> {
    let results: Vec<Classification> = serde_json::from_str(results).map_err(value_error)?;
    Ok(serde_json::json!(Balance::with_shares(&results, shares).map_err(exception)?).to_string())
}

#[pyfunction]
pub(crate) fn apply_offsets(offsets: &str, result: &str) -> PyResult<String> {
    let balance: Balance = serde_json::from_str(offsets).map_err(value_error)?;
    let result = serde_json::from_str(result).map_err(value_error)?;
    Ok(serde_json::json!(balance.apply(&result).map_err(exception)?).to_string())
}
