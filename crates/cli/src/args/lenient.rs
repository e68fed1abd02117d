//! `--lenient`, and the refusals that suggest it.

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::Value;
use turnstile::DoorCheck;
use turnstile_check::internal::parse_schema;
use turnstile_input::internal::{standardise, unwrapped};

use crate::input::Input;
use crate::output::note;

#[derive(Args, Clone, Copy)]
pub struct LenientArgs {
    /// Read what is not JSON Schema but has one obvious meaning, such as "type": "STRING" or OpenAPI's nullable
    #[arg(long)]
    pub lenient: bool,
}

impl LenientArgs {
    /// The schema in standard form if that was asked for, with a warning for each rewrite.
    pub fn read(self, schema: Input) -> Input {
        let Some((standard, rewrites)) = self.lenient.then(|| rewritten(&schema.text)).flatten() else { return schema };
        for rewrite in rewrites {
            note(format_args!("warning: {}: {rewrite}", schema.name));
        }
        Input { name: schema.name, text: standard.to_string() }
    }
}

/// Adds the flag to the refusal of the schema `text`, if it would help.
pub fn suggest_lenient<T, E: Into<anyhow::Error>>(result: Result<T, E>, text: &str) -> Result<T> {
    result.map_err(Into::into).map_err(|error| {
        let is_invalid = || parse_schema(text).is_ok_and(|schema| DoorCheck::new(&schema).is_err());
        match rewritten(text) {
            Some((standard, _)) if is_invalid() && DoorCheck::new(&standard).is_ok() => {
                anyhow!(
                    "{}; --lenient reads this schema as it was probably meant",
                    format!("{error:#}").trim_end_matches('.')
                )
            }
            _ => error,
        }
    })
}

/// There is none if nothing is to be rewritten. A text that is no schema is refused by whatever reads it next.
fn rewritten(text: &str) -> Option<(Value, Vec<String>)> {
    let mut schema = unwrapped(&parse_schema(text).ok()?).ok()?.into_owned();
    let rewrites = standardise(&mut schema);
    (!rewrites.is_empty()).then_some((schema, rewrites))
}
