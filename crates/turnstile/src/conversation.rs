//! What the model is told: the schema, its contexts, the caller's prompt, and what was wrong with each earlier attempt.

use serde_json::Value;
use turnstile_input::internal::{entries, text};
use turnstile_model::Message;

use crate::{Attempt, Request};

/// A longer list is enforced without being shown.
const MAX_ENTRIES_SHOWN: usize = 100;
/// More errors than this only bury the first ones.
const MAX_ERRORS_SHOWN: usize = 10;

pub(crate) struct Conversation {
    /// The contexts that the prompt does not hold already, each with its name.
    contexts: Vec<(String, String)>,
}

impl Conversation {
    pub(crate) fn new(request: &Request) -> Self {
        let schema = &request.schema.0;
        let is_given =
            |text: &str| request.prompt.contains(text) || request.system.iter().any(|all| all.contains(text));
        let contexts = schema.grounds.iter().filter(|_| request.show_contexts).filter_map(|(is_quote, name)| {
            let shown = if *is_quote {
                let text = text(&schema.context, name).ok()?.trim();
                (!is_given(text)).then(|| format!("The text {name:?}:\n{text}\n\n"))
            } else {
                let entries = entries(&schema.context, name, MAX_ENTRIES_SHOWN).ok()?;
                Some(format!("The list {name:?}: {}\n\n", Value::from_iter(entries)))
            };
            Some((name.clone(), shown?))
        });
        Self { contexts: contexts.collect() }
    }

    pub(crate) fn context_bytes(&self) -> usize {
        self.contexts.iter().map(|(_, shown)| shown.len()).sum()
    }

    /// Leaves out the longest context, and gives its name.
    pub(crate) fn shorten(&mut self) -> Option<String> {
        let longest = (0..self.contexts.len()).max_by_key(|&index| self.contexts[index].1.len())?;
        Some(self.contexts.remove(longest).0)
    }

    /// Hands `take` the messages of the attempt that follows those that `failed`.
    pub(crate) fn with_messages<T>(
        &self,
        request: &Request,
        failed: &[Attempt],
        take: impl FnOnce(&[Message<'_>]) -> T,
    ) -> T {
        let (opening, objections) = (self.opening(request), Vec::from_iter(failed.iter().map(objection)));
        let system = request.system.as_deref().map(|content| ("system", content));
        let repairs = failed
            .iter()
            .zip(&objections)
            .flat_map(|(attempt, objection)| [("assistant", attempt.text.as_str()), ("user", objection.as_str())]);
        let turns = system.into_iter().chain([("user", opening.as_str())]).chain(repairs);
        take(&Vec::from_iter(turns.map(|(role, content)| Message { role, content })))
    }

    /// The schema comes first, so that requests with one schema start with the same tokens and read them once.
    fn opening(&self, request: &Request) -> String {
        let contexts = String::from_iter(self.contexts.iter().map(|(_, shown)| shown.as_str()));
        if !request.show_schema {
            return contexts + &request.prompt;
        }
        let (schema, prompt) = (&request.schema.0.shown, &request.prompt);
        format!("Answer with one JSON document that fits this JSON Schema:\n{schema}\n\n{contexts}{prompt}")
    }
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
