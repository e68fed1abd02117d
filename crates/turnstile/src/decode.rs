//! The decode loop: mask, forward, sample, advance.

use std::ops::ControlFlow;

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};

use crate::generation::timed;
use crate::predictor::Predictor;
use crate::sampler::Sampler;
use crate::{Error, Finish, OnLimit, Timing, Usage};

/// A long prompt goes through the model in pieces, because attention takes memory for each pair of tokens in a pass.
const MAX_TOKENS_PER_PASS: usize = 256;

/// What the mask leaves open.
enum Allowed {
    EndOnly,
    One(TokenId),
    Several,
}

/// Takes each new piece of the document, and may ask to stop.
pub(crate) type OnText<'a> = &'a mut dyn FnMut(&str) -> ControlFlow<()>;

/// One document in the making.
pub(crate) struct Sequence<'a> {
    vocab: &'a Vocab,
    matcher: Matcher,
    mask: Vec<u32>,
    sampler: Sampler,
    budget: usize,
    on_limit: OnLimit,
    /// Tokens that the model has yet to read. They wait until there is a choice to make.
    unread: Vec<TokenId>,
    /// Bytes of the text that have been streamed.
    streamed: usize,
    pub steered: Vec<String>,
    pub usage: Usage,
    pub timing: Timing,
}

impl<'a> Sequence<'a> {
    pub(crate) fn new(
        grammar: &Grammar,
        vocab: &'a Vocab,
        prompt: Vec<TokenId>,
        sampler: Sampler,
        budget: usize,
        on_limit: OnLimit,
    ) -> Self {
        Self {
            vocab,
            matcher: grammar.matcher(),
            mask: vec![0; vocab.mask_words()],
            sampler,
            budget,
            on_limit,
            steered: Vec::new(),
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            unread: prompt,
            streamed: 0,
            timing: Timing::default(),
        }
    }

    /// Decodes as if there were no limit, so that a document that fits is the same whatever the limit is.
    pub(crate) fn decode(&mut self, model: &mut impl Predictor, mut on_text: Option<OnText>) -> Result<Finish, Error> {
        let finish = loop {
            let is_spent = self.usage.completion_tokens == self.budget;
            let token = match self.fill_mask()? {
                _ if self.matcher.is_too_deep() => break Finish::Length,
                Allowed::EndOnly => break Finish::Stop,
                _ if is_spent && !self.matcher.is_complete() => break Finish::Length,
                Allowed::One(token) => {
                    self.usage.forced_tokens += 1;
                    token
                }
                Allowed::Several => self.sample(model)?,
            };
            // A number at the top level ends when the model writes anything but more of it.
            if self.vocab.bytes(token).trim_ascii().is_empty() && self.matcher.is_complete() {
                break Finish::Stop;
            } else if is_spent {
                break Finish::Length;
            }
            self.advance(token)?;
            if on_text.is_some() && self.is_here_to_stay() {
                self.stream(&mut on_text)?;
            }
        };
        if finish == Finish::Length && self.on_limit == OnLimit::Close {
            self.steered = timed(&mut self.timing.mask, || self.matcher.close_within(self.budget))?;
            self.usage.completion_tokens = self.matcher.token_count();
        }
        self.stream(&mut on_text)?;
        Ok(finish)
    }

    /// Whether closing at the limit would keep all of the text so far. Until it would, nothing more is streamed.
    fn is_here_to_stay(&mut self) -> bool {
        let left = self.budget - self.usage.completion_tokens;
        self.on_limit == OnLimit::Cut || timed(&mut self.timing.mask, || self.matcher.completion(left).is_some())
    }

    /// The document so far, less a last character whose bytes have not all been written.
    pub(crate) fn text(&self) -> &str {
        whole_characters(self.matcher.text())
    }

    fn fill_mask(&mut self) -> Result<Allowed, Error> {
        timed(&mut self.timing.mask, || self.matcher.fill_mask(&mut self.mask))?;
        let allowed = self.mask.iter().map(|word| word.count_ones() as usize).sum::<usize>();
        let ends = self.vocab.end_ids().iter().filter(|&&end| allows(&self.mask, end)).count();
        match self.mask.iter().zip(0..).find(|(word, _)| **word != 0) {
            None => Err(Error::DeadEnd { pointer: self.matcher.pointer() }),
            // Only white space can follow a whole document, unless it is a number.
            Some(_) if allowed == ends || (ends > 0 && !self.matcher.text().last().is_some_and(u8::is_ascii_digit)) => {
                Ok(Allowed::EndOnly)
            }
            Some((word, index)) if allowed == 1 => Ok(Allowed::One(index * u32::BITS + word.trailing_zeros())),
            Some(_) => Ok(Allowed::Several),
        }
    }

    fn sample(&mut self, model: &mut impl Predictor) -> Result<TokenId, Error> {
        let clock = if self.usage.forward_passes == 0 { &mut self.timing.prefill } else { &mut self.timing.decode };
        let mut logits = Vec::new();
        for tokens in std::mem::take(&mut self.unread).chunks(MAX_TOKENS_PER_PASS) {
            logits = timed(clock, || model.predict(tokens))?;
            self.usage.forward_passes += 1;
        }
        timed(&mut self.timing.decode, || self.sampler.choose(&self.mask, logits))
    }

    fn advance(&mut self, token: TokenId) -> Result<(), Error> {
        timed(&mut self.timing.mask, || self.matcher.advance(token))?;
        self.sampler.advance(token);
        self.unread.push(token);
        self.usage.completion_tokens += 1;
        Ok(())
    }

