//! `turnstile replay`: a file of cases, or one document.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile::{RefusalKind, Replay, Style, Tokenizer};

use crate::args::ReplayArgs;
use crate::input::{Input, Reader, WHITESPACE};
use crate::output::{Output, note};
use crate::{Exit, progress};

const EXCERPT_CHARACTERS: usize = 24;

pub fn run(args: &ReplayArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let schema = args.schema.as_deref().map(|schema| reader.schema(schema)).transpose()?;
    let input = reader.file(&args.file)?;
    let mut options = progress::load_options();
    if let Some(pattern) = &args.split_pattern {
        options = options.split_pattern(pattern);
    }
    let tokenizer = Tokenizer::load_with(&args.tokenizer, &options)?;
    let style = args.style.over(Style::PERMISSIVE);
    match schema {
        Some(schema) => {
            replay_document(&Replay::new(&schema.text, &tokenizer, style).context(schema.name)?, &input.text)
        }
        None => replay_cases(&input, &tokenizer, style),
    }
}

fn replay_document(replay: &Replay<'_>, text: &str) -> Result<Exit> {
    // White space around the document belongs to the file.
    let document = text.trim_matches(WHITESPACE);
    let Some(stop) = replay.first_stop(document)? else {
        Output::default().line("admitted")?;
        return Ok(Exit::Success);
    };
    let byte = text.len() - text.trim_start_matches(WHITESPACE).len() + stop.byte;
    let path = if stop.path.is_empty() { "the top-level value" } else { &stop.path };
    let next: String = document[stop.byte..].chars().take(EXCERPT_CHARACTERS).collect();
    let next = if next.is_empty() { next } else { format!(", before {next:?}") };
    Output::default().line(format_args!("stopped at byte {byte}, in {path}{next}: {}", stop.cause))?;
    Ok(Exit::Invalid)
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a schema")]
struct Case<'a> {
    name: Option<Value>,
    /// Kept as text, so that a schema too deep or too odd to parse is one refusal and not a broken line.
    #[serde(borrow)]
    schema: &'a RawValue,
    #[serde(default)]
    valid: Vec<String>,
    #[serde(default)]
    invalid: Vec<String>,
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

fn replay_cases(input: &Input, tokenizer: &Tokenizer, style: Style) -> Result<Exit> {
    ensure!(input.lines().next().is_some(), "{} holds no cases", input.name);
    let mut output = Output::default();
    let mut tally = Tally::default();
    for (number, line) in input.lines() {
        let case = serde_json::from_str::<Case<'_>>(line).map_err(|error| anyhow!("this is not a case: {error}"));
        let name = case.as_ref().ok().and_then(|case| case.name.clone());
        let name = name.unwrap_or_else(|| format!("line {number}").into());
        tally.cases += 1;
        let record = case.and_then(|case| tally.replay(&name, &case, tokenizer, style)).unwrap_or_else(|error| {
            tally.broken += 1;
            note(format_args!("error: {}: line {number}: {error:#}", input.name));
            json!({"name": name, "error": format!("{error:#}")})
        });
        output.record(&record)?;
        if output.is_closed() {
            return Ok(tally.exit());
        }
    }
    note(tally.summary());
    Ok(tally.exit())
}

impl Tally {
    /// Counts one case, and gives its record.
    fn replay(&mut self, name: &Value, case: &Case<'_>, tokenizer: &Tokenizer, style: Style) -> Result<Value> {
        let replay = match Replay::new(case.schema.get(), tokenizer, style) {
            Ok(replay) => replay,
            Err(refusal) => {
                let is_right = refusal.kind() == RefusalKind::Unsatisfiable && case.valid.is_empty();
                *(if is_right { &mut self.passed } else { &mut self.refused }) += 1;
                let (kind, pointer, message) = (refusal.kind().as_str(), refusal.pointer(), refusal.message());
                return Ok(json!({"name": name, "refused": {"kind": kind, "pointer": pointer, "message": message}}));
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
        Ok(json!({"name": name, "refused": null, "valid": valid, "invalid": invalid}))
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
