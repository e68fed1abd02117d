//! `turnstile review`: one page that needs no network. The results are data in it, which its script shows only as text.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnstile::Span;
use turnstile::internal::{Cells, text_of};
use turnstile_input::internal::{leaves, pointer_within};

use crate::Exit;
use crate::args::ReviewArgs;
use crate::input::{Reader, STDIN};
use crate::journal::write_beside;
use crate::output::{Output, note};
use crate::results::{Stamp, journal_of, remarks_in};

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");
/// Every page has it, and no other file is overwritten.
const MARK: &str = r#"<meta name="generator" content="turnstile review">"#;
/// The most doubtful first.
const STATUSES: [&str; 4] = ["failed", "closed early", "doubtful", "ok"];

#[derive(Deserialize)]
struct Record {
    id: Option<Box<RawValue>>,
    row: usize,
    #[serde(default)]
    input: Cells,
    spans: Option<BTreeMap<String, Span>>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(rename = "batch", alias = "classify")]
    stamp: Stamp,
}

/// A row as the script takes it.
#[derive(Serialize)]
struct Shown {
    row: usize,
    id: Option<String>,
    status: &'static str,
    /// The error and the warnings.
    notes: Vec<String>,
    /// Each a name and a text.
    texts: Vec<(String, String)>,
    fields: Vec<Field>,
}

#[derive(Serialize)]
struct Field {
    path: String,
    /// As JSON, so that the script changes no number.
    value: String,
    span: Option<Span>,
    doubts: Vec<&'static str>,
}

pub fn run(args: &ReviewArgs) -> Result<Exit> {
    let (mut reader, journal) = (Reader::default(), journal_of(&args.results));
    let lacks_records = journal != args.results && args.results.exists() && !journal.exists();
    ensure!(!lacks_records, "{} is not there, which has the records behind the table", journal.display());
    let (input, contexts) = (reader.damaged_file(&journal)?.0, args.contexts.texts(&mut reader)?);
    let mut rows = Vec::new();
    for (number, line) in input.lines() {
        let is_cut = !input.text.ends_with('\n')
            && input.text.ends_with(line)
            && serde_json::from_str::<IgnoredAny>(line).is_err();
        if is_cut && !rows.is_empty() {
            note(format_args!("warning: {}: line {number} was cut short, and is left out", input.name));
            continue;
        }
        rows.push(Shown::of(line).with_context(|| format!("{}: line {number}", input.name))?);
    }
    ensure!(!rows.is_empty(), "{} holds no records", input.name);
    rows.sort_by_key(|row| (STATUSES.iter().position(|status| *status == row.status), row.row));
    if let Some(name) = rows.iter().find_map(|row| row.missing_context(&contexts)) {
        note(format_args!(
            "warning: the records do not hold the text {name:?}; to see its spans, add --context {name}=FILE"
        ));
    }

    let title = args.results.file_name().unwrap_or_default().to_string_lossy();
    let data = json!({"title": title, "statuses": STATUSES, "contexts": contexts, "rows": rows});
    // Only `<` can end the element that holds the data.
    let page =
        PAGE.replacen("/*script*/", SCRIPT, 1).replacen("/*data*/", &data.to_string().replace('<', "\\u003c"), 1);
    match args.out.clone().unwrap_or_else(|| {
        if args.results == Path::new(STDIN) { STDIN.into() } else { args.results.with_added_extension("html") }
    }) {
        out if out == Path::new(STDIN) => Output::default().text(&page)?,
        out => {
            save(&out, &page).with_context(|| out.display().to_string())?;
            Output::default().line(out.display())?;
        }
    }
    Ok(Exit::Success)
}

fn save(out: &Path, page: &str) -> Result<()> {
    let is_ours = |old: Vec<u8>| old.is_empty() || String::from_utf8_lossy(&old[..old.len().min(512)]).contains(MARK);
    ensure!(!out.exists() || is_ours(fs::read(out)?), "it is not a page that turnstile wrote; give another --out");
    write_beside(out, |file| Ok(file.write_all(page.as_bytes())?))?.persist(out)?;
    Ok(())
}

impl Shown {
    fn of(line: &str) -> Result<Self> {
        let record: Record = serde_json::from_str(line).ok().context("it is not a record of batch or classify")?;
        record.stamp.check_version()?;
        let (remarks, mut spans) = (remarks_in(line)?, record.spans.unwrap_or_default());
        let doubts = remarks.doubts();
        let field = |(path, value): (String, &Value)| {
            let doubts = doubts
                .iter()
                .filter(|(doubted, _)| pointer_within(&path, doubted).is_some())
                .map(|(_, why)| *why)
                .collect();
            Field { value: value.to_string(), span: spans.remove(&path), doubts, path }
        };
        let fields =
            if remarks.error.is_some() { Vec::new() } else { leaves(&remarks.value).into_iter().map(field).collect() };
        Ok(Self {
            row: record.row,
            id: record.id.map(|id| serde_json::from_str(id.get()).unwrap_or_else(|_| id.get().to_owned())),
            status: remarks.status(),
            notes: remarks.error.iter().cloned().chain(record.warnings).collect(),
            texts: record.input.iter().map(|(name, cell)| (name.clone(), text_of(cell).into_owned())).collect(),
            fields,
        })
    }

    fn missing_context(&self, given: &BTreeMap<&str, String>) -> Option<&str> {
        let mut names = self.fields.iter().filter_map(|field| Some(&*field.span.as_ref()?.context));
        names.find(|name| !given.contains_key(name) && self.texts.iter().all(|(own, _)| own != name))
    }
}
