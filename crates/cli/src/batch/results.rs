//! The results of a batch: a record for each row, stamped so that a run can be resumed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use turnstile::{Finish, Generation};

use super::rows::Row;
use crate::input::STDIN;
use crate::journal::Journal;
use crate::output::Output;

const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Valid,
    /// At the token limit, whether closed or cut.
    Limited,
    Failed,
}

/// Says which row of which run a record answers.
#[derive(Deserialize, Serialize)]
struct Stamp {
    version: u32,
    settings: String,
    input: String,
}

#[derive(Serialize)]
struct Record<'a> {
    id: Option<&'a RawValue>,
    row: usize,
    #[serde(flatten)]
    generation: Option<&'a Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    batch: Stamp,
}

#[derive(Deserialize)]
struct Earlier {
    row: usize,
    valid: bool,
    finish: Option<String>,
    #[serde(default)]
    overruled: Vec<IgnoredAny>,
    batch: Stamp,
}

pub struct Results {
    /// `None` stands for standard output.
    journal: Option<Journal>,
    output: Output,
    settings: String,
    /// By row.
    pub outcomes: HashMap<usize, Outcome>,
    /// The rows that have an overruled value.
    pub overruled: HashSet<usize>,
    /// Whether the earlier run had the older defaults, with which this one then has to go on.
    pub has_older_settings: bool,
}

impl Results {
    /// Reads what an earlier run left, which has to be for these rows, and for these settings or else the `older` ones.
    pub fn open<S: Serialize>(path: &Path, settings: &S, older: &S, rows: &[Row<'_>]) -> Result<Self> {
        let (name, older) = (path.display(), hash(&serde_json::to_string(older)?));
        let mut results = Self {
            journal: None,
            output: Output::default(),
            settings: hash(&serde_json::to_string(settings)?),
            outcomes: HashMap::new(),
            overruled: HashSet::new(),
            has_older_settings: false,
        };
        if path != STDIN {
            ensure!(
                path.extension().is_none_or(|extension| extension != "gz"),
                "{name}: results are not compressed; leave out the .gz"
            );
            ensure!(!path.exists() || path.is_file(), "{name}: it is not a file; give one, or - for standard output");
            results.journal = Some(Journal::open(path, "batch", "id", |record| results.note(record, &older, rows))?);
        }
        Ok(results)
    }

    pub fn is_closed(&self) -> bool {
        self.output.is_closed()
    }

    /// Records a generation, an error, or both.
    pub fn add(&mut self, row: &Row<'_>, generation: Option<&Generation>, error: Option<&str>) -> Result<()> {
        let batch = Stamp { version: VERSION, settings: self.settings.clone(), input: hash(row.text) };
        let valid = generation.is_none().then_some(false);
        let record = Record { id: row.id(), row: row.number, generation, valid, error, batch };
        match &mut self.journal {
            Some(journal) => journal.add(&record)?,
            None => self.output.record(&record)?,
        }
        let is_limited = generation.is_some_and(|generation| generation.finish == Finish::Length);
        self.overruled.extend(generation.filter(|generation| !generation.overruled.is_empty()).map(|_| row.number));
        self.outcomes.insert(row.number, outcome(error.is_none(), is_limited));
        Ok(())
    }

    fn note(
        &mut self,
        Earlier { row, valid, finish, overruled, batch }: Earlier,
        older: &str,
        rows: &[Row<'_>],
    ) -> Result<()> {
        ensure!(batch.version == VERSION, "it has format version {}, which needs a newer turnstile", batch.version);
        if self.outcomes.is_empty() && batch.settings == older && self.settings != older {
            (self.settings, self.has_older_settings) = (older.to_owned(), true);
        }
        ensure!(
            batch.settings == self.settings,
            "it comes from a run with another schema, model or settings; repeat that command, or give another --out"
        );
        ensure!(
            rows.get(row.wrapping_sub(1)).is_some_and(|row| hash(row.text) == batch.input),
            "it answers a row {row} that the prompts no longer hold; delete this line to run the row again, or give \
             another --out"
        );
        self.overruled.extend((!overruled.is_empty()).then_some(row));
        self.outcomes.insert(row, outcome(valid, finish.as_deref() == Some("length")));
        Ok(())
    }
}

fn outcome(is_valid: bool, is_limited: bool) -> Outcome {
    match (is_valid, is_limited) {
        (_, true) => Outcome::Limited,
        (true, _) => Outcome::Valid,
        _ => Outcome::Failed,
    }
}

fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
