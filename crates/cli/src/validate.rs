//! `turnstile validate`. It uses the door check alone, so it also takes schemas that the masks refuse.

use anyhow::{Result, ensure};
use serde::Serialize;
use turnstile::Violation;

use crate::Exit;
use crate::args::ValidateArgs;
use crate::input::Reader;
use crate::output::Output;
use crate::shape::texts_in;

#[derive(Serialize)]
struct Verdict<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    valid: bool,
    errors: &'a [Violation],
    /// These come with `--extract`.
    #[serde(skip_serializing_if = "Option::is_none")]
    extracted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

pub fn run(args: &ValidateArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.require(&mut reader)?.read_as(args.reading);
    let (door, _) = shape.door(&args.contexts.load(&mut reader)?)?;
    let sources = args.sources.resolve();
    let input = reader.file(&args.document)?;
    let texts = if shape.is_of_text() { texts_in(&input.text) } else { Vec::new() };
    let documents: Vec<_> = if args.jsonl {
        input.lines().map(|(number, line)| (Some(number), line)).collect()
    } else if let Some(text) = texts.iter().find(|text| door.check(text).is_ok()).or(texts.first()) {
        vec![(None, text.as_str())]
    } else {
        vec![(None, input.text.as_str())]
    };
    ensure!(!documents.is_empty(), "{} holds no documents", input.name);

    // A closed pipe does not end the loop, so that the exit code still covers every document.
    let mut output = Output::default();
    let mut exit = Exit::Success;
    for (line, text) in documents {
        let (range, value) = if args.extract { door.extract(text) } else { (None, door.check(text)) };
        let errors =
            value.map_or_else(|errors| errors, |value| sources.iter().flat_map(|check| check.check(&value)).collect());
        let (extracted, text) = (args.extract.then_some(range.is_some()), range.map(|range| &text[range]));
        let verdict = Verdict { line, valid: errors.is_empty(), errors: &errors, extracted, text };
        if args.json {
            output.record(&verdict)?;
        } else {
            print_for_people(&verdict, &mut output)?;
        }
        if !verdict.valid {
            exit = Exit::Invalid;
        }
    }
    Ok(exit)
}

fn print_for_people(verdict: &Verdict<'_>, output: &mut Output) -> Result<()> {
    let place = verdict.line.map(|number| format!("line {number}: ")).unwrap_or_default();
    match (verdict.valid, verdict.text) {
        (true, None) => return output.line(format_args!("{place}valid")),
        (true, Some(text)) => return output.line(format_args!("{place}valid, extracted from other text: {text}")),
        (false, Some(text)) => output.line(format_args!("{place}extracted from other text: {text}"))?,
        (false, None) => {}
    }
    verdict.errors.iter().try_for_each(|error| output.line(format_args!("{place}{error} [{}]", error.keyword)))
}
