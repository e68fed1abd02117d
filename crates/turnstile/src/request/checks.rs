//! What a request's settings come to together, and which of them cannot go together or have no effect.

use serde_json::Value;

use crate::{Error, Mode, Notation, OnLimit, OnOverrule, Request, SamplerKind, Schema, Style};

impl Request {
    /// Checks every setting, as generating does first. It needs no model.
    pub fn validate(&self) -> Result<(), Error> {
        self.options.validate()?;
        Error::require(!self.messages.is_empty(), "messages", "at least one", "empty")?;

        Error::require(
            self.options.mode != Mode::Json || self.notation().is_none(),
            "mode",
            "turnstile, door or sign under a regular expression, a choice or a grammar",
            "json",
        )?;
        let only_type = self.schema.as_ref().and_then(|schema| schema.json()["type"].as_str());
        let suits_mode = self.options.mode != Mode::Json || only_type.is_none_or(|name| name == "object");
        Error::require(suits_mode, "mode", "another for a schema whose type is not object", "json")?;
        let is_plain = self.tools.is_empty() && self.examples.is_empty();
        let ends_in_reply = matches!(&self.messages[..], [_, .., last] if last.is_reply());
        let can_go_on = !self.options.continue_final_message || (is_plain && self.schema.is_none() && ends_in_reply);
        let expected =
            "set only for free text without tools or examples, when the assistant has the last of several messages";
        Error::require(can_go_on, "continue_final_message", expected, "set")?;
        let is_one_text = is_plain && self.messages.len() == 1 && self.options.system.is_none();
        let expected = "set only for one prompt, with no system message, tools or examples";
        Error::require(!self.options.raw_prompt || is_one_text, "raw_prompt", expected, "set")?;

        Error::require(!self.requires_call || !self.tools.is_empty(), "tools", "given if a call is required", "empty")?;
        for (index, tool) in self.tools.iter().enumerate() {
            let is_new = self.tools[..index].iter().all(|earlier| earlier.name != tool.name);
            Error::require(is_new, "a tool's name", "that of no other", format_args!("{:?}", tool.name))?;
        }
        self.examples.iter().try_for_each(|(_, answer)| self.validate_example(answer))
    }

    /// A model copies its examples, faults and all.
    fn validate_example(&self, answer: &Value) -> Result<(), Error> {
        const NAME: &str = "an example's answer";
        let text = answer.as_str().filter(|_| self.is_of_text()).map_or_else(|| answer.to_string(), str::to_owned);
        match &self.schema {
            None => {
                Error::require(answer.is_string(), NAME, "a string if there is no schema", format_args!("{text:.200}"))
            }
            // An example of a grounded field has a source of its own.
            Some(schema) if !schema.0.grounds.is_empty() => Ok(()),
            Some(schema) => schema.door_check().check(&text).map(drop).map_err(|violations| Error::Parameter {
                name: NAME,
                expected: "a value that fits the schema",
                value: format!("{text:.200}: {}", violations[0]),
            }),
        }
    }

    /// The length of what the prompt is sure to show. A template may leave out reasoning.
    pub(crate) fn prompt_bytes(&self) -> usize {
        let calls =
            self.messages.iter().flat_map(|message| message.calls()).map(|call| call.arguments.to_string().len());
        let texts = self.messages.iter().map(|message| message.text()).chain(self.options.system.as_deref());
        texts.chain(self.tools.iter().map(|tool| &*tool.description)).map(str::len).chain(calls).sum()
    }

    pub(crate) fn notation(&self) -> Option<&Notation> {
        self.schema.as_ref()?.notation()
    }

    /// Whether the answer is plain text, free or not.
    pub(crate) fn is_of_text(&self) -> bool {
        self.schema.is_none() || self.notation().is_some()
    }

    /// Closing could turn `DELETE FROM t WHERE` into `DELETE FROM t`, so a grammar's text is closed only on request.
    pub(crate) fn chosen_on_limit(&self) -> OnLimit {
        self.options.on_limit.unwrap_or(if self.notation().is_some() { OnLimit::Cut } else { OnLimit::Close })
    }

    /// Whether the answer is under masks.
    pub(crate) fn has_masks(&self) -> bool {
        self.schema.is_some() && self.options.mode.has_masks()
    }

