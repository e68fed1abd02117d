//! Flattens documents into the cells of a table, and says which of their values to distrust.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use turnstile_input::internal::{child_pointer, key_of, pointer_within};

use super::fields::Field;
use crate::Error;

/// A value is doubted if the model gave it less of its probability.
const LOW_CONFIDENCE: f64 = 0.5;
const STATUS_COLUMNS: [&str; 3] = ["_status", "_doubts", "_error"];

/// What a record says of its document. It is read from the record's JSON, of any version.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Remarks {
    /// The document.
    pub value: Value,
    /// Why there is none.
    pub error: Option<String>,
    finish: Option<String>,
    steered: Vec<String>,
    overruled: Vec<AtPath>,
    restated: Vec<AtPath>,
    conflicts: Vec<AtPath>,
    confidence: Option<BTreeMap<String, f64>>,
}

#[derive(Deserialize)]
struct AtPath {
    path: String,
}

impl Remarks {
    /// Each doubtful value's pointer, and why.
    pub fn doubts(&self) -> Vec<(&str, &'static str)> {
        let listed = [(&self.overruled, "overruled"), (&self.conflicts, "conflict"), (&self.restated, "restated")];
        let mut doubts = Vec::from_iter(self.steered.iter().map(|path| (&**path, "closed early")));
        doubts.extend(listed.into_iter().flat_map(|(all, why)| all.iter().map(move |it| (&*it.path, why))));
        let unsure = self.confidence.iter().flatten().filter(|(_, confidence)| **confidence < LOW_CONFIDENCE);
        doubts.extend(unsure.map(|(path, _)| (&**path, "low confidence")));
        doubts
    }

    /// One of `failed`, `closed early`, `doubtful` and `ok`.
    pub fn status(&self) -> &'static str {
        self.status_with(!self.doubts().is_empty())
    }

    fn status_with(&self, has_doubts: bool) -> &'static str {
        match self {
            Self { error: Some(_), .. } => "failed",
            _ if self.finish.as_deref() == Some("length") => "closed early",
            _ if has_doubts => "doubtful",
            _ => "ok",
        }
    }

    /// For a record whose document is put together by the caller, with the model's probability for one of its values.
    pub fn of(value: Value, error: Option<String>, confidence: Option<(String, f64)>) -> Self {
        Self { value, error, confidence: confidence.map(|it| [it].into()), ..Self::default() }
    }
}

/// The columns that the documents of one schema take. A nested field is `address.city`, and an array is one cell of JSON.
pub struct Layout {
    root: Field,
    /// The keys of the array that has a row for each item.
    exploded: Option<Vec<String>>,
    /// Those of the fields, once they have been asked for.
    columns: Vec<Column>,
}

struct Column {
    keys: Vec<String>,
    /// The keys within an item of the exploded array.
    in_item: Option<Vec<String>>,
}

impl Layout {
    /// `explode` names an array as its column would, or by its pointer. For a document that is one, it is `value`.
    pub fn new(schema: &Value, explode: Option<&str>) -> Result<Self, Error> {
        let mut layout = Self { root: Field::of(schema), exploded: None, columns: Vec::new() };
        let Some(wanted) = explode else { return Ok(layout) };
        let mut arrays = Vec::new();
        each_leaf(&layout.root, &mut Vec::new(), &mut |keys, field| {
            arrays.extend(field.may_be_an_array().then(|| keys.to_vec()))
        });
        layout.exploded = arrays.iter().find(|keys| name_of(keys) == wanted || pointer_of(keys) == wanted).cloned();
        if layout.exploded.is_none() {
            let names = Vec::from_iter(arrays.iter().map(|keys| name_of(keys))).join(", ");
            let has = if names.is_empty() { "none".to_owned() } else { format!("only {names}") };
            return Err(Error::Table(format!("{wanted:?} is no array of the schema, which has {has}")));
        }
        Ok(layout)
    }

    /// Adds columns for the keys of a document that its schema does not name.
    pub fn widen(&mut self, value: &Value) {
        widen(&mut self.root, value);
    }

