//! Compares ways of getting JSON from a model, on the same prompts and the same noise.
//!
//! This is the inside of `turnstile score`, `compare` and `import`. The commands and their files are the stable interface,
//! and this crate is not. It opens no file.

mod answerer;
mod arm;
mod comparison;
mod diagnosis;
mod elsewhere;
mod expected;
mod exports;
mod figures;
mod findings;
pub mod import;
mod job;
mod pairs;
mod reach;
mod remote;
mod report;
mod run;
mod score;
mod sheet;
mod statistics;
mod summary;
mod task;

pub use answerer::Model;
pub use arm::Arm;
pub use comparison::{Comparison, Scope, Settings};
pub use expected::{Marking, Strings};
pub use exports::{Export, exports};
pub use figures::{FIGURES, figures};
pub use findings::Rescue;
pub use pairs::Pairing;
pub use remote::Server;
pub use report::report;
pub use run::{Provenance, Run};
pub use score::{Answer, Rates, Score, Scores};
pub use sheet::Sheet;
pub use statistics::Estimate;
pub use summary::{ArmSummary, Costs, summarise};
pub use task::{Task, TaskFiles};

/// The version of a task folder, of `runs.jsonl` and of `summary.json`.
pub const VERSION: u32 = 1;

/// Why a task cannot be read or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Some input is faulty.
    #[error("{place}: {reason}")]
    Input {
        /// The file, the line or the case.
        place: String,
        /// What is wrong there.
        reason: String,
    },
    /// The engine failed, and no case is to blame.
    #[error(transparent)]
    Engine(#[from] turnstile::Error),
}

impl Error {
    fn at(place: impl ToString, reason: impl ToString) -> Self {
        Self::Input { place: place.to_string(), reason: reason.to_string() }
    }
}

/// Reads one JSON document, in which a repeated key is an error.
pub fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    T::deserialize(score::ANY.check(text).map_err(|errors| errors[0].to_string())?).map_err(|error| error.to_string())
}

/// Each line that is not blank, with its place for messages.
fn lines<'a>(file: &'a str, text: &'a str) -> impl Iterator<Item = (String, &'a str)> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(move |(number, line)| (format!("{file}: line {number}"), line))
}
