//! The schema of each row: the run's, compiled once, unless the row brings its own schema or contexts.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use turnstile::advice::{Level, lint};
use turnstile::{Context, Mode, Schema};
use turnstile_input::internal::{Content, standardise, with_contents};

use crate::args::RequestArgs;
use crate::generate::compile;
use crate::input::Input;

pub struct Schemas<'a> {
    args: &'a RequestArgs,
    source: Option<&'a Input>,
    context: Context,
    shared: Option<Schema>,
}

impl<'a> Schemas<'a> {
    /// The run's schema may lack contexts if rows bring some. Any other fault in it ends the run here.
    pub fn new(
        args: &'a RequestArgs,
        source: Option<&'a Input>,
        context: Context,
        mode: Mode,
        rows_have_contexts: bool,
    ) -> Result<Self> {
        let mut shared = None;
        if let Some(source) = source {
            let lacks_only_contexts = |mut schema| {
                if args.reading.lenient {
                    standardise(&mut schema);
                }
                let findings = lint(&schema, &context);
                findings.iter().any(|finding| finding.rule == "needs-context")
                    && (mode != Mode::Turnstile || findings.iter().all(|finding| finding.level != Level::Error))
            };
            match compile(&source.text, &args.schema_options(context.clone(), mode)) {
                Err(_) if rows_have_contexts && source.json().is_ok_and(lacks_only_contexts) => {}
                compiled => shared = Some(compiled.with_context(|| source.name.clone())?),
            }
        }
        Ok(Self { args, source, context, shared })
    }

    pub fn of_row(&self, own: Option<&str>, contents: BTreeMap<String, Content>, mode: Mode) -> Result<Schema> {
        if let (None, true, Some(shared)) = (own, contents.is_empty(), &self.shared) {
            return Ok(shared.clone());
        }
        let source = own.map(|text| ("its schema", text)).or(self.source.map(|source| (&*source.name, &*source.text)));
        let (name, text) = source.context("it has no schema, and --schema is not given")?;
        let context = with_contents(self.context.clone(), &contents);
        compile(text, &self.args.schema_options(context, mode)).with_context(|| name.to_owned())
    }
}
