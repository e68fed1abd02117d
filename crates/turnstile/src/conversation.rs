//! What the model is told: the schema, its contexts, the caller's prompt, and what was wrong with each earlier attempt.

use serde_json::Value;
use turnstile_input::internal::{entries, text};
use turnstile_model::message;

use crate::generation::Warnings;
use crate::{Attempt, Error, Request, Schema};

/// A longer list is enforced without being shown.
const MAX_ENTRIES_SHOWN: usize = 100;
/// A context with more bytes than this for each token that the model holds is not worth tokenizing.
const MOST_BYTES_PER_TOKEN: usize = 16;
/// More errors than this only bury the first ones.
const MAX_ERRORS_SHOWN: usize = 10;

pub(crate) struct Conversation {
    /// The contexts that the prompt does not hold already, each with its name.
    contexts: Vec<(String, String)>,
}

impl Conversation {
    pub(crate) fn new(request: &Request) -> Self {
        let is_given =
            |text: &str| request.prompt.contains(text) || request.system.iter().any(|all| all.contains(text));
        Self::of(request.show_contexts.then_some(&request.schema), is_given)
    }

    /// With the contexts that `schemas` name, less the texts of which `is_given` says that the model sees them anyway.
    pub(crate) fn of<'a>(schemas: impl IntoIterator<Item = &'a Schema>, is_given: impl Fn(&str) -> bool) -> Self {
        let mut grounds = Vec::from_iter(
            schemas.into_iter().flat_map(|schema| schema.0.grounds.iter().map(|ground| (ground, &schema.0.context))),
        );
        grounds.sort_by_key(|(ground, _)| *ground);
        grounds.dedup_by_key(|(ground, _)| *ground);
        let contexts = grounds.into_iter().filter_map(|((is_quote, name), context)| {
            let shown = if *is_quote {
                let text = text(context, name).ok()?.trim();
                (!is_given(text)).then(|| format!("The text {name:?}:\n{text}\n\n"))
            } else {
                let entries = entries(context, name, MAX_ENTRIES_SHOWN).ok()?;
                Some(format!("The list {name:?}: {}\n\n", Value::from_iter(entries)))
            };
            Some((name.clone(), shown?))
        });
        Self { contexts: contexts.collect() }
    }

    /// The contexts as the model is shown them.
    pub(crate) fn contexts(&self) -> String {
        self.contexts.iter().map(|(_, shown)| shown.as_str()).collect()
    }

    /// Gives `attempt` as many of the contexts as there is room for in a model's `context`, leaving out the longest first.
    pub(crate) fn fitted<T>(
        &mut self,
        context: usize,
        warnings: &mut Warnings,
        mut attempt: impl FnMut(&Self, &mut Warnings) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            let Some(longest) = (0..self.contexts.len()).max_by_key(|&index| self.contexts[index].1.len()) else {
                return attempt(self, warnings);
            };
            if self.contexts.iter().map(|(_, shown)| shown.len()).sum::<usize>() / MOST_BYTES_PER_TOKEN <= context {
                match attempt(self, warnings) {
                    Err(Error::PromptTooLong { .. }) => {}
                    result => return result,
                }
            }
            let (name, _) = self.contexts.remove(longest);
            warnings.add(format!(
                "the context {name:?} does not fit in the model's context of {context} tokens, so it is enforced but not \
                 shown; put the part that matters in the prompt"
            ));
        }
    }

    /// The messages of the attempt that follows those that `failed`.
    pub(crate) fn messages(&self, request: &Request, failed: &[Attempt]) -> Vec<Value> {
        let instruction = if request.show_schema { instruction(&request.schema) } else { String::new() };
        let opening = message("user", &(instruction + &self.contexts() + &request.prompt));
        let repairs = failed
            .iter()
            .flat_map(|attempt| [message("assistant", &attempt.text), message("user", &objection(attempt))]);
        request.system.iter().map(|system| message("system", system)).chain([opening]).chain(repairs).collect()
    }
}

/// It comes before the prompt, so that requests with one schema start with the same tokens and read them once.
pub(crate) fn instruction(schema: &Schema) -> String {
    format!("Answer with one JSON document that fits this JSON Schema:\n{}\n\n", schema.0.shown)
}

fn objection(attempt: &Attempt) -> String {
    let mut lines = Vec::from_iter(attempt.errors.iter().take(MAX_ERRORS_SHOWN).map(|error| format!("- {error}\n")));
    if attempt.errors.len() > lines.len() {
        lines.push(format!("- And {} more.\n", attempt.errors.len() - lines.len()));
    }
    format!(
        "That answer was rejected:\n{}Answer again with the corrected JSON document, and nothing else.",
        lines.concat()
    )
}
