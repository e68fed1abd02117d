//! Turns public benchmarks into tasks.

mod bfcl;
mod snips;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Error, Task, TaskFiles, VERSION, lines, parse};
pub use bfcl::bfcl;
pub use snips::snips;

/// A file's name, for messages, and its text.
pub type Source<'a> = (&'a str, &'a str);

/// Grade-school sums. The schema has the reasoning first, so a `:reversed` arm has the answer first.
pub fn gsm8k((name, text): Source<'_>) -> Result<TaskFiles, Error> {
    #[derive(Deserialize)]
    #[serde(expecting = "a GSM8K row, with a question and an answer")]
    struct Row {
        question: String,
        answer: String,
    }
    let cases = (1..).zip(lines(name, text)).map(|(number, (place, line))| {
        let Row { question, answer } = parse(line).map_err(|reason| Error::at(&place, reason))?;
        let result =
            answer.rsplit_once("####").and_then(|(_, result)| result.trim().replace(',', "").parse::<i64>().ok());
        let result = result.ok_or_else(|| Error::at(place, "its answer does not end in #### and a whole number"))?;
        Ok(json!({"id": format!("gsm8k-{number}"), "input": {"question": question}, "expected": {"answer": result}}))
    });
    let manifest = json!({
        "version": VERSION,
        "name": "gsm8k",
        "description": "Word problems in grade-school arithmetic.",
        "labels": "The answers of GSM8K (openai/grade-school-math, MIT).",
        "scored": ["/answer"],
        "max_tokens": 320,
    });
    let schema = json!({
        "type": "object",
        "properties": {
            "reasoning": {"type": "string", "description": "The working, step by step."},
            "answer": {"type": "integer"},
        },
        "required": ["reasoning", "answer"],
        "additionalProperties": false,
    });
    files(name, &manifest, Some(&schema), "Solve this problem: {{ question }}\n", cases)
}

/// Texts with a label each, from a file of this `name`. Each row is an id, a text and a label.
pub fn labelled(name: &str, rows: &[[String; 3]]) -> Result<TaskFiles, Error> {
    let labels = BTreeSet::from_iter(rows.iter().map(|[.., label]| label));
    if labels.len() < 2 {
        return Err(Error::at(name, "it has fewer than two labels"));
    }
    let manifest = json!({
        "version": VERSION,
        "name": name,
        "description": format!("Texts, each with one of {} labels.", labels.len()),
        "labels": format!("Those in {name}."),
        "max_tokens": 32 + labels.iter().map(|label| label.len()).max().unwrap_or(0),
    });
    let schema = json!({"type": "object", "properties": {"label": {"enum": labels}}, "required": ["label"], "additionalProperties": false});
    let cases =
        rows.iter().map(|[id, text, label]| json!({"id": id, "input": {"text": text}, "expected": {"label": label}}));
    files(name, &manifest, Some(&schema), "Which label fits this text best?\n\n{{ text }}\n", shuffled(cases))
}

/// Takes out the cases that no valid answer can get right, and gives their ids with the reasons.
pub fn without_unreachable(files: &mut TaskFiles) -> Result<Vec<(String, String)>, Error> {
    let task = Task::new(files)?;
    let left_out =
        Vec::from_iter(task.unreachable(usize::MAX)?.into_iter().map(|(id, reason)| (id.to_owned(), reason)));
    let kept = files
        .cases
        .split_inclusive('\n')
        .zip(&task.cases)
        .filter(|(_, case)| left_out.iter().all(|(id, _)| *id != case.id));
    files.cases = kept.map(|(line, _)| line).collect();
    Ok(left_out)
}

/// Such files are sorted by class, and the first cases of a task should be a fair sample. The order is always the same.
fn shuffled(cases: impl Iterator<Item = Value>) -> impl Iterator<Item = Result<Value, Error>> {
    let mut cases = Vec::from_iter(cases);
    cases.sort_by_cached_key(|case| hex::encode(Sha256::digest(case["id"].to_string())));
    cases.into_iter().map(Ok)
}

fn files(
    source: &str,
    manifest: &Value,
    schema: Option<&Value>,
    prompt: &str,
    cases: impl Iterator<Item = Result<Value, Error>>,
) -> Result<TaskFiles, Error> {
    let cases = cases.map(|case| Ok(format!("{}\n", case?))).collect::<Result<String, Error>>()?;
    if cases.is_empty() {
        return Err(Error::at(source, "it holds no cases"));
    }
    let schema = schema.map(|schema| format!("{schema:#}\n"));
    Ok(TaskFiles { manifest: format!("{manifest:#}\n"), schema, grammar: None, prompt: prompt.to_owned(), cases })
}
