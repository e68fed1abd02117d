//! Writes a mask into a row of a NumPy array or a torch tensor.

use std::borrow::Cow;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;

use crate::errors::value_error;

/// A row may be wider than `mask`, as when a model has more logits than its tokenizer has tokens. The rest is cleared.
pub(crate) fn write(mask: &[u32], bitmask: &Bound<'_, PyAny>, row: usize) -> PyResult<()> {
    let py = bitmask.py();
    // A tensor has no buffer of its own, but shares its memory with the array that it gives.
    let array = bitmask.getattr_opt(intern!(py, "numpy"))?.map(|numpy| numpy.call0()).transpose()?;
    let array = array.as_ref().unwrap_or(bitmask);
    let unfit = |cause| PyTypeError::new_err(format!("a bitmask must be an array or a tensor of int32: {cause}"));
    let row = match array.getattr(intern!(py, "ndim")).map_err(unfit)?.extract::<usize>()? {
        1 if row == 0 => array.clone(),
        2 => array.get_item(row)?,
        dimensions => {
            return Err(PyIndexError::new_err(format!("a bitmask of {dimensions} dimensions has no row {row}")));
        }
    };
    let (buffer, mut words) = (PyBuffer::<i32>::get(&row).map_err(unfit)?, Cow::Borrowed(bytemuck::cast_slice(mask)));
    if buffer.item_count() < mask.len() || buffer.readonly() {
        return Err(value_error(format!(
            "a row of the bitmask must be writable, and have {} words or more",
            mask.len()
        )));
    } else if buffer.item_count() > mask.len() {
        words.to_mut().resize(buffer.item_count(), 0);
    }
    buffer.copy_from_slice(py, &words)
}
