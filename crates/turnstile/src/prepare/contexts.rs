//! The texts and lists of grounded fields, as the model is shown them.

use serde_json::Value;
use turnstile_input::internal::{entries, text};

use crate::Request;

/// A longer list is enforced without being shown.
const MAX_ENTRIES_SHOWN: usize = 100;
/// Contexts with more bytes than this for each token that the model holds are not worth tokenizing.
const MOST_BYTES_PER_TOKEN: usize = 16;

/// Each with its name.
pub(super) struct Contexts(Vec<(String, String)>);

impl Contexts {
    /// Those that the request's schemas name, less the texts that its messages hold already.
    pub(super) fn of(request: &Request) -> Self {
        if !request.options.show_schema && !request.shows_contexts_alone {
            return Self(Vec::new());
        }
        let mut grounds = Vec::new();
        for schema in request.schema.iter().chain(request.tools.iter().map(|tool| &tool.schema)) {
            grounds.extend(schema.0.grounds.iter().map(|ground| (ground, &schema.0.context)));
        }
        grounds.sort_by_key(|(ground, _)| *ground);
        grounds.dedup_by_key(|(ground, _)| *ground);

        let is_given = |text: &str| {
            let messages = request.messages.iter().map(|message| message.text());
            messages.chain(request.options.system.as_deref()).any(|said| said.contains(text))
        };
        let shown = grounds.into_iter().filter_map(|((is_quote, name), context)| {
            let shown = if *is_quote {
                let text = text(context, name).ok()?.trim();
                (!is_given(text)).then(|| format!("The text {name:?}:\n{text}\n\n"))?
            } else {
                let entries = entries(context, name, MAX_ENTRIES_SHOWN).ok()?;
                format!("The list {name:?}: {}\n\n", Value::from_iter(entries))
            };
            Some((name.clone(), shown))
        });
        Self(shown.collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn text(&self) -> String {
        self.0.iter().map(|(_, shown)| shown.as_str()).collect()
    }

    /// False if they surely do not fit in a model's context of that many tokens.
    pub(super) fn may_fit(&self, context: usize) -> bool {
        self.0.iter().map(|(_, shown)| shown.len()).sum::<usize>() / MOST_BYTES_PER_TOKEN <= context
    }

    /// Gives its name.
    pub(super) fn hide_longest(&mut self) -> Option<String> {
        let longest = (0..self.0.len()).max_by_key(|&index| self.0[index].1.len())?;
        Some(self.0.remove(longest).0)
    }
}
