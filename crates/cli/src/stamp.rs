//! Says which row of which run a record answers, so that a run is resumed only by one that would write the same.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::batch::rows::Row;

/// The version of the records of both `batch` and `classify`.
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Stamp {
    version: u32,
    pub settings: String,
    input: String,
}

impl Stamp {
    /// `settings` is a [`hash_of`] them.
    pub fn new(settings: &str, row: &Row<'_>) -> Self {
        Self { version: VERSION, settings: settings.to_owned(), input: hash(row.text) }
    }

    pub fn check_version(&self) -> Result<()> {
        ensure!(self.version == VERSION, "it has format version {}, which needs a newer turnstile", self.version);
        Ok(())
    }

    /// Fails unless its record answers row `number` of `rows`, under `settings`. `subject` is the first thing in those.
    pub fn check(&self, settings: &str, subject: &str, number: usize, rows: &[Row<'_>]) -> Result<()> {
        self.check_version()?;
        ensure!(
            self.settings == settings,
            "it comes from a run with {subject}, model or settings; repeat that command, or give another --out"
        );
        ensure!(
            rows.get(number.wrapping_sub(1)).is_some_and(|row| hash(row.text) == self.input),
            "it answers a row {number} that the prompts no longer hold; delete this line to run the row again, or give \
             another --out"
        );
        Ok(())
    }
}

pub fn hash_of(settings: &impl Serialize) -> Result<String> {
    Ok(hash(&serde_json::to_string(settings)?))
}

fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
