//! Guesses the model's next token, and how likely the guess is to be right.
//!
//! Three sources are tried in turn: the passage that a JSON value is being [copied](super::copies) from, the longest repeat of
//! the last tokens, and the mask, which knows the source of a quote or a list even if the prompt does not hold it.
//!
//! Each [`Kind`] of guess starts with its usual chance, which then follows how such guesses fare in this sequence. The first
//! guess of each step is judged even if it was not drafted, so a kind that has stopped paying can start again.

use std::sync::Arc;

use turnstile_mask::{TokenId, Vocab};
use turnstile_vocab::internal::{is_allowed, tokens_in};

use super::ForcedTextDrafter;
use super::copies::{Search, Sequel, Written, Zeros};
use super::json_place::{JsonPlace, Place};
use crate::scheduler::common_prefix;

/// A kind's usual chance counts as much as this many guesses.
const PRIOR_GUESSES: f32 = 6.0;
/// What is left of a kind's record after each new guess.
const MEMORY: f32 = 0.95;
const LONGEST_REPEAT: usize = 32;
/// A mask that allows more tokens than this says nothing about which will come.
const MOST_OFFERED: usize = 64;
/// Enough of a passage to tell its first token.
const SPELLED_BYTES: usize = 20;
/// What usually follows a value. Those of a string have its quote.
const ENDINGS: [&str; 12] = ["\",", "\"},", "\"],", "\"}", "\"]", "\"", ",", "},", "],", "}", "]", "\n"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// The last token came before, the last two, three, four or five, or more.
    Repeat1,
    Repeat2,
    Repeat3,
    Repeat4,
    LongRepeat,
    StartOfValue,
    RestOfWord,
    NextWord,
    /// The value ends as the field's last one did, or as a number does.
    KnownEnd,
    FirstEnd,
    /// All that the mask offers spells one text.
    OnlyText,
    OneOfFew,
}

impl Kind {
    const COUNT: usize = Self::OneOfFew as usize + 1;

