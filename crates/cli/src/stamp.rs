//! Says which row of which run a record answers, so that a run is resumed only by one that would write the same.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use turnstile::Engine;

use crate::args::ModelArgs;
use crate::batch::rows::Row;
use crate::input::BYTE_ORDER_MARK;
use crate::output::note;

/// The version of the records of both `batch` and `classify`. Version 1 knew a model only by its name, as it was typed.
const VERSION: u32 = 2;

#[derive(Deserialize, Serialize)]
pub struct Stamp {
    version: u32,
    settings: String,
    /// The hub's commit, or a hash of the model's files.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    model: String,
    input: String,
}

/// What a run's records depend on, beside their rows.
#[derive(Clone)]
pub struct Identity {
    settings: String,
    model: String,
    /// The settings with the model's name.
    in_version_1: String,
}

impl Identity {
    /// `settings` puts what it is given about the model among the run's other settings.
    pub fn new<S: Serialize>(engine: &Engine, args: &ModelArgs, settings: impl Fn(Value) -> S) -> Result<Self> {
        Self::of_model(engine.identity()?, args, settings)
    }

    /// The same model with other settings.
    pub fn with<S: Serialize>(&self, args: &ModelArgs, settings: impl Fn(Value) -> S) -> Result<Self> {
        Self::of_model(self.model.clone(), args, settings)
    }

    fn of_model<S: Serialize>(model: String, args: &ModelArgs, settings: impl Fn(Value) -> S) -> Result<Self> {
        let hashed = |about_model| serde_json::to_string(&settings(about_model)).map(|text| hash(&text));
        Ok(Self { settings: hashed(json!(args)["dtype"].take())?, model, in_version_1: hashed(json!(args))? })
    }

    pub fn stamp(&self, row: &Row<'_>) -> Stamp {
        Stamp { version: VERSION, settings: self.settings.clone(), model: self.model.clone(), input: hash(row.text) }
    }

    pub fn is_that_of(&self, stamp: &Stamp) -> bool {
        [&self.settings, &self.in_version_1].contains(&&stamp.settings)
            && (stamp.version == 1 || stamp.model == self.model)
    }

    /// A file that version 1 began keeps one hash of the settings throughout.
    pub fn continue_from(&mut self, stamp: &Stamp) {
        if stamp.version == 1 && self.settings != stamp.settings && self.model.starts_with("sha256:") {
            note("warning: the earlier records name the model only by its path, so its files are taken to be the same");
        }
        self.settings.clone_from(&stamp.settings);
    }
}

impl Stamp {
    pub fn check_version(&self) -> Result<()> {
        ensure!(
            (1..=VERSION).contains(&self.version),
            "it has format version {}, which needs a newer turnstile",
            self.version
        );
        Ok(())
    }

    /// Fails unless its record answers row `number` of `rows` in such a run. `subject` is the first of the run's settings.
    pub fn check(&self, run: &Identity, subject: &str, number: usize, rows: &[Row<'_>]) -> Result<()> {
        self.check_version()?;
        ensure!(
            self.version == 1 || self.model == run.model,
            "it comes from a run with another model, whose revision was {}; use that one, or give another --out",
            self.model
        );
        ensure!(
            run.is_that_of(self),
            "it comes from a run with {subject}, model or settings; repeat that command, or give another --out"
        );
        // In version 1 a row kept the byte-order mark of a joined file.
        let is_its_row =
            |row: &Row<'_>| ["", BYTE_ORDER_MARK].iter().any(|mark| hash(&format!("{mark}{}", row.text)) == self.input);
        ensure!(
            rows.get(number.wrapping_sub(1)).is_some_and(is_its_row),
            "it answers a row {number} that the prompts no longer hold; delete this line to run the row again, or give \
             another --out"
        );
        Ok(())
    }
}

fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
