//! What an answer or a call has to fit, under each name that vLLM, SGLang and llama.cpp have for it.

use serde_json::{Value, json};
use turnstile::Notation;
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::rounded_decimals;

use crate::failure::{Failure, Result};
use crate::fields::Fields;
use crate::parts::RequestParts;

pub(crate) enum Shape {
    Json(Value),
    Text(Notation),
}

#[derive(Clone, Copy)]
enum Kind {
    Schema,
    Regex,
    Choice,
    Grammar,
    Tag,
}

const AT_THE_TOP: [(&str, Kind); 9] = [
    ("guided_json", Kind::Schema),
    ("json_schema", Kind::Schema),
    ("guided_regex", Kind::Regex),
    ("regex", Kind::Regex),
    ("guided_choice", Kind::Choice),
    ("guided_grammar", Kind::Grammar),
    ("grammar", Kind::Grammar),
    ("ebnf", Kind::Grammar),
    ("structural_tag", Kind::Tag),
];
const IN_STRUCTURED_OUTPUTS: [(&str, Kind); 5] = [
    ("json", Kind::Schema),
    ("regex", Kind::Regex),
    ("choice", Kind::Choice),
    ("grammar", Kind::Grammar),
    ("structural_tag", Kind::Tag),
];

impl RequestParts<'_> {
    /// `param` is the field that gives it. A request has one at most.
    pub(crate) fn answer_with(&mut self, shape: Shape, param: String) -> Result<()> {
        match self.shape.replace((shape, param.clone())) {
            Some((Shape::Json(_), other)) => {
                Err(Failure::invalid(&param, format!("{other} is a schema too; send one")))
            }
            Some((Shape::Text(_), other)) => {
                Err(Failure::invalid(&param, format!("{other} shapes the answer too; send one")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn answer_with_any_object(&mut self, param: String) -> Result<()> {
        self.answer_with(Shape::Json(json!({"type": "object"})), param)
    }

    pub(crate) fn read_other_servers_shapes(&mut self, fields: &mut Fields) -> Result<()> {
        let mut outputs = fields.object("structured_outputs")?;
        // llama.cpp's clients send an empty one for none.
        if fields.peek("grammar").is_some_and(|grammar| grammar == "") {
            fields.ignore(&["grammar"]);
        }
        for (fields, names) in [(fields, &AT_THE_TOP[..]), (&mut outputs, &IN_STRUCTURED_OUTPUTS)] {
            for &(name, kind) in names {
                if let Some(shape) = self.read_shape(fields, name, kind)? {
                    self.answer_with(shape, fields.path_of(name))?;
                }
            }
        }
        if outputs.switch("json_object")? {
            self.answer_with_any_object(outputs.path_of("json_object"))?;
        }
        outputs.finish()
    }

    fn read_shape(&mut self, fields: &mut Fields, name: &str, kind: Kind) -> Result<Option<Shape>> {
        let mut json_in = |fields: &mut Fields| match fields.take(name) {
            Some(Value::String(text)) => {
                self.warnings.extend(rounded_decimals(&text));
                parse_schema(&text).map(Some).map_err(|error| fields.invalid(name, error.to_string()))
            }
            other => Ok(other),
        };
        let notation = match kind {
            Kind::Schema => return Ok(json_in(fields)?.map(Shape::Json)),
            Kind::Regex => fields.optional(name)?.map(Notation::Regex),
            Kind::Choice => fields.optional(name)?.map(Notation::Choice),
            Kind::Grammar => fields.optional::<String>(name)?.map(Notation::grammar),
            Kind::Tag => json_in(fields)?.map(Notation::StructuralTag),
        };
        Ok(notation.map(Shape::Text))
    }
}
