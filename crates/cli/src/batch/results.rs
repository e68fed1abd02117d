//! The results of a batch: a record for each row, stamped so that a run can be resumed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use turnstile::{Finish, Generation};

use super::rows::Row;
use crate::journal::Journal;
use crate::output::Output;
use crate::stamp::{Identity, Stamp};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Valid,
    /// At the token limit, whether closed or cut.
    Limited,
    Failed,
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
    run: Identity,
    /// By row.
    pub outcomes: HashMap<usize, Outcome>,
    /// The rows that have an overruled value.
    pub overruled: HashSet<usize>,
    /// Whether the earlier run had the older defaults, with which this one then has to go on.
    pub has_older_settings: bool,
}

impl Results {
    /// Reads what an earlier run left, which has to be for these rows, and for these settings or else the `older` ones.
    pub fn open(path: &Path, run: Identity, older: &Identity, rows: &[Row<'_>]) -> Result<Self> {
        let mut results = Self {
            journal: None,
            output: Output::default(),
            run,
            outcomes: HashMap::new(),
            overruled: HashSet::new(),
            has_older_settings: false,
        };
        results.journal = Journal::for_out(path, "batch", |record| results.note(record, older, rows))?;
        Ok(results)
    }

    pub fn is_closed(&self) -> bool {
        self.output.is_closed()
    }

    /// Records a generation, an error, or both.
    pub fn add(&mut self, row: &Row<'_>, generation: Option<&Generation>, error: Option<&str>) -> Result<()> {
        let batch = self.run.stamp(row);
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
        older: &Identity,
        rows: &[Row<'_>],
    ) -> Result<()> {
        if self.outcomes.is_empty() && older.is_that_of(&batch) && !self.run.is_that_of(&batch) {
            (self.run, self.has_older_settings) = (older.clone(), true);
        }
        batch.check(&self.run, "another schema", row, rows)?;
        self.run.continue_from(&batch);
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
