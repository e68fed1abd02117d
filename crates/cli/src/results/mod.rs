//! The results of `batch` or `classify`: a journal with a record for each row, and perhaps a table that is derived from it.
//!
//! The journal holds one record for each row that the input now has. One that no longer answers a row moves to a second
//! file, from where it comes back if its row does.

mod destination;
mod matching;
mod stamp;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use turnstile::internal::Layout;

use crate::journal::{Journal, Place};
use crate::output::{Output, note};
use crate::rows::{Row, Rows};
pub use destination::{Destination, is_a_result, journal_of};
pub use stamp::{Identity, Key, Stamp};
pub use table::{remarks_in, without_formula};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Valid,
    /// At the token limit, whether closed or cut.
    Limited,
    Failed,
}

/// What is kept in memory of a record.
#[derive(Clone, Copy)]
pub struct Entry {
    pub outcome: Outcome,
    pub is_overruled: bool,
    pub has_conflicts: bool,
    has_error: bool,
    place: Place,
}

/// What is read of a record of either command.
#[derive(Deserialize)]
struct Summary {
    row: usize,
    valid: Option<bool>,
    error: Option<IgnoredAny>,
    finish: Option<String>,
    #[serde(default)]
    overruled: Vec<IgnoredAny>,
    #[serde(default)]
    conflicts: Vec<IgnoredAny>,
    #[serde(rename = "batch", alias = "classify")]
    stamp: Stamp,
}

/// A record of an earlier run.
struct Earlier {
    row: usize,
    key: Key,
    entry: Entry,
}

/// The run that results are opened for.
pub struct Run {
    pub command: &'static str,
    /// The first of its settings, for a message.
    pub subject: &'static str,
    pub identity: Identity,
    /// What it would be with the defaults of version 1.
    pub with_older_settings: Option<Identity>,
    pub retries_failed: bool,
}

pub struct Results {
    /// `None` stands for standard output.
    journal: Option<Journal>,
    output: Output,
    run: Run,
    /// By row.
    pub entries: BTreeMap<usize, Entry>,
    /// Whether the earlier run had the older defaults, with which this one then has to go on.
    pub has_older_settings: bool,
}

impl Results {
    /// Reads what earlier runs left, which have to be like this one, and gives each of `rows` the record that answers it.
    pub fn open(destination: &Destination, run: Run, rows: &Rows) -> Result<Self> {
        let mut results =
            Self { journal: None, output: Output::default(), run, entries: BTreeMap::new(), has_older_settings: false };
        if let Some(path) = &destination.journal {
            results.resume(path, rows)?;
        }
        Ok(results)
    }

    fn resume(&mut self, path: &Path, rows: &Rows) -> Result<()> {
        let (command, mut current, mut has_version_1) = (self.run.command, Vec::new(), false);
        // Without a journal the user wants a fresh start.
        let is_fresh = !path.exists();
        let mut journal = Journal::open(path, command, "id", |summary: Summary, place| {
            self.check(&summary.stamp, current.is_empty())?;
            has_version_1 |= summary.stamp.is_of_version_1();
            current.push(summary.at(place));
            Ok(())
        })?;
        let (side, mut superseded) = (destination::superseded_of(path), Vec::new());
        let mut open_side = || {
            Journal::open(&side, command, "id", |summary: Summary, place| {
                let (is_of_this_run, earlier) = (self.run.identity.is_that_of(&summary.stamp), summary.at(place));
                let is_of_use = is_of_this_run && !earlier.entry.has_error && self.run.keeps(earlier.entry);
                superseded.push((earlier, is_of_use));
                Ok(())
            })
        };
        let mut side_journal = (side.exists() && !is_fresh).then(&mut open_side).transpose()?;
        if current.is_empty() && superseded.is_empty() {
            self.journal = Some(journal);
            return Ok(());
        }

        let mut keys = matching::keys(rows, has_version_1.then_some(&current[..]));
        let kept =
            matching::assign(&mut keys, current.iter().map(|earlier| self.run.keeps(earlier.entry).then_some(earlier)));
        let restored =
            matching::assign(&mut keys, superseded.iter().map(|(earlier, is_of_use)| is_of_use.then_some(earlier)));
        let is_unchanged = current.iter().zip(&kept).all(|(earlier, row)| *row == Some(earlier.row))
            && restored.iter().all(Option::is_none);
        if is_unchanged {
            self.entries = current.iter().map(|earlier| (earlier.row, earlier.entry)).collect();
            self.journal = Some(journal);
            return Ok(());
        }

        // Whenever this is killed, each record is in one of the files at least.
        let mut stay = Vec::from_iter(
            superseded.iter().zip(&restored).filter(|(_, row)| row.is_none()).map(|((it, _), _)| it.entry.place),
        );
        let leaving =
            Vec::from_iter(current.iter().zip(&kept).filter(|(_, row)| row.is_none()).map(|(earlier, _)| earlier));
        if !leaving.is_empty() {
            let side_journal = match &mut side_journal {
                Some(open) => open,
                None => side_journal.insert(Journal::open(&side, command, "id", |_: IgnoredAny, _| Ok(()))?),
            };
            for earlier in &leaving {
                stay.push(side_journal.add_line(&journal.read(earlier.entry.place)?)?);
            }
            side_journal.sync()?;
            note(format_args!(
                "{} of the earlier records no longer count, and are kept in {}",
                leaving.len(),
                side.display()
            ));
        }
        let from_current = current.iter().zip(&kept).filter_map(|(earlier, row)| Some(((*row)?, earlier.entry, None)));
        let from_side = superseded
            .iter()
            .zip(&restored)
            .filter_map(|((earlier, _), row)| Some(((*row)?, earlier.entry, side_journal.as_ref())));
        let all = Vec::from_iter(from_current.chain(from_side));
        let places = journal.replace(&all, |journal, (row, entry, file)| {
            renumbered(&file.unwrap_or(journal).read(entry.place)?, *row)
        })?;
        self.entries =
            all.iter().zip(places).map(|((row, entry, _), place)| (*row, Entry { place, ..*entry })).collect();
        if let Some(mut side_journal) = side_journal.filter(|_| restored.iter().any(Option::is_some)) {
            side_journal.replace(stay, Journal::read)?;
        }
        self.journal = Some(journal);
        Ok(())
    }

