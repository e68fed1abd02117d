//! Answers as Rust types.

mod schema;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::request::{Rule, read_as};
use crate::{Engine, Error, Finish, Generation, OnLimit, Request, Schema};
pub(crate) use schema::{derived, tightened};

/// An answer as a Rust type, with the record of how it came about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Typed<T> {
    /// The answer.
    pub value: T,
    /// Its text, attempts, warnings and costs.
    pub generation: Generation,
}

impl Engine {
    /// Asks for a `T`, with the default settings. [`generate_as`](Self::generate_as) takes others, and gives the record.
    ///
    /// A `T` has no place to say that a value was [overruled](Generation::overruled), so warnings go to the `log` crate.
    ///
    /// ```
    /// use schemars::JsonSchema;
    /// use serde::Deserialize;
    ///
    /// #[derive(Deserialize, JsonSchema)]
    /// struct Review {
    ///     /// From 1 to 5.
    ///     #[schemars(range(min = 1, max = 5))]
    ///     stars: u8,
    ///     would_buy_again: Option<bool>,
    /// }
    ///
    /// let engine = turnstile::Engine::load("smollm2-135m")?;
    /// let review: Review = engine.ask("Rate this review: \"Works well, and came early.\"")?;
    /// assert!((1..=5).contains(&review.stars));
    /// # Ok::<(), turnstile::Error>(())
    /// ```
    pub fn ask<T: JsonSchema + DeserializeOwned>(&self, prompt: impl Into<String>) -> Result<T, Error> {
        let Typed { value, generation } = self.generate_as(&Request::new(&Schema::of::<T>()?, prompt))?;
        for warning in &generation.warnings {
            log::warn!("{warning}");
        }
        Ok(value)
    }

    /// Like [`generate`](Self::generate), for a request whose schema is [`Schema::of::<T>`](Schema::of) or fits `T`.
    ///
    /// A document that `T` cannot be read from is repaired as if it broke a [rule](Request::rule). One that reaches the
    /// token limit is an [`Error::TokenLimit`], unless the request sets [`OnLimit::Close`] itself.
    pub fn generate_as<T: DeserializeOwned>(&self, request: &Request) -> Result<Typed<T>, Error> {
        let expected = "left out where a type is asked for, since calls have none; use generate";
        Error::require(request.tools.is_empty(), "tools", expected, format_args!("a list of {}", request.tools.len()))?;
        let on_limit = request.options.on_limit.unwrap_or(OnLimit::Cut);
        let mut request = request.clone().on_limit(on_limit);
        // A function pointer is `'static` whatever `T` is.
        let is_readable: fn(&str, &serde_json::Value) -> Vec<crate::Violation> =
            |_, value| Vec::from_iter(read_as::<T>(value).err());
        request.rules.insert(0, Rule::new(is_readable));
        let generation = self.generate(&request)?;
        match read_as(&generation.value) {
            _ if generation.finish == Finish::Length && on_limit == OnLimit::Cut => {
                Err(Error::TokenLimit(generation.into()))
            }
            Ok(value) => Ok(Typed { value, generation }),
            Err(violation) => {
                Err(Error::Rejected(Generation { valid: false, errors: vec![violation], ..generation }.into()))
            }
        }
    }
}
