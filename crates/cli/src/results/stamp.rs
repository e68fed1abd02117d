//! Says which row of which run a record answers, so that a run is resumed only by one that would write the same.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use turnstile::Engine;

use crate::args::ModelArgs;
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
    /// A hash of the settings that say what is asked for, which a retry may not change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    task: String,
    /// The settings of the retry that made the record, if they were not those of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retried_with: Option<String>,
    pub(super) input: Key,
}

/// The first bytes of a text's SHA-256. It is stored in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Key(#[serde(with = "hex")] [u8; 8]);

impl Key {
    pub fn of(text: &str) -> Self {
        Self::of_digest(&Sha256::digest(text))
    }

    /// Each part follows its length, as eight bytes with the lowest first.
    pub fn of_parts(parts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.as_ref().len() as u64).to_le_bytes());
            hash.update(part.as_ref());
        }
        Self::of_digest(&hash.finalize())
    }

    fn of_digest(digest: &[u8]) -> Self {
        Self(std::array::from_fn(|place| digest[place]))
    }
}

/// What a run's records depend on, beside their rows.
#[derive(Clone)]
pub struct Identity {
    settings: String,
    model: String,
    /// The settings with the model's name.
    in_version_1: String,
    task: String,
    retried_with: Option<String>,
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
        let (settings, in_version_1) = (hashed(json!(args)["dtype"].take())?, hashed(json!(args))?);
        Ok(Self { settings, model, in_version_1, task: String::new(), retried_with: None })
    }

    /// Lets a retry of the same `task` have other settings.
    pub fn of_task(self, task: &impl Serialize) -> Result<Self> {
        Ok(Self { task: hash(&serde_json::to_string(task)?), ..self })
    }

    pub(super) fn stamp(&self, input: Key) -> Stamp {
        let Self { settings, model, task, retried_with, .. } = self.clone();
        Stamp { version: VERSION, settings, model, task, retried_with, input }
    }

    /// Goes on under the settings of `stamp`, if those are all that differs.
    pub(super) fn retry_of(&mut self, stamp: &Stamp) {
        if !self.is_that_of(stamp) && !self.task.is_empty() && (&self.task, &self.model) == (&stamp.task, &stamp.model)
        {
            note(
                "the rows that run now have other options than the earlier ones, and \"retried_with\" in their records",
            );
            self.retried_with = Some(std::mem::replace(&mut self.settings, stamp.settings.clone()));
        }
    }

    pub(super) fn has_other_options(&self) -> bool {
        self.retried_with.is_some()
    }

    pub fn is_that_of(&self, stamp: &Stamp) -> bool {
        [&self.settings, &self.in_version_1].contains(&&stamp.settings)
            && (stamp.version == 1 || stamp.model == self.model)
    }

    /// A file that version 1 began keeps one hash of the settings throughout.
    pub(super) fn continue_from(&mut self, stamp: &Stamp) {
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

    pub(super) fn is_of_version_1(&self) -> bool {
        self.version == 1
    }

    /// Fails unless its record comes from such a run. `subject` is the first of the run's settings.
    pub(super) fn check(&self, run: &Identity, subject: &str) -> Result<()> {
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
        Ok(())
    }
}

fn hash(text: &str) -> String {
    hex::encode(Key::of(text).0)
}
