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
use crate::output::{Output, note};

/// Other fields are passed over, so that the records of `batch` or of another tool will do.
#[derive(Deserialize)]
#[serde(expecting = "an object with a text and an expected value")]
struct Line {
    /// Null is no answer. Without these attributes, serde would take a missing field for null.
    #[serde(deserialize_with = "Option::deserialize")]
    text: Option<String>,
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
    let shared = source.map(|source| -> Result<_> {
        let schema = source.schema_with_warnings()?;
        Ok((DoorCheck::grounded(&schema, &context).context(source.name)?, schema))
    });
    let shared = shared.transpose()?;
    let strings = if args.loose_strings { Strings::Loose } else { Strings::Exact };
    let (marking, input) = (Marking { scored: args.scored.clone(), strings }, reader.file(&args.answers)?);

    let score = |text| -> Result<(Score, Value)> {
        let Line { text, expected, schema, finish, truncated, steered } =
            turnstile_lab::parse(text).map_err(|reason| anyhow!(reason))?;
        marking.check(&expected).map_err(|reason| anyhow!(reason))?;
        let own = schema.map(|schema| DoorCheck::grounded(&schema, &context)).transpose().context("its schema")?;
        let door = own
            .as_ref()
            .or(shared.as_ref().map(|(door, _)| door))
            .context("it has no schema, and --schema is not given")?;
        let is_truncated = matches!(finish.as_deref(), Some("length" | "max_tokens")) || truncated == Some(true);
        let (text, steered) = (text.unwrap_or_default(), steered.unwrap_or_default());
        let answer = Answer { text: &text, is_truncated, is_closed: is_truncated, steered: &steered };
        Ok((Score::of(&[answer], door, &expected, &marking), expected))
    };
    let scored =
        input.lines().map(|(number, line)| score(line).with_context(|| format!("{}: line {number}", input.name)));
    let scored = scored.collect::<Result<Vec<_>>>()?;
    ensure!(!scored.is_empty(), "{} holds no answers", input.name);
    if let Some(field) = marking.unmet(scored.iter().map(|(_, expected)| expected)) {
        bail!("no line of {} has an expected value for the scored field {field}", input.name);
    }
    if let Some(reason) = scored.iter().find_map(|(_, expected)| marking.hopeless(&shared.as_ref()?.1, expected)) {
        note(format_args!("warning: {reason}; name the fields that count with --scored"));
    }

    let (scores, mut output) = (Scores::of(&Vec::from_iter(scored.iter().map(|(score, _)| score))), Output::default());
    if args.json { output.record(&scores) } else { output.text(&tables::of_answers(&scores)) }?;
    Ok(Exit::Success)
}