    fn usual_chance(self) -> f32 {
        match self {
            Self::Repeat1 => 0.15,
            Self::Repeat2 => 0.3,
            Self::Repeat3 => 0.5,
            Self::Repeat4 | Self::FirstEnd | Self::StartOfValue => 0.7,
            Self::NextWord | Self::OnlyText | Self::OneOfFew => 0.8,
            Self::LongRepeat | Self::KnownEnd => 0.9,
            Self::RestOfWord => 0.97,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Guess {
    pub token: TokenId,
    /// Its place in the sequence.
    position: usize,
    kind: Kind,
    /// The part of the evidence that is for this token.
    share: f32,
}

/// What is known after some of the tokens.
#[derive(Clone, Copy, Default)]
struct Mark {
    bytes: usize,
    json: JsonPlace,
    values: usize,
}

#[derive(Clone)]
pub(crate) struct Guesser {
    vocab: Vocab,
    speller: Arc<ForcedTextDrafter>,
    prompt_tokens: usize,
    tokens: Vec<TokenId>,
    /// Their bytes. A control token is the byte 0xFF.
    text: Vec<u8>,
    /// Before each token, and after the last.
    marks: Vec<Mark>,
    values: Vec<Written>,
    /// For each kind, the guesses that were right, and all of them.
    records: [(f32, f32); Kind::COUNT],
}

impl Guesser {
    pub(crate) fn new(vocab: &Vocab, speller: &Arc<ForcedTextDrafter>, prompt_tokens: usize) -> Self {
        Self {
            vocab: vocab.clone(),
            speller: Arc::clone(speller),
            prompt_tokens,
            tokens: Vec::new(),
            text: Vec::new(),
            marks: vec![Mark::default()],
            values: Vec::new(),
            records: Default::default(),
        }
    }

    /// A token that `mask` allows, to follow `tokens` and then `draft`.
    pub(crate) fn guess(&mut self, tokens: &[TokenId], draft: &[TokenId], mask: &[u32]) -> Option<Guess> {
        let kept = common_prefix(&self.tokens, tokens);
        self.tokens.truncate(kept);
        self.marks.truncate(kept + 1);
        self.text.truncate(self.marks[kept].bytes);
        self.values.truncate(self.marks[kept].values);
        for &token in tokens[kept..].iter().chain(draft) {
            self.read(token);
        }
        // A repeat would run on past the end of the value.
        let copied = self.copy(mask);
        if copied.is_some_and(|guess| self.chance(&guess) >= 0.5) {
            return copied;
        }
        let guesses = [copied, self.repeat(mask), self.offer(mask)].into_iter().flatten();
        guesses.reduce(|best, next| if self.chance(&next) > self.chance(&best) { next } else { best })
    }

    pub(crate) fn chance(&self, guess: &Guess) -> f32 {
        let (right, all) = self.records[guess.kind as usize];
        (guess.share * (right + PRIOR_GUESSES * guess.kind.usual_chance()) / (all + PRIOR_GUESSES)).min(1.0)
    }

    /// Takes in how a run of `guesses` has fared, now that the sequence has these `tokens`.
    pub(crate) fn learn(&mut self, guesses: &[Guess], tokens: &[TokenId]) {
        for guess in guesses {
            let Some(&written) = tokens.get(guess.position) else { return };
            let (right, all) = &mut self.records[guess.kind as usize];
            (*right, *all) = (*right * MEMORY + f32::from(written == guess.token), *all * MEMORY + guess.share);
            if written != guess.token {
                return;
            }
        }
    }

    fn read(&mut self, token: TokenId) {
        let (start, mut json) = (self.text.len(), self.json());
        let bytes = self.vocab.bytes(token);
        self.text.extend_from_slice(if bytes.is_empty() { &[0xFF] } else { bytes });
        for at in (start..self.text.len()).filter(|_| self.tokens.len() >= self.prompt_tokens) {
            let key = json.key.0..json.key.1;
            if let Some(place @ (Place::Text(start) | Place::Scalar(start))) = json.read(at, self.text[at]) {
                let is_text = matches!(place, Place::Text(_));
                let search = self.search(&json, &self.text[start..at], is_text);
                let source = search.passage();
                let zeros = search.zeros_after(source.clone());
                self.values.push(Written { key, source, is_text, ending: token, zeros });
            }
        }
        self.tokens.push(token);
        self.marks.push(Mark { bytes: self.text.len(), json, values: self.values.len() });
    }

    fn json(&self) -> JsonPlace {
        self.marks[self.tokens.len()].json
    }

    /// The last value with the key that `json` is at.
    fn previous(&self, json: &JsonPlace) -> Option<&Written> {
        self.values
            .iter()
            .rev()
            .take(MOST_OFFERED)
            .find(|it| self.text[it.key.clone()] == self.text[json.key.0..json.key.1])
    }

    fn search<'a>(&'a self, json: &JsonPlace, value: &'a [u8], is_text: bool) -> Search<'a> {
        let cursor = self.values.iter().rev().find_map(|value| value.source.as_ref()).map_or(0, |source| source.end);
        let previous = self.previous(json).and_then(|value| value.source.clone());
        let zeros = self.values.last().map_or(Zeros::Kept, |value| value.zeros);
        Search { source: &self.text[..self.marks[self.prompt_tokens].bytes], value, is_text, cursor, previous, zeros }
    }

    fn guess_of(&self, token: TokenId, kind: Kind, share: f32) -> Guess {
        Guess { token, position: self.tokens.len(), kind, share }
    }

    fn copy(&self, mask: &[u32]) -> Option<Guess> {
        let json = self.json();
        let previous = self.previous(&json);
        let (value, is_text) = match json.place {
            Place::Text(start) => (&self.text[start..], true),
            Place::Scalar(start) => (&self.text[start..], false),
            Place::BeforeValue if !previous?.is_text && self.text.ends_with(b" ") => (&[][..], false),
            _ => return None,
        };
        let search = self.search(&json, value, is_text);
        let (sequel, share) = search.sequel()?;
        if let Sequel::From(at) = sequel
            && let Some(token) = self.token_from(at, value).filter(|&token| is_allowed(mask, token))
        {
            let kind = match self.text[at] {
                _ if value.is_empty() => Kind::StartOfValue,
                b' ' if search.previous.is_none() => Kind::NextWord,
                _ => Kind::RestOfWord,
            };
            return Some(self.guess_of(token, kind, share));
        }
        let usual = ENDINGS.iter().filter(|ending| ending.starts_with('"') == is_text);
        let usual = usual.filter_map(|ending| self.vocab.spell(ending.as_bytes()).filter(|tokens| tokens.len() == 1));
        let last =
            previous.map(|value| value.ending).filter(|&token| !is_text || self.vocab.bytes(token).starts_with(b"\""));
        let mut endings = last.into_iter().chain(usual.flatten());
        let kind = if search.previous.is_some() || !is_text { Kind::KnownEnd } else { Kind::FirstEnd };
        Some(self.guess_of(endings.find(|&token| !value.is_empty() && is_allowed(mask, token))?, kind, share))
    }

    /// The first token of the text from `at`. A value's first word has no space before it, and so is split otherwise.
    fn token_from(&self, at: usize, value: &[u8]) -> Option<TokenId> {
        match self.marks.binary_search_by_key(&at, |mark| mark.bytes) {
            Ok(index) if value.contains(&b' ') || !self.text[at].is_ascii_alphabetic() => Some(self.tokens[index]),
            _ => {
                let rest = &self.text[at..self.text.len().min(at + SPELLED_BYTES)];
                let word =
                    rest.split_inclusive(|byte| byte.is_ascii_whitespace()).next()?.utf8_chunks().next()?.valid();
                let before = value.rsplit(|&byte| byte == b' ').next().and_then(|start| str::from_utf8(start).ok())?;
                self.speller.encode(before, word).first().copied()
            }
        }
    }

    /// What came after the longest earlier run of the last tokens. Of several, it is what came most often, or last.
    fn repeat(&self, mask: &[u32]) -> Option<Guess> {
        let (&last, earlier) = self.tokens.split_last()?;
        let (mut longest, mut sequels) = (1, Vec::new());
        for (at, _) in earlier.iter().enumerate().filter(|(_, token)| **token == last) {
            let pairs = earlier[..=at].iter().rev().zip(self.tokens.iter().rev());
            let length = pairs.take(LONGEST_REPEAT).take_while(|(a, b)| a == b).count();
            if length >= longest && is_allowed(mask, self.tokens[at + 1]) {
                if length > longest {
                    sequels.clear();
                }
                longest = length;
                sequels.push(self.tokens[at + 1]);
            }
        }
        let sequels = &sequels[sequels.len().saturating_sub(MOST_OFFERED)..];
        let count = |token: &TokenId| sequels.iter().filter(|&other| other == token).count();
        let token = sequels.iter().copied().max_by_key(count)?;
        let kind = match (longest, self.json().place) {
            // The key comes before every value of a field, and says nothing of which it is.
            (_, Place::Text(start) | Place::Scalar(start)) if self.text.len() - start < 4 => Kind::Repeat2,
            (_, Place::BeforeValue) if self.vocab.bytes(token).iter().any(u8::is_ascii_alphanumeric) => Kind::Repeat2,
            (1, _) => Kind::Repeat1,
            (2, _) => Kind::Repeat2,
            (3, _) => Kind::Repeat3,
            (4 | 5, _) => Kind::Repeat4,
            _ => Kind::LongRepeat,
        };
        let kind = if longest == 1 { Kind::Repeat1 } else { kind };
        Some(self.guess_of(token, kind, count(&token) as f32 / sequels.len() as f32))
    }

    /// The longest token that a narrow mask offers, other than those that close something.
    fn offer(&self, mask: &[u32]) -> Option<Guess> {
        let is_in_text = matches!(self.json().place, Place::Text(_));
        let goes_on = |token: &TokenId| match self.vocab.bytes(*token) {
            bytes if is_in_text => !bytes.contains(&b'"') && !bytes.contains(&b'\\'),
            bytes => !matches!(bytes.trim_ascii_start(), [] | [b']' | b'}', ..]),
        };
        // A model that meant to go on would have written the comma with that token.
        let may_close = !is_in_text && matches!(self.text.last(), Some(b'}' | b']' | b'"'));
        if may_close || tokens_in(mask).nth(4 * MOST_OFFERED).is_some() {
            return None;
        }
        let offered = Vec::from_iter(tokens_in(mask).filter(goes_on).map(|token| (token, self.vocab.bytes(token))));
        let is_longest =
            |bytes: &[u8]| !offered.iter().any(|(_, other)| other.len() > bytes.len() && other.starts_with(bytes));
        let texts = Vec::from_iter(offered.iter().take(MOST_OFFERED).filter(|(_, bytes)| is_longest(bytes)));
        let &&(token, _) =
            texts.iter().max_by_key(|(_, bytes)| bytes.len()).filter(|_| offered.len() <= MOST_OFFERED)?;
        Some(self.guess_of(
            token,
            if texts.len() == 1 { Kind::OnlyText } else { Kind::OneOfFew },
            (texts.len() as f32).recip(),
        ))
    }
}
