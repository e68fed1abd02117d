//! Reads a case file and tokenizes its documents.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;
use serde::Deserialize;
use serde_json::value::RawValue;
use turnstile_benches::O200k;
use turnstile_mask::TokenId;

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    name: String,
    schema: Box<RawValue>,
    #[serde(default)]
    valid: Vec<String>,
    #[serde(default)]
    invalid: Vec<String>,
}

pub struct Case {
    pub name: String,
    pub schema: Box<RawValue>,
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
    let case = |(line, number): (&str, usize)| {
        let line: Line = serde_json::from_str(line).with_context(|| format!("{}: line {number}", path.display()))?;
        let labelled = line.valid.iter().map(|text| (text, true)).chain(line.invalid.iter().map(|text| (text, false)));
        let documents = labelled.map(|(text, valid)| (o200k.encode(text), valid)).collect();
        Ok(Case { name: line.name, schema: line.schema, documents })
    };
    chosen.into_iter().map(|position| case(lines[position])).collect()
}
