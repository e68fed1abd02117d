//! Random documents, from walking the real masks with no model.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use turnstile_schema::{Refusal, RefusalKind};
use turnstile_vocab::TokenId;
use turnstile_vocab::internal::{ByteSet, Trie, is_allowed, tokens_in};

use crate::matcher::Follower;
use crate::prepared::Prepared;
use crate::{Grammar, MatchError, Matcher};

/// With more words than this, a mask that allows tokens in most of them is one from inside a string.
const SMALL_MASK: usize = 256;

/// How often a step inside a string tries to end it, or to write an escape.
const CLOSE_CHANCE: f64 = 0.25;
const ESCAPE_CHANCE: f64 = 0.05;
/// How often a step under a syntax goes the shortest way to the end.
const ENDING_CHANCE: f64 = 0.125;

impl Grammar {
    /// A random valid document of at most `max_tokens` tokens. The same seed gives the same document.
    ///
    /// # Errors
    ///
    /// As [`Grammar::check_budget`].
    pub fn sample(&self, max_tokens: usize, seed: u64) -> Result<String, Refusal> {
        self.check_budget(max_tokens)?;
        let (mut matcher, mut rng) = (self.matcher(), StdRng::seed_from_u64(seed));
        let mut mask = vec![0; self.vocab().mask_words()];
        let broken = |what: String| {
            Refusal::whole(RefusalKind::Unsupported, format!("a random walk failed, which is a bug: {what}"))
        };
        let failed = |error: MatchError| broken(error.to_string());
        while matcher.token_count() < max_tokens {
            matcher.fill_mask(&mut mask).map_err(failed)?;
            let token = match &matcher.0 {
                Follower::Json(json) => json.grammar.pick(&mask, &mut rng),
                Follower::Text(_) => pick_text(&mut matcher, &mask, &mut rng),
            };
            let token = token.ok_or_else(|| broken(format!("nothing can follow {matcher:?}")))?;
            if self.vocab().end_ids().contains(&token) {
                break;
            }
            matcher.advance(token).map_err(failed)?;
        }
        matcher.close_within(max_tokens)?;
        String::from_utf8(matcher.text().to_vec()).map_err(|error| broken(error.to_string()))
    }
}

/// Each first byte is as likely as another. A string or a comment would then seldom end, so some steps head for the end.
fn pick_text(matcher: &mut Matcher, mask: &[u32], rng: &mut StdRng) -> Option<TokenId> {
    let (vocab, is_wanted) = (matcher.vocab().clone(), |token: &TokenId| is_allowed(mask, *token));
    let trie = vocab.trie();
    if rng.random_bool(ENDING_CHANCE)
        && let Some(ending) = matcher.completion(usize::MAX)
    {
        return Some(ending.first().copied().unwrap_or(vocab.end_ids()[0]));
    }
    let controls = vocab.controls().iter().map(|control| control.1).filter(is_wanted);
    if let Some(control) = controls.choose(rng).filter(|_| rng.random_bool(ENDING_CHANCE)) {
        return Some(control);
    }
    let firsts = trie.child_range(Trie::ROOT).filter(|&node| trie.tokens_at(node).iter().any(is_wanted));
    let alike = firsts
        .choose(rng)
        .map_or(&[][..], |node| if rng.random() { trie.tokens_at(node) } else { trie.tokens_under(node) });
    let (before, after) = alike.split_at(rng.random_range(0..=alike.len()));
    after.iter().chain(before).copied().find(is_wanted).or_else(|| tokens_in(mask).choose(rng))
}

impl Prepared {
    /// Among few tokens, each first byte is as likely as another, so that `null` comes up as often as a string does.
    fn pick(&self, mask: &[u32], rng: &mut StdRng) -> Option<TokenId> {
        let (vocab, tables) = (&self.vocab, &self.tables);
        if mask.iter().filter(|&&word| word != 0).nth(mask.len() / 2).is_some() && mask.len() > SMALL_MASK {
            let chance: f64 = rng.random();
            let mut allowed: Vec<TokenId> = Vec::new();
            if chance < CLOSE_CHANCE {
                allowed.extend(tables.closers.tails.tokens_under(Trie::ROOT));
            } else if chance < CLOSE_CHANCE + ESCAPE_CHANCE {
                allowed.extend(&tables.strings.escaping);
            }
            allowed.retain(|&token| is_allowed(mask, token));
            let anywhere = |rng: &mut StdRng| {
                std::iter::repeat_with(|| rng.random_range(0..vocab.width() as TokenId))
                    .find(|&token| is_allowed(mask, token))
            };
            return allowed.choose(rng).copied().or_else(|| anywhere(rng));
        }
        // A space before a value is no choice of its own, and all digits are one.
        let kind = |token: &TokenId| {
            vocab.bytes(*token).trim_ascii_start().first().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte })
        };
        let mut alike: Vec<TokenId> = tokens_in(mask).collect();
        let kinds: ByteSet = alike.iter().map(|token| kind(token).unwrap_or(b' ')).collect();
        let chosen = kinds.iter().choose(rng)?;
        alike.retain(|token| kind(token).unwrap_or(b' ') == chosen);
        // Most tokens that start alike run on into a string, so the shortest gets a chance of its own.
        if rng.random() { alike.iter().min_by_key(|&&token| vocab.bytes(token).len()) } else { alike.choose(rng) }
            .copied()
    }
}