    fn check(&mut self, stamp: &Stamp, is_first: bool) -> Result<()> {
        let Run { identity, subject, with_older_settings, retries_failed, .. } = &mut self.run;
        if is_first && !identity.is_that_of(stamp) {
            match with_older_settings.take().filter(|older| older.is_that_of(stamp)) {
                Some(older) => (*identity, self.has_older_settings) = (older, true),
                None if *retries_failed => identity.retry_of(stamp),
                None => {}
            }
        }
        stamp.check(identity, subject)?;
        identity.continue_from(stamp);
        Ok(())
    }

    pub fn is_closed(&self) -> bool {
        self.output.is_closed()
    }

    /// For the record of that row.
    pub fn stamp(&self, row: &Row<'_>) -> Stamp {
        self.run.identity.stamp(row.key())
    }

    pub fn add(&mut self, record: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(record)?;
        let place = match &mut self.journal {
            Some(journal) => journal.add_line(&line)?,
            None => self.output.line(&line).map(|()| Place::default())?,
        };
        let Earlier { row, entry, .. } = serde_json::from_str::<Summary>(&line)?.at(place);
        self.entries.insert(row, entry);
        Ok(())
    }

    /// The records in the journal, by row.
    pub fn records<T: DeserializeOwned>(&self) -> Result<BTreeMap<usize, T>> {
        let Some(journal) = &self.journal else { return Ok(BTreeMap::new()) };
        self.entries.iter().map(|(row, entry)| Ok((*row, serde_json::from_str(&journal.read(entry.place)?)?))).collect()
    }

    /// Writes the journal again, with a record for each row that has one now.
    pub fn replace(&mut self, records: &BTreeMap<usize, impl Serialize>) -> Result<()> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let places = journal.replace(records.values(), |_, record| Ok(serde_json::to_string(record)?))?;
        for (row, place) in records.keys().zip(places) {
            self.entries.get_mut(row).context("a record has no row")?.place = place;
        }
        Ok(())
    }

    /// Writes the table, if one was asked for. It has the rows that have a record.
    pub fn write_table(&self, destination: &Destination, rows: &Rows, layout: Layout) -> Result<()> {
        let (Some(journal), Some(path)) = (&self.journal, &destination.table) else { return Ok(()) };
        let record =
            |row: usize| self.entries.get(&row).map(|entry| remarks_in(&journal.read(entry.place)?)).transpose();
        table::write(path, rows, layout, record).with_context(|| path.display().to_string())
    }
}

impl Run {
    /// With the same options, a row that was closed early would be so again.
    fn keeps(&self, entry: Entry) -> bool {
        let may_get_further = self.identity.has_other_options() && entry.outcome == Outcome::Limited;
        !(self.retries_failed && (entry.has_error || may_get_further))
    }
}

impl Summary {
    fn at(self, place: Place) -> Earlier {
        let has_error = self.error.is_some() || self.valid == Some(false);
        let outcome = match self.finish.as_deref() {
            Some("length") => Outcome::Limited,
            _ if has_error => Outcome::Failed,
            _ => Outcome::Valid,
        };
        let (is_overruled, has_conflicts) = (!self.overruled.is_empty(), !self.conflicts.is_empty());
        Earlier {
            row: self.row,
            key: self.stamp.input,
            entry: Entry { outcome, is_overruled, has_conflicts, has_error, place },
        }
    }
}

/// The record with another `row`, and every other byte as it was.
fn renumbered(line: &str, row: usize) -> Result<String> {
    #[derive(Deserialize)]
    struct Numbered<'a> {
        #[serde(borrow)]
        row: &'a RawValue,
    }
    let old = serde_json::from_str::<Numbered<'_>>(line)?.row.get();
    let start = old.as_ptr().addr() - line.as_ptr().addr();
    Ok(format!("{}{row}{}", &line[..start], &line[start + old.len()..]))
}
