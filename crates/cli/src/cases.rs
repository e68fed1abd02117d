//! Case files: a schema or a notation a line in, a record a line out.

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile::Refusal;

use crate::input::Input;
use crate::output::{Output, note};
use crate::shape::{Shape, notation_among};

#[derive(Deserialize)]
#[serde(expecting = "an object with a schema")]
pub struct Case<'a> {
    name: Option<Value>,
    /// Kept as text, so that a schema too deep or too odd to parse is one refusal and not a broken line.
    #[serde(borrow, default, deserialize_with = "present")]
    schema: Option<&'a RawValue>,
    #[serde(skip)]
    line: &'a str,
    #[serde(default)]
    pub valid: Vec<String>,
    #[serde(default)]
    pub invalid: Vec<String>,
}

/// Without this, serde would take null for a missing field.
fn present<'a, D: Deserializer<'a>>(field: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

impl Case<'_> {
    pub fn shape(&self) -> Result<Shape> {
        let name = self.name.as_ref().map_or_else(|| "a case".to_owned(), |name| format!("the case {name}"));
        let notation = notation_among(&serde_json::from_str(self.line)?)?;
        match (self.schema, notation) {
            (Some(schema), Some(notation)) if schema.get() == "null" => Ok(Shape::of_notation(name, notation)),
            (Some(_), Some(_)) => bail!("it has both a schema and a regex, a choice or a grammar; give one"),
            (Some(schema), None) => Ok(Input { name, text: schema.get().to_owned() }.into()),
            (None, Some(notation)) => Ok(Shape::of_notation(name, notation)),
            (None, None) => bail!("this is not a case: it has none of schema, regex, choice, lark and gbnf"),
        }
    }
}

pub struct Run {
    pub cases: usize,
    /// The lines that are no case, or that could not be run.
    pub broken: usize,
    /// False if the output's reader left before the end.
    pub is_whole: bool,
}

/// Prints the fields that `run` gives for each case, after its name. A broken line does not stop the rest.
pub fn each(input: &Input, mut run: impl FnMut(&Case<'_>) -> Result<Value>) -> Result<Run> {
    ensure!(input.lines().next().is_some(), "{} holds no cases", input.name);
    let (mut output, mut cases, mut broken) = (Output::default(), 0, 0);
    for (number, line) in input.lines() {
        let case = serde_json::from_str::<Case<'_>>(line).map_err(|error| anyhow!("this is not a case: {error}"));
        let name = case.as_ref().ok().and_then(|case| case.name.clone());
        let mut record = json!({"name": name.unwrap_or_else(|| format!("line {number}").into())});
        cases += 1;
        let fields = case.and_then(|case| run(&Case { line, ..case })).unwrap_or_else(|error| {
            broken += 1;
            note(format_args!("error: {}: line {number}: {error:#}", input.name));
            json!({"error": format!("{error:#}")})
        });
        if let Value::Object(fields) = fields {
            fields.into_iter().for_each(|(key, value)| record[key] = value);
        }
        output.record(&record)?;
        if output.is_closed() {
            break;
        }
    }
    Ok(Run { cases, broken, is_whole: !output.is_closed() })
}

pub fn refused(refusal: &Refusal) -> Value {
    json!({"refused": {"kind": refusal.kind().as_str(), "pointer": refusal.pointer(), "message": refusal.message()}})
}
