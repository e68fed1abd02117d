//! The schema of each row: the run's, compiled once, unless the row brings its own schema or contexts.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use turnstile::advice::{Level, lint};
use turnstile::{Context, Mode, Schema};
use turnstile_input::internal::{Content, standardise, with_contents};

use crate::args::RequestArgs;
use crate::input::Input;
use crate::rows::Fields;
use crate::shape::{Shape, notation_among};

pub struct Schemas<'a> {
    args: &'a RequestArgs,
    shape: Option<&'a Shape>,
    context: Context,
    shared: Option<Schema>,
}

impl<'a> Schemas<'a> {
    /// The run's schema may lack contexts if rows bring some. Any other fault in it ends the run here.
    pub fn new(
        args: &'a RequestArgs,
        shape: Option<&'a Shape>,
        context: Context,
        mode: Mode,
        rows_have_contexts: bool,
    ) -> Result<Self> {
        let mut shared = None;
        if let Some(shape) = shape {
            let lacks_only_contexts = |mut schema| {
                if args.reading.lenient {
                    standardise(&mut schema);
                }
                let findings = lint(&schema, &context);
                findings.iter().any(|finding| finding.rule == "needs-context")
                    && (mode != Mode::Turnstile || findings.iter().all(|finding| finding.level != Level::Error))
            };
            let json = shape.schema().and_then(|schema| schema.json().ok());
            match shape.compile(&args.schema_options(context.clone(), mode)) {
                Err(_) if rows_have_contexts && json.is_some_and(lacks_only_contexts) => {}
                compiled => shared = Some(compiled?),
            }
        }
        Ok(Self { args, shape, context, shared })
    }

    pub fn has_shape(&self) -> bool {
        self.shape.is_some()
    }

    /// A field such as `choice` may be the user's data, so it counts only in a row that has nothing else to go by.
    pub fn of_row(&self, fields: &Fields<'_>, contents: BTreeMap<String, Content>, mode: Mode) -> Result<Schema> {
        let own = match fields.get("schema") {
            Some(text) => Some(Input { name: "its schema".to_owned(), text: text.get().to_owned() }.into()),
            None if self.has_shape() => None,
            None => notation_among(fields)?.map(|notation| Shape::of_notation("its grammar".to_owned(), notation)),
        };
        if let (None, true, Some(shared)) = (&own, contents.is_empty(), &self.shared) {
            return Ok(shared.clone());
        }
        let shape = own.as_ref().or(self.shape).context("it has no schema, and --schema is not given")?;
        shape.compile(&self.args.schema_options(with_contents(self.context.clone(), &contents), mode))
    }
}
