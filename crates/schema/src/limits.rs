//! Every limit on a schema, in one place.

/// Bounds on the time and memory that compiling may take. A schema past one is refused with
/// [`RefusalKind::Limit`](crate::RefusalKind::Limit).
///
/// Lengths, item counts and numeric bounds are counters, so their size costs nothing and has no limit here.
///
/// ```
/// use turnstile_schema::{Limits, RefusalKind, Schema};
///
/// let mut limits = Limits::default();
/// limits.schema_bytes = 10;
/// let refusal = Schema::parse_within(r#"{"type": "string"}"#, &limits).unwrap_err();
/// assert_eq!(refusal.kind(), RefusalKind::Limit);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of the schema's text. The default is 16 MiB.
    pub schema_bytes: usize,
    /// How deep the schema's JSON may nest. The default is 127, which is also the deepest JSON text that can be read.
    /// Three times as many references and combinators may apply to one value in a chain.
    pub nesting: usize,
    /// How many alternatives one value may have once `anyOf`, `oneOf`, `not`, `if` and `contains` are multiplied out.
    /// The default is 4,096. The values of an `enum` count as one.
    pub alternatives: usize,
    /// The states of one string's automaton. The default is 50,000. All of a schema's patterns may have four times as many.
    pub automaton_states: usize,
    /// The work of combining alternatives over the whole schema, in steps of roughly one keyword comparison. The
    /// default is 30 million.
    pub steps: usize,
    /// The memory of each of the two caches that schemas share: pattern automata, and the token sets of one
    /// vocabulary. A full cache is emptied, which costs time and changes no result. The default is 64 MiB.
    pub cache_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            schema_bytes: 16 << 20,
            nesting: 127,
            alternatives: 4096,
            automaton_states: 50_000,
            steps: 30_000_000,
            cache_bytes: 64 << 20,
        }
    }
}