    /// Settles the columns, and gives their names. Those that the input has `taken` get `answer.` before them.
    pub fn header(&mut self, taken: &[String]) -> Vec<String> {
        let (columns, exploded) = (&mut self.columns, self.exploded.as_deref());
        columns.clear();
        each_leaf(&self.root, &mut Vec::new(), &mut |keys, field| {
            let mut add = |in_item| columns.push(Column { keys: keys.to_vec(), in_item });
            match &field.items {
                _ if exploded != Some(keys) => add(None),
                Some(item) => each_leaf(item, &mut Vec::new(), &mut |within, _| add(Some(within.to_vec()))),
                None => add(Some(Vec::new())),
            }
        });
        let own = self
            .columns
            .iter()
            .map(|column| name_of(&[&column.keys[..], column.in_item.as_deref().unwrap_or_default()].concat()));
        let mut names = Vec::new();
        for mut name in own.chain(STATUS_COLUMNS.map(str::to_owned)) {
            while taken.contains(&name) || names.contains(&name) {
                name.insert_str(0, "answer.");
            }
            names.push(name);
        }
        names
    }

    /// The cells under the [`header`](Self::header): one row, or one for each item. An array or an object in a cell is JSON text.
    pub fn rows(&self, remarks: &Remarks) -> Vec<Vec<Value>> {
        let array = self.exploded.as_deref().map(pointer_of);
        let items = array.as_ref().and_then(|array| remarks.value.pointer(array)?.as_array()).map_or(0, Vec::len);
        let doubts = remarks.doubts();
        let row = |index: usize| {
            let item = array.as_ref().map(|array| format!("{array}/{index}"));
            let cell = |Column { keys, in_item }: &Column| {
                let pointer = in_item
                    .as_ref()
                    .zip(item.as_ref())
                    .map_or_else(|| pointer_of(keys), |(within, item)| item.clone() + &pointer_of(within));
                match remarks.value.pointer(&pointer) {
                    Some(nested @ (Value::Array(_) | Value::Object(_))) => nested.to_string().into(),
                    other => other.cloned().unwrap_or_default(),
                }
            };
            let shown = |&(path, why): &(&str, &str)| {
                let path = match array.as_ref().zip(item.as_ref()) {
                    Some((array, item)) if pointer_within(path, array).is_some_and(|rest| !rest.is_empty()) => {
                        let within = pointer_within(path, item)?;
                        format!("{array}{within}")
                    }
                    _ => path.to_owned(),
                };
                let keys = Vec::from_iter(path.split('/').skip(1).map(key_of));
                Some(format!("{} ({why})", name_of(&keys)))
            };
            let doubts = Vec::from_iter(doubts.iter().filter_map(shown)).join("; ");
            let status = [
                remarks.status_with(!doubts.is_empty()).into(),
                Some(doubts).filter(|it| !it.is_empty()).into(),
                remarks.error.clone().into(),
            ];
            self.columns.iter().map(cell).chain(status).collect()
        };
        (0..items.max(1)).map(row).collect()
    }
}

/// Visits the fields that take a column: those without members, and those that may also be an array.
fn each_leaf(field: &Field, keys: &mut Vec<String>, visit: &mut dyn FnMut(&[String], &Field)) {
    if field.members.is_empty() || field.may_be_an_array() || field.has_been_plain {
        visit(keys, field);
    }
    for (key, member) in &field.members {
        keys.push(key.clone());
        each_leaf(member, keys, visit);
        keys.pop();
    }
}

fn widen(field: &mut Field, value: &Value) {
    /// A map with ever new keys is one cell of JSON too, and gets no more columns than this.
    const MOST_MEMBERS: usize = 200;
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                if field.members.len() < MOST_MEMBERS || field.members.iter().any(|(known, _)| known == key) {
                    widen(field.member(key), member);
                } else {
                    field.has_been_plain = true;
                }
            }
        }
        Value::Array(items) => {
            field.has_been_plain = true;
            items.iter().for_each(|item| widen(field.items.get_or_insert_default(), item));
        }
        Value::Null => {}
        _ => field.has_been_plain = true,
    }
}

fn name_of(keys: &[String]) -> String {
    if keys.is_empty() { "value".to_owned() } else { keys.join(".") }
}

fn pointer_of(keys: &[String]) -> String {
    keys.iter().fold(String::new(), |pointer, key| child_pointer(&pointer, key))
}
