//! Reads a case file and tokenizes its documents.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use turnstile_benches::O200k;
use turnstile_mask::{Notation, TokenId};

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    name: String,
    schema: Option<Box<RawValue>>,
    #[serde(default)]
    valid: Vec<String>,
    #[serde(default)]
    invalid: Vec<String>,
}

/// What a case's documents are held to.
pub enum Source {
    Schema(Box<RawValue>),
    Notation(Notation),
}

impl Source {
    /// As a grammar in Lark, which is what the peers read. They have no reader of GBNF in Rust.
    pub fn as_lark(&self) -> Option<String> {
        match self {
            Self::Notation(Notation::Lark(text)) => Some(text.clone()),
            Self::Notation(Notation::Regex(source)) => {
                Some(format!("start: /{}/", source.replace(r"\/", "/").replace('/', r"\/")))
            }
            Self::Notation(Notation::Choice(texts)) => Some(format!(
                "start: {}",
                Vec::from_iter(texts.iter().map(|text| Value::from(&**text).to_string())).join(" | ")
            )),
            _ => None,
        }
    }
}

pub struct Case {
    pub name: String,
    pub source: Source,
    /// Each document's tokens with the end id, and whether it is valid.
    pub documents: Vec<(Vec<TokenId>, bool)>,
}

pub fn read(path: &Path, sample: Option<usize>, seed: u64, o200k: &O200k) -> Result<Vec<Case>> {
    let mut bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        flate2::read::MultiGzDecoder::new(&std::mem::take(&mut bytes)[..]).read_to_end(&mut bytes)?;
    }
    let (text, _, undecodable) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!undecodable, "{} is not UTF-8 text", path.display());
    let lines: Vec<_> = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).collect();
    let amount = sample.unwrap_or(lines.len()).min(lines.len());
    let mut chosen = index::sample(&mut StdRng::seed_from_u64(seed), lines.len(), amount).into_vec();
    chosen.sort_unstable();
    let case = |(text, number): (&str, usize)| {
        let place = || format!("{}: line {number}", path.display());
        let line: Line = serde_json::from_str(text).with_context(place)?;
        let source = match line.schema {
            Some(schema) => Source::Schema(schema),
            None => {
                let notation =
                    Notation::among(&serde_json::from_str(text)?).map_err(anyhow::Error::msg).with_context(place)?;
                Source::Notation(notation.with_context(|| format!("{}: it has no schema", place()))?)
            }
        };
        let labelled = line.valid.iter().map(|text| (text, true)).chain(line.invalid.iter().map(|text| (text, false)));
        let documents = labelled.map(|(text, valid)| (o200k.encode(text), valid)).collect();
        Ok(Case { name: line.name, source, documents })
    };
    chosen.into_iter().map(|position| case(lines[position])).collect()
}
