//! `turnstile replay`: a file of cases, or one document.

use anyhow::Result;
use serde_json::{Value, json};
use turnstile::internal::Replay;
use turnstile::{Context, DoorCheck, Refusal, RefusalKind, Style};
use turnstile_input::internal::visible;

use crate::Exit;
use crate::args::ReplayArgs;
use crate::cases::{self, Case};
use crate::input::{Input, Reader, WHITESPACE};
use crate::output::{Output, note};
use crate::shape::{Shape, texts_in};

const EXCERPT_CHARACTERS: usize = 24;

pub fn run(args: &ReplayArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let shape = args.shape.read(&mut reader)?.map(|shape| shape.read_as(args.reading));
    let input = reader.file(&args.file)?;
    let context = args.contexts.load(&mut reader)?;
    let tokenizer = args.tokenizer.load()?;
    let style = args.style.resolve()?.style_over(Style::PERMISSIVE);
    let compile = |shape: &Shape| Replay::of(&shape.source.masks(&context)?, &tokenizer, style);
    match shape {
        Some(shape) => replay_document(&shape.named(compile(&shape))?, &shape, &context, &input.text),
        None => replay_cases(&input, |case| Ok(compile(&case.shape()?.read_as(args.reading)))),
    }
}

fn replay_document(replay: &Replay<'_>, shape: &Shape, context: &Context, text: &str) -> Result<Exit> {
    // White space around a JSON document belongs to the file.
    let (start, documents) = match shape.is_of_text() {
        true => (0, texts_in(text)),
        false => {
            (text.len() - text.trim_start_matches(WHITESPACE).len(), vec![text.trim_matches(WHITESPACE).to_owned()])
        }
    };
    let stops = documents.iter().map(|document| replay.first_stop(document)).collect::<Result<Option<Vec<_>>, _>>()?;
    let Some(stops) = stops else {
        Output::default().line("admitted")?;
        return Ok(Exit::Success);
    };
    let (document, stop) = (&documents[0], &stops[0]);
    let path = match &*stop.path {
        _ if shape.is_of_text() => String::new(),
        "" => ", in the top-level value".to_owned(),
        path => format!(", in {}", visible(path)),
    };
    let next: String = document[stop.byte..].chars().take(EXCERPT_CHARACTERS).collect();
    let next = if next.is_empty() { next } else { format!(", before {next:?}") };
    let mut output = Output::default();
    output.line(format_args!("stopped at byte {}{path}{next}: {}", start + stop.byte, stop.cause))?;
    // The masks know where a document goes wrong, and the door check knows which keyword it breaks.
    let door = match shape.schema() {
        Some(schema) => schema.json().and_then(|schema| Ok(DoorCheck::grounded(&schema, context)?)),
        None => shape.door(context).map(|(door, _)| door),
    };
    match door.map(|door| door.check(document)) {
        Ok(Ok(_)) => {
            output.line("  the document is valid, but this spelling is outside the style or the stated limits")?
        }
        Ok(Err(errors)) => {
            errors.iter().try_for_each(|error| output.line(format_args!("  {error} [{}]", error.keyword)))?
        }
        Err(error) => {
            note(format_args!("warning: the door check cannot say why, because it refuses the schema: {error}"))
        }
    }
    Ok(Exit::Invalid)
}

#[derive(Default)]
struct Tally {
    cases: usize,
    passed: usize,
    refused: usize,
    stopped_valid: usize,
    admitted_invalid: usize,
    broken: usize,
}

fn replay_cases<'t>(input: &Input, compile: impl Fn(&Case<'_>) -> Result<Result<Replay<'t>, Refusal>>) -> Result<Exit> {
    let mut tally = Tally::default();
    let run = cases::each(input, |case| tally.replay(case, compile(case)?))?;
    (tally.cases, tally.broken) = (run.cases, run.broken);
    if run.is_whole {
        note(tally.summary());
    }
    Ok(tally.exit())
}

impl Tally {
    /// Counts one case, and gives its record.
    fn replay(&mut self, case: &Case<'_>, replay: Result<Replay<'_>, Refusal>) -> Result<Value> {
        let replay = match replay {
            Ok(replay) => replay,
            Err(refusal) => {
                let is_right = refusal.kind() == RefusalKind::Unsatisfiable && case.valid.is_empty();
                *(if is_right { &mut self.passed } else { &mut self.refused }) += 1;
                return Ok(cases::refused(&refusal));
            }
        };
        let admitted = |documents: &[String]| -> Result<Vec<bool>> {
            documents.iter().map(|document| Ok(replay.first_stop(document)?.is_none())).collect()
        };
        let (valid, invalid) = (admitted(&case.valid)?, admitted(&case.invalid)?);
        let (stops_valid, admits_invalid) = (valid.contains(&false), invalid.contains(&true));
        self.stopped_valid += usize::from(stops_valid);
        self.admitted_invalid += usize::from(admits_invalid);
        self.passed += usize::from(!stops_valid && !admits_invalid);
        Ok(json!({"refused": null, "valid": valid, "invalid": invalid}))
    }

    fn summary(&self) -> String {
        let Self { cases, passed, refused, stopped_valid, admitted_invalid, broken } = *self;
        // Rounded down, so that 100% means every case.
        let percent = (passed * 1000 / cases) as f64 / 10.0;
        format!(
            "{passed} of {cases} cases pass ({percent:.1}%): {refused} refused, {stopped_valid} stop a valid document, \
             {admitted_invalid} admit an invalid document, {broken} could not run"
        )
    }

    fn exit(&self) -> Exit {
        match self {
            Self { broken: 1.., .. } => Exit::CouldNotRun,
            _ if self.passed < self.cases => Exit::Invalid,
            _ => Exit::Success,
        }
    }
}
