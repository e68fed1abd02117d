//! A loaded model, and the ways to ask it for documents.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use turnstile_model::{ChatTemplate, Config, Decoder, ModelError, Placement, Source};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::chat::Form;
use crate::prefixes::Prefixes;
use crate::stream::Stream;
use crate::{Batch, Error, Generation, LoadOptions, Request};

/// A loaded model. Clones share it. So can threads, though a [`Batch`] gets more done than they would.
///
/// It remembers the last few requests' tokens, so that a prompt that starts as one of them did is read only from where
/// they differ.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    source: Source,
    pub placement: Placement,
    pub config: Config,
    pub tokenizer: Arc<Tokenizer>,
    pub template: ChatTemplate,
    pub call_form: OnceLock<Form>,
    pub prefixes: Prefixes,
    decoder: Mutex<Option<Arc<Decoder>>>,
}

impl Engine {
    /// Loads a model by a name that `turnstile models` lists, by its hub id, from a folder, or from a GGUF
    /// file, which may be on the hub as `owner/name/file.gguf`. Hub files are downloaded once, into the hub's cache.
    pub fn load(model: &str) -> Result<Self, Error> {
        Self::load_with(model, &LoadOptions::new())
    }

    /// Like [`load`](Self::load), with options.
    pub fn load_with(model: &str, options: &LoadOptions) -> Result<Self, Error> {
        let placement = options.placement()?;
        let source = options.locate(model)?;
        let config = Config::load(&source)?;
        let tokenizer = Arc::new(source.tokenizer()?);
        // A tokenizer is wider than its model only when it had to add an end id, for which the model has no logit.
        if tokenizer.vocab().width() != config.vocab_size() {
            let reason = "none of its files names an end-of-sequence token".to_owned();
            return Err(ModelError::Unsupported { model: model.to_owned(), reason }.into());
        }
        let template = ChatTemplate::load(&source)?;
        let (call_form, prefixes, decoder) = Default::default();
        let engine =
            Self(Arc::new(Loaded { source, placement, config, tokenizer, template, call_form, prefixes, decoder }));
        if !options.defer_weights {
            engine.decoder()?;
        }
        Ok(engine)
    }

    /// Generates a document that fits the request's schema.
    ///
    /// A valid document may still have been closed early: see [`Generation::finish`] and [`Generation::steered`].
    pub fn generate(&self, request: &Request) -> Result<Generation, Error> {
        let mut batch = self.batch();
        batch.add(request)?;
        loop {
            if let Some((_, result)) = batch.step() {
                return result;
            }
        }
    }

    /// Like [`generate`](Self::generate), and hands `on_text` each new piece of the document, in whole characters.
    ///
    /// The pieces join to [`Generation::text`], but only the result says whether that text is valid. Near the
    /// token limit, text that closing might take back is held until it is sure. In another [`Mode`](crate::Mode), or
    /// with a [rule](Request::rule), an attempt may fail, so the only piece is the document once it has passed.
    /// Returning [`ControlFlow::Break`] ends the generation with [`Error::Cancelled`].
    pub fn generate_streaming(
        &self,
        request: &Request,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Generation, Error> {
        let mut stream = Stream::new(self, request)?;
        loop {
            let (piece, result) = stream.step();
            if !piece.is_empty() && on_text(&piece).is_break() {
                return Err(Error::Cancelled);
            } else if let Some(result) = result {
                return result;
            }
        }
    }

    /// An empty batch, in which requests share each pass through the model.
    pub fn batch(&self) -> Batch {
        Batch::new(self)
    }

    /// The weight formats, the device and the kernels in use, for people: `q8_0 on cpu (AVX2)`. It loads the weights if
    /// they were deferred.
    pub fn describe(&self) -> Result<String, Error> {
        Ok(self.decoder()?.to_string())
    }

    /// The commit of a model from the hub. For files of your own it is a hash of their contents, which takes reading them.
    pub fn revision(&self) -> Result<String, Error> {
        Ok(self.0.source.revision()?)
    }

    pub(crate) fn decoder(&self) -> Result<Arc<Decoder>, Error> {
        let Loaded { source, config, placement, decoder, .. } = &*self.0;
        let mut slot = decoder.lock().unwrap_or_else(PoisonError::into_inner);
        let decoder = match &*slot {
            Some(decoder) => decoder,
            None => slot.insert(Arc::new(Decoder::load(source, config, placement)?)),
        };
        Ok(Arc::clone(decoder))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("config", &self.0.config).finish_non_exhaustive()
    }
}
