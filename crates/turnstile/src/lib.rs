//! A local inference engine whose output always fits a JSON Schema or a grammar.
//!
//! ```
//! use turnstile::{Engine, Request, Schema};
//!
//! let schema = Schema::parse(
//!     r#"{"type": "object", "required": ["mood"], "properties": {"mood": {"enum": ["happy", "angry"]}}}"#,
//! )?;
//! let engine = Engine::load("HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! let generation = engine.generate(&Request::new(&schema, "What is the mood? \"I love it!\""))?;
//!
//! let mood = &generation.value["mood"];
//! assert!(mood == "happy" || mood == "angry");
//! # Ok::<(), turnstile::Error>(())
//! ```
//!
//! The caller gets a valid document or an [`Error`]. At each step a mask leaves the model only the tokens that can
//! still lead to a valid document, and an independent [`DoorCheck`] validates the result before it is returned.
//! A schema guarantees the shape of an answer, not its truth.
//!
//! [`Engine::ask`] gives a Rust type, [`Request::rule`] adds a business rule, [`SchemaOptions::context`] grounds fields in
//! a text or a list, and [`Mode`] has the weaker methods to compare with. A [`Request`] can also hold a conversation, worked
//! examples and [`Tool`]s, or ask for free text. [`Engine::classify`] sorts a text into [`Labels`]. [`Schema::regex`],
//! [`Schema::choice`], [`Schema::lark`] and [`Schema::gbnf`] hold plain text to a shape.

// The way of a request, in its order.
mod request;

mod prepare;

mod constraint;
mod draft;
mod sequence;

mod runner;
mod scheduler;

mod finish;

// What is around that.
mod batch;
mod bench;
mod bundle;
mod classify;
mod documents;
mod engine;
mod error;
mod facts;
mod generation;
mod load;
mod meaning;
mod outline;
mod pipeline;
mod replay;
mod resource;
mod schema;
mod source;
mod spans;
mod trace;
mod typed;
mod utf8;

pub use batch::Batch;
pub use classify::{Balance, Classification, Labels};
pub use documents::Conflict;
pub use engine::Engine;
pub use error::{Error, ErrorKind};
pub use finish::{Overruled, RunnerUp, TokenLogprob};
pub use generation::{Attempt, Finish, Generation, Timing, Unbiased, Usage};
pub use load::{DEFAULT_MODEL, LoadOptions, fetch};
pub use request::{
    Escapes, Message, Mode, OnLimit, OnOverrule, Options, Request, SamplerKind, Sampling, SchemaPrompt, Tool, ToolCall,
};
pub use schema::{Schema, SchemaOptions};
/// For `#[derive(JsonSchema)]` with `#[schemars(crate = "turnstile::schemars")]`, if you do not depend on it yourself.
pub use schemars;
pub use spans::Span;
pub use trace::{Pressure, Step, Trace};
pub use turnstile_advice as advice;
pub use turnstile_check::{Context, DoorCheck, SchemaError, Traceability, Violation};
pub use turnstile_mask::{
    KeyOrder, Limits, MatchError, Notation, Refusal, RefusalKind, Style, UndeclaredKeys, Whitespace,
};
pub use turnstile_model::{Device, Download, Dtype, ModelError};
pub use typed::Typed;

/// For Turnstile's command, server and Python package, which are released in step. It is not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use turnstile_catalogue::{CatalogueEntry, Checked, catalogue};

    pub use crate::bench::{DecodeBench, DecodeTimes, MaskBench, MaskTimes};
    pub use crate::bundle::{bundle, notation_in};
    pub use crate::documents::{
        Cells, Document, DocumentBatch, Layout, Recipe, Remarks, Template, is_blank, text_column, text_of,
    };
    pub use crate::facts::{DeviceUse, Facts};
    pub use crate::finish::{CUT_CALL, LOOP, OVERRULED, cut_text};
    pub use crate::load::{Tokenizer, is_fetched};
    pub use crate::pipeline::{Job, Update};
    pub use crate::replay::{Replay, Stop, StopCause};
    pub use crate::request::{INPUT_KEY, OptionKind, OptionSpec};
    pub use crate::source::{Masks, Source};
}
