//! `turnstile score`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use turnstile::DoorCheck;
use turnstile_lab::{Answer, Marking, Score, Scores, Strings};

use super::tables;
use crate::Exit;
use crate::args::ScoreArgs;
use crate::input::Reader;
use crate::output::Output;

/// Other fields are passed over, so that the records of `batch` or of another tool will do.
#[derive(Deserialize)]
#[serde(expecting = "an object with a text and an expected value")]
struct Line {
    text: String,
    /// Without this, serde would take a missing one for null.
    #[serde(deserialize_with = "Value::deserialize")]
    expected: Value,
    schema: Option<Value>,
    finish: Option<String>,
    truncated: Option<bool>,
    steered: Option<Vec<String>>,
}

pub fn run(args: &ScoreArgs) -> Result<Exit> {
    let mut reader = Reader::default();
    let context = args.contexts.load(&mut reader)?;
    let source = args.schema.as_deref().map(|argument| reader.schema(argument)).transpose()?;
    let shared = source
        .map(|schema| DoorCheck::grounded(&schema.schema_with_warnings()?, &context).context(schema.name))
        .transpose()?;
    let strings = if args.loose_strings { Strings::Loose } else { Strings::Exact };
    let (marking, input) = (Marking { scored: args.scored.clone(), strings }, reader.file(&args.answers)?);

    let score = |text| -> Result<(Score, Value)> {
        let Line { text, expected, schema, finish, truncated, steered } =
            turnstile_lab::parse(text).map_err(|reason| anyhow!(reason))?;
        marking.check(&expected).map_err(|reason| anyhow!(reason))?;
        let own = schema.map(|schema| DoorCheck::grounded(&schema, &context)).transpose().context("its schema")?;
        let door = own.as_ref().or(shared.as_ref()).context("it has no schema, and --schema is not given")?;
        let is_truncated = finish.as_deref() == Some("length") || truncated == Some(true);
        let answer = Answer { text: &text, is_truncated, steered: &steered.unwrap_or_default() };
        Ok((Score::of(&[answer], door, &expected, &marking), expected))
    };
    let scored =
        input.lines().map(|(number, line)| score(line).with_context(|| format!("{}: line {number}", input.name)));
    let scored = scored.collect::<Result<Vec<_>>>()?;
    ensure!(!scored.is_empty(), "{} holds no answers", input.name);
    if let Some(field) = marking.unmet(scored.iter().map(|(_, expected)| expected)) {
        bail!("no line of {} has an expected value for the scored field {field}", input.name);
    }

    let (scores, mut output) = (Scores::of(&Vec::from_iter(scored.iter().map(|(score, _)| score))), Output::default());
    if args.json { output.record(&scores) } else { output.text(&tables::of_answers(&scores)) }?;
    Ok(Exit::Success)
}
