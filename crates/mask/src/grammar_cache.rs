//! Compiled grammars, kept for schemas that come again.

use std::fmt;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use turnstile_schema::{Context, Limits, Refusal, Schema};
use turnstile_syntax::{Notation, Syntax};
use turnstile_vocab::Vocab;

use crate::{Grammar, Style};

/// A cached grammar holds its vocabulary, so no other can come to have the same identity.
type Key = (Source, Style, usize);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Schema(Box<str>),
    Notation(Notation),
}

/// Grammars by schema text, style and vocabulary, within a number of bytes. Threads can share it.
///
/// Threads that ask for the same new grammar at once wait for one of them to compile it. Refusals are not kept.
///
/// ```
/// # use turnstile_mask::{GrammarCache, LeadingSpace, Style, Vocab};
/// # let vocab = Vocab::new((0..=255).map(|byte| vec![byte]).chain([vec![]]).collect(), &[256], LeadingSpace::Kept)?;
/// let cache = GrammarCache::new(256 << 20);
/// for _request in 0..3 {
///     let matcher = cache.get(r#"{"type": "boolean"}"#, &vocab, Style::default())?.matcher();
/// }
/// assert_eq!(cache.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct GrammarCache {
    grammars: Cache<Key, Grammar, BySize>,
    limits: Limits,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Grammar> for BySize {
    /// The text stands once more for the sorted spellings, which a grammar adds as documents reach them.
    fn weight(&self, key: &Key, grammar: &Grammar) -> u64 {
        let size = match &key.0 {
            Source::Schema(text) => text.len(),
            Source::Notation(notation) => notation.size(),
        };
        (2 * size + grammar.heap_size()) as u64
    }
}

impl GrammarCache {
    /// A cache that holds about `max_bytes`. A grammar too large for it is compiled on each call.
    pub fn new(max_bytes: usize) -> Self {
        Self::within(max_bytes, Limits::default())
    }

    /// Like [`new`](Self::new), with other limits on the schemas.
    pub fn within(max_bytes: usize, limits: Limits) -> Self {
        const TYPICAL_BYTES: usize = 256 << 10;
        // One shard, so that a single grammar may take most of the room.
        let mut options = OptionsBuilder::new();
        options
            .shards(1)
            .weight_capacity(max_bytes as u64)
            .estimated_items_capacity((max_bytes / TYPICAL_BYTES).clamp(1, 1 << 16));
        let options = options.build().expect("both capacities are set");
        Self {
            grammars: Cache::with_options(options, BySize, DefaultHashBuilder::default(), DefaultLifecycle::default()),
            limits,
        }
    }

    /// The grammar of the schema in `text`.
    pub fn get(&self, text: &str, vocab: &Vocab, style: Style) -> Result<Grammar, Refusal> {
        let compile = || Grammar::new(&Schema::parse_within(text, &self.limits)?, vocab, style);
        self.grammars.get_or_insert_with(&(Source::Schema(text.into()), style, vocab.identity()), compile)
    }

    /// The grammar of a regular expression, a choice or a grammar's text.
    pub fn get_notation(&self, notation: &Notation, vocab: &Vocab, style: Style) -> Result<Grammar, Refusal> {
        let compile = || Grammar::of_syntax(&Syntax::grounded(notation, &Context::new(), &self.limits)?, vocab, style);
        self.grammars.get_or_insert_with(&(Source::Notation(notation.clone()), style, vocab.identity()), compile)
    }

    /// The number of grammars held.
    pub fn len(&self) -> usize {
        self.grammars.len()
    }

    /// Whether it holds no grammar.
    pub fn is_empty(&self) -> bool {
        self.grammars.is_empty()
    }

    /// An estimate of the memory that the grammars hold or may grow to, which is what the limit applies to.
    pub fn bytes(&self) -> usize {
        self.grammars.weight() as usize
    }
}

impl fmt::Debug for GrammarCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrammarCache").field("grammars", &self.len()).field("bytes", &self.bytes()).finish()
    }
}
