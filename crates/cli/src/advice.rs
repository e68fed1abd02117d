//! `turnstile lint`, `diff` and `strict`.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use turnstile::advice::{self, DiffError, Finding, Level, Verdict};
use turnstile_input::internal::visible;

use crate::args::{DiffArgs, LintArgs, StrictArgs};
use crate::input::{Input, Reader};
use crate::output::Output;
use crate::{Exit, cases};

pub fn lint(args: &LintArgs) -> Result<Exit> {
    let (mut reader, mut output, mut exit) = (Reader::default(), Output::default(), Exit::Success);
    let context = args.contexts.load(&mut reader)?;
    let mut findings_in = |schema: Input| -> Result<Vec<Finding>> {
        let findings = advice::lint(&schema.json()?, &context);
        if findings.iter().any(|finding| finding.level == Level::Error) {
            exit = Exit::Invalid;
        }
        Ok(findings)
    };
    if args.schema.to_lowercase().trim_end_matches(".gz").ends_with(".jsonl") {
        let run = cases::each(&reader.file(Path::new(&args.schema))?, |case| {
            let schema = case.shape()?.read_as(args.reading).schema().context("lint takes only JSON Schemas")?;
            let schema = Input { name: "its schema".to_owned(), ..schema };
            Ok(json!({"findings": findings_in(schema)?}))
        })?;
        return Ok(if run.broken > 0 { Exit::CouldNotRun } else { exit });
    }

    let findings = findings_in(args.reading.read(schema_in(&mut reader, &args.schema, "the schema")?))?;
    if args.json {
        output.record(&json!({"findings": findings}))?;
    } else if findings.is_empty() {
        output.line("no findings")?;
    } else {
        for Finding { pointer, rule, level, reason, fix, .. } in &findings {
            output.line(format_args!("{level}: {}: {reason} [{rule}]\n  fix: {fix}", place(pointer)))?;
        }
    }
    Ok(exit)
}

pub fn diff(args: &DiffArgs) -> Result<Exit> {
    let (mut reader, mut output) = (Reader::default(), Output::default());
    let (old, new) = (schema_in(&mut reader, &args.old, "OLD")?, schema_in(&mut reader, &args.new, "NEW")?);
    let changes = match advice::diff(
        &old.schema_with_warnings()?,
        &new.schema_with_warnings()?,
        &args.contexts.load(&mut reader)?,
    ) {
        Ok(changes) => changes,
        Err(DiffError::Old(refusal)) => return Err(refusal).context(old.name),
        Err(DiffError::New(refusal)) => return Err(refusal).context(new.name),
    };
    let verdict = changes.iter().map(|change| change.verdict).max().unwrap_or(Verdict::Compatible);
    if args.json {
        output.record(&json!({"verdict": verdict.to_string(), "changes": changes}))?;
    } else if changes.is_empty() {
        output.line("compatible: no change that a reader would meet")?;
    } else {
        for change in &changes {
            output.line(format_args!("{}: {}: {}", change.verdict, place(&change.path), change.message))?;
            change.example.iter().try_for_each(|example| output.line(format_args!("  example: {example}")))?;
        }
    }
    Ok(if verdict == Verdict::Breaking { Exit::Invalid } else { Exit::Success })
}

pub fn strict(args: &StrictArgs) -> Result<Exit> {
    let source = schema_in(&mut Reader::default(), &args.schema, "the schema")?;
    let schema = advice::strict(&source.schema_with_warnings()?).context(source.name)?;
    Output::default().line(format_args!("{schema:#}"))?;
    Ok(Exit::Success)
}

/// These commands have no `--schema` to call an inline schema by.
fn schema_in(reader: &mut Reader, argument: &str, inline_name: &str) -> Result<Input> {
    let Input { name, text } = reader.schema(argument)?;
    Ok(Input { name: if text == argument { inline_name.to_owned() } else { name }, text })
}

fn place(pointer: &str) -> impl Display {
    visible(if pointer.is_empty() { "top level" } else { pointer })
}