    fn stream(&mut self, on_text: &mut Option<OnText>) -> Result<(), Error> {
        let fresh = whole_characters(&self.matcher.text()[self.streamed..]);
        self.streamed += fresh.len();
        let cancelled = !fresh.is_empty() && on_text.as_mut().is_some_and(|on_text| on_text(fresh).is_break());
        if cancelled { Err(Error::Cancelled) } else { Ok(()) }
    }
}

pub(crate) fn allows(mask: &[u32], token: TokenId) -> bool {
    mask.get((token / u32::BITS) as usize).is_some_and(|word| word >> (token % u32::BITS) & 1 == 1)
}

fn whole_characters(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

#[cfg(test)]
mod tests {
    use turnstile_mask::{LeadingSpace, Schema, Style};

    use super::*;
    use crate::Sampling;

    /// The vocabulary is the 256 bytes, then this.
    const END: TokenId = 256;

    /// A model that wants to write `script` and then end, and otherwise prefers the lowest id.
    struct Scripted<'a> {
        script: &'a str,
        read: usize,
    }

    impl Predictor for Scripted<'_> {
        fn predict(&mut self, tokens: &[TokenId]) -> Result<Vec<f32>, Error> {
            self.read += tokens.len();
            let wanted = self.script.as_bytes().get(self.read - 1).map_or(END, |&byte| byte.into());
            Ok((0..=END).map(|token| f32::from(token == wanted)).collect())
        }
    }

    fn run(schema: &str, script: &str, budget: usize, on_limit: OnLimit) -> (Finish, Vec<String>, Usage, Vec<String>) {
        let tokens = (0..=255).map(|byte| vec![byte]).chain([Vec::new()]).collect();
        let vocab = Vocab::new(tokens, &[END], LeadingSpace::Kept).unwrap();
        let grammar = Grammar::new(&Schema::parse(schema).unwrap(), &vocab, Style::default()).unwrap();
        let mut sequence = Sequence::new(&grammar, &vocab, vec![0], Sampler::new(Sampling::new()), budget, on_limit);
        let mut pieces = Vec::new();
        let mut collect = |piece: &str| {
            pieces.push(piece.to_owned());
            ControlFlow::Continue(())
        };
        let finish = sequence.decode(&mut Scripted { script, read: 0 }, Some(&mut collect)).unwrap();
        assert_eq!(pieces.concat(), sequence.text());
        assert!(sequence.usage.completion_tokens <= budget);
        (finish, pieces, sequence.usage, sequence.steered)
    }

    fn decode(schema: &str, script: &str, budget: usize) -> (Finish, Vec<String>, Usage) {
        let (finish, pieces, usage, _) = run(schema, script, budget, OnLimit::Cut);
        (finish, pieces, usage)
    }

    #[test]
    fn the_limit_counts_only_when_the_document_would_go_on() {
        let (string, integer) = (r#"{"type": "string"}"#, r#"{"type": "integer"}"#);
        for (schema, script, budget, finish, text) in [
            (string, r#""ab""#, 4, Finish::Stop, r#""ab""#),
            (string, r#""ab""#, 3, Finish::Length, r#""ab"#),
            (string, r#""a€""#, 4, Finish::Length, r#""a"#),
            (integer, "123", 3, Finish::Stop, "123"),
            (integer, "123", 2, Finish::Length, "12"),
            (r#"{"type": "integer", "minimum": 0, "maximum": 5000}"#, "9999", 9, Finish::Stop, "999"),
        ] {
            let (found, pieces, _) = decode(schema, script, budget);
            assert_eq!((found, pieces.concat().as_str()), (finish, text), "{script} in {budget} tokens");
        }
    }

    #[test]
    fn closing_keeps_what_it_can_and_names_what_it_chose() {
        let schema = r#"{"type": "object", "required": ["a", "b"], "additionalProperties": false,
            "properties": {"a": {"type": "string"}, "b": {"type": "array", "items": {"type": "integer"}}}}"#;
        let script = r#"{"a": "x€z", "b": [10, 20]}"#;
        for (budget, text, steered) in [
            (29, script, &[][..]),
            (28, r#"{"a": "x€z", "b": [10, 2]}"#, &["/b/1", "/b"]),
            (26, r#"{"a": "x€z", "b": [10]}"#, &["/b/0", "/b"]),
            (23, r#"{"a": "x€z", "b": []}"#, &["/b"]),
            (21, r#"{"a": "x", "b": []}"#, &["/a", "/b"]),
        ] {
            let (finish, pieces, _, found) = run(schema, script, budget, OnLimit::Close);
            assert_eq!((pieces.concat().as_str(), found), (text, steered.iter().map(|&s| s.to_owned()).collect()));
            assert_eq!(finish == Finish::Stop, steered.is_empty());
        }
    }

    #[test]
    fn nesting_that_parsers_cannot_read_is_closed_like_the_limit() {
        let (finish, pieces, _, steered) = run("{}", &"[".repeat(400), 1000, OnLimit::Close);
        assert_eq!((finish, pieces.concat()), (Finish::Length, "[".repeat(127) + &"]".repeat(127)));
        assert_eq!(steered.len(), 127);
    }

    #[test]
    fn streaming_never_splits_a_character() {
        assert_eq!(decode(r#"{"type": "string"}"#, r#""é😀""#, 99).1, ["\"", "é", "😀", "\""]);
    }

    #[test]
    fn the_model_runs_only_where_there_is_a_choice() {
        let (finish, pieces, usage) = decode(r#"{"type": "boolean"}"#, "true", 99);
        assert_eq!((finish, pieces.concat().as_str()), (Finish::Stop, "true"));
        assert_eq!(usage, Usage { prompt_tokens: 1, completion_tokens: 4, forced_tokens: 3, forward_passes: 1 });
    }
}
