//! The decode loop: mask, forward, sample, advance.

use std::ops::ControlFlow;

use turnstile_mask::{Grammar, Matcher, TokenId, Vocab};

use crate::generation::timed;
use crate::predictor::Predictor;
use crate::sampler::Sampler;
use crate::{Error, Finish, Timing, Usage};

/// A long prompt goes through the model in pieces, because attention takes memory for each pair of tokens in a pass.
const MAX_TOKENS_PER_PASS: usize = 256;

/// What the mask leaves open.
enum Allowed {
    EndOnly,
    One(TokenId),
    Several,
}

/// One document in the making.
pub(crate) struct Sequence<'a> {
    vocab: &'a Vocab,
    matcher: Matcher,
    mask: Vec<u32>,
    sampler: Sampler,
    budget: usize,
    /// Tokens that the model has yet to read. They wait until there is a choice to make.
    unread: Vec<TokenId>,
    /// Bytes of the text that have been streamed.
    streamed: usize,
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
    ) -> Self {
        Self {
            vocab,
            matcher: grammar.matcher(),
            mask: vec![0; vocab.mask_words()],
            sampler,
            budget,
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            unread: prompt,
            streamed: 0,
            timing: Timing::default(),
        }
    }

    pub(crate) fn decode(
        &mut self,
        model: &mut impl Predictor,
        on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Finish, Error> {
        loop {
            let token = match self.fill_mask()? {
                Allowed::EndOnly => return Ok(Finish::Stop),
                _ if self.usage.completion_tokens == self.budget => return Ok(Finish::Length),
                Allowed::One(token) => {
                    self.usage.forced_tokens += 1;
                    token
                }
                Allowed::Several => self.sample(model)?,
            };
            if self.vocab.end_ids().contains(&token) {
                return Ok(Finish::Stop);
            }
            self.advance(token)?;
            if self.stream(on_text).is_break() {
                return Err(Error::Cancelled);
            }
        }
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
            Some(_) if allowed == ends => Ok(Allowed::EndOnly),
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

    fn stream(&mut self, on_text: &mut dyn FnMut(&str) -> ControlFlow<()>) -> ControlFlow<()> {
        let fresh = whole_characters(&self.matcher.text()[self.streamed..]);
        self.streamed += fresh.len();
        if fresh.is_empty() { ControlFlow::Continue(()) } else { on_text(fresh) }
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

    fn decode(schema: &str, script: &str, budget: usize) -> (Finish, Vec<String>, Usage) {
        let tokens = (0..=255).map(|byte| vec![byte]).chain([Vec::new()]).collect();
        let vocab = Vocab::new(tokens, &[END], LeadingSpace::Kept).unwrap();
        let grammar = Grammar::new(&Schema::parse(schema).unwrap(), &vocab, Style::default()).unwrap();
        let mut sequence = Sequence::new(&grammar, &vocab, vec![0], Sampler::new(Sampling::new()), budget);
        let mut pieces = Vec::new();
        let mut collect = |piece: &str| {
            pieces.push(piece.to_owned());
            ControlFlow::Continue(())
        };
        let finish = sequence.decode(&mut Scripted { script, read: 0 }, &mut collect).unwrap();
        assert_eq!(pieces.concat(), sequence.text());
        (finish, pieces, sequence.usage)
    }

    #[test]
    fn the_limit_counts_only_when_the_document_could_go_on() {
        let (string, integer) = (r#"{"type": "string"}"#, r#"{"type": "integer"}"#);
        for (schema, script, budget, finish, text) in [
            (string, r#""ab""#, 4, Finish::Stop, r#""ab""#),
            (string, r#""ab""#, 3, Finish::Length, r#""ab"#),
            (string, r#""a€""#, 4, Finish::Length, r#""a"#),
            (integer, "123", 4, Finish::Stop, "123"),
            (integer, "123", 2, Finish::Length, "12"),
            (r#"{"type": "integer", "minimum": 0, "maximum": 5000}"#, "9999", 9, Finish::Stop, "999"),
        ] {
            let (found, pieces, _) = decode(schema, script, budget);
            assert_eq!((found, pieces.concat().as_str()), (finish, text), "{script} in {budget} tokens");
        }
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
