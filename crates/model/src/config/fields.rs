//! Reads the fields of a config, each as the kind of value that it has to be.

use serde_json::Value;

/// Keeps every product of two sizes far from overflow.
const MAX_SIZE: u64 = 1 << 24;

/// Why a config cannot be used.
#[derive(Debug)]
pub(crate) enum Fault {
    Damaged(String),
    Unsupported(String),
}

impl Fault {
    pub(crate) fn not_implemented(name: &str, value: &Value) -> Self {
        Self::Unsupported(format!("its config sets {name} to {value}, which is not implemented"))
    }
}

/// A JSON object. A field that is null counts as absent.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a Value);

impl Fields<'_> {
    pub(super) fn size(self, name: &str) -> Result<Option<usize>, Fault> {
        self.read(name, "a usable size", |value| {
            Some(value.as_u64().filter(|size| (1..=MAX_SIZE).contains(size))? as usize)
        })
    }

    pub(super) fn count(self, name: &str) -> Result<Option<usize>, Fault> {
        self.read(name, "a whole number", |value| value.as_u64()?.try_into().ok())
    }

    pub(super) fn positive(self, name: &str) -> Result<Option<f32>, Fault> {
        self.read(name, "a positive number", positive)
    }

    pub(super) fn positives(self, name: &str) -> Result<Option<Vec<f32>>, Fault> {
        self.read(name, "a list of positive numbers", |value| value.as_array()?.iter().map(positive).collect())
    }

    pub(super) fn flag(self, name: &str) -> Result<Option<bool>, Fault> {
        self.read(name, "a boolean", Value::as_bool)
    }

    /// Fails if `read` finds no such field.
    pub(super) fn required<T>(self, name: &str, read: fn(Self, &str) -> Result<Option<T>, Fault>) -> Result<T, Fault> {
        read(self, name)?.ok_or_else(|| Fault::Damaged(format!("it has no {name}")))
    }

    fn read<T>(self, name: &str, kind: &str, convert: impl Fn(&Value) -> Option<T>) -> Result<Option<T>, Fault> {
        match &self.0[name] {
            Value::Null => Ok(None),
            value => convert(value)
                .map(Some)
                .ok_or_else(|| Fault::Damaged(format!("{name} is {value}, which is not {kind}"))),
        }
    }
}

fn positive(value: &Value) -> Option<f32> {
    value.as_f64().map(|number| number as f32).filter(|number| number.is_finite() && *number > 0.0)
}