    pub(crate) fn chosen_style(&self) -> Style {
        let takes_any_object = self.has_masks() && self.schema.as_ref().is_some_and(takes_any_object);
        self.options.style_over(if takes_any_object { Mode::Json } else { self.options.mode }.default_style())
    }

    /// There are none unless the unbiased sampler applies.
    pub(crate) fn particles(&self) -> Option<usize> {
        const DEFAULT_PARTICLES: usize = 8;
        let applies = self.options.sampler == SamplerKind::Unbiased && self.has_masks() && self.tools.is_empty();
        applies.then(|| self.options.particles.unwrap_or(DEFAULT_PARTICLES))
    }

    /// Whether the answer cannot fail, so that it can be shown as it is written.
    pub(crate) fn is_sure_to_pass(&self) -> bool {
        let is_enforced = self.options.mode == Mode::Turnstile && self.options.on_overrule != OnOverrule::Error;
        self.rules.is_empty() && (self.schema.is_none() || is_enforced)
    }

    /// How many repairs the mode and the rules leave room for.
    pub(crate) fn most_repairs(&self, is_of_calls: bool) -> usize {
        let can_repair =
            is_of_calls || (matches!(self.options.mode, Mode::Door | Mode::Turnstile) && !self.is_sure_to_pass());
        // A repair is a turn of a conversation, which a raw prompt is not.
        if can_repair && !self.options.raw_prompt { self.options.repairs.unwrap_or(Self::DEFAULT_REPAIRS) } else { 0 }
    }

    /// The settings that the others make idle, a sentence each.
    pub(crate) fn idle_settings(&self) -> Vec<String> {
        let (options, has_schema) = (&self.options, self.schema.is_some());
        let has_style = options.style_over(Style::default()) != Style::default();
        let is_unbiased = self.particles().is_some();
        let mut sentences = Vec::from_iter(options.sampling.idle_settings().filter(|_| !is_unbiased));
        for (is_idle, sentence) in [
            (
                options.repairs > Some(0) && matches!(options.mode, Mode::Sign | Mode::Json),
                "the modes sign and json make one attempt, so repairs have no effect",
            ),
            (
                has_schema && has_style && !options.mode.has_masks(),
                "the modes sign and door have no masks, so the style has no effect",
            ),
            (
                !options.stop.is_empty() && self.has_masks(),
                "stop strings do not apply inside a document, which ends when it is whole",
            ),
            (
                options.min_tokens > 0 && self.has_masks(),
                "a document ends when it is whole, so min_tokens has no effect",
            ),
            (
                options.sampler == SamplerKind::Unbiased && !is_unbiased,
                "the unbiased sampler is for an answer under masks and without tools, so it is not used",
            ),
            (
                options.sampler == SamplerKind::Masked && options.particles.is_some(),
                "only the unbiased sampler has particles, so their number has no effect",
            ),
            (
                is_unbiased && (!options.sampling.leaves_the_distribution() || !options.logit_bias.is_empty()),
                "the unbiased sampler draws from the model's own distribution, so the temperature, filters, penalties and \
                 biases have no effect",
            ),
            (
                options.confidence && !self.has_masks(),
                "confidence is for the values of a document under masks, so there is none",
            ),
            (
                options.on_overrule != OnOverrule::Warn && !self.has_masks() && self.tools.is_empty(),
                "without masks no value is overruled, so the setting for that has no effect",
            ),
            (
                options.on_overrule == OnOverrule::Null && self.notation().is_some(),
                "a text cannot be null, so one that is overruled is only reported",
            ),
            (
                !has_schema && (has_style || options.extract || options.mode != Mode::Turnstile),
                "the answer has no schema, so the mode, the style and extraction have no effect",
            ),
        ] {
            if is_idle {
                sentences.push(sentence.to_owned());
            }
        }
        sentences
    }
}

/// Whether it is `{"type": "object"}`, with nothing beside that which narrows it.
pub(crate) fn takes_any_object(schema: &Schema) -> bool {
    let says_nothing = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" | "$schema" | "$id" | "$comment" | "title" | "description" => true,
        "additionalProperties" => *value == true || value.as_object().is_some_and(|members| members.is_empty()),
        _ => false,
    };
    schema.json()["type"] == "object" && schema.json().as_object().is_some_and(|all| all.iter().all(says_nothing))
}
