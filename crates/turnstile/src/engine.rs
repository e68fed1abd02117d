//! A loaded model, and the ways to ask it for documents.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use turnstile_model::{ChatTemplate, Config, Decoder, KvCache, ModelError, Placement, Source};
use turnstile_vocab::tokenizer::Tokenizer;

use crate::classify::Priors;
use crate::constraint::{EscapeTokens, FreeMasks};
use crate::draft::ForcedTextDrafter;
use crate::pipeline::Job;
use crate::prepare::CallFormat;
use crate::runner::ModelRunner;
use crate::scheduler::{PrefixCache, Scheduler, StepBudget};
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
    /// In bytes.
    pub longest_token: usize,
    pub template: ChatTemplate,
    has_users_template: bool,
    /// Those that every result has.
    pub warnings: Vec<String>,
    pub free_masks: FreeMasks,
    pub escape_tokens: EscapeTokens,
    pub drafter: Arc<ForcedTextDrafter>,
    pub priors: Priors,
    call_format: OnceLock<CallFormat>,
    prefixes: Arc<PrefixCache<KvCache>>,
    /// There is none until the weights are loaded.
    runner: Mutex<Option<Arc<ModelRunner>>>,
}

impl Engine {
    /// Loads a model by a name that `turnstile models` lists, by its hub id, from a folder, from Ollama's store as
    /// `ollama:NAME`, or from a GGUF file, which may be on the hub as `owner/name:Q4_K_M` or `owner/name/file.gguf`. Hub files are downloaded once, into the hub's cache.
    pub fn load(model: &str) -> Result<Self, Error> {
        Self::load_with(model, &LoadOptions::new())
    }

    /// Like [`load`](Self::load), with options.
    pub fn load_with(model: &str, options: &LoadOptions) -> Result<Self, Error> {
        let placement = options.placement()?;
        let source = options.locate(model, &placement, false)?;
        let config = Config::load(&source)?;
        let tokenizer = Arc::new(source.tokenizer()?);
        // A tokenizer is wider than its model only when it had to add an end id, for which the model has no logit.
        if tokenizer.vocab().width() != config.vocab_size() {
            let reason = "none of its files names an end-of-sequence token".to_owned();
            return Err(ModelError::Unsupported { model: model.to_owned(), reason }.into());
        }
        let template = options.template(&source)?;
        let mut warnings = source.warnings(&config);
        warnings.extend([placement.fallback(), template.warning()].into_iter().flatten().map(str::to_owned));
        let engine = Self(Arc::new(Loaded {
            template,
            warnings,
            has_users_template: options.chat_template.is_some(),
            longest_token: (0..config.vocab_size() as u32)
                .map(|id| tokenizer.vocab().bytes(id).len())
                .fold(1, usize::max),
            free_masks: FreeMasks::new(tokenizer.vocab()),
            escape_tokens: EscapeTokens::new(tokenizer.vocab()),
            drafter: Arc::new(ForcedTextDrafter::new(Arc::clone(&tokenizer))),
            priors: Priors::default(),
            call_format: OnceLock::new(),
            prefixes: Arc::default(),
            runner: Mutex::default(),
            source,
            placement,
            config,
            tokenizer,
        }));
        if !options.defer_weights {
            engine.runner()?;
        }
        Ok(engine)
    }

    /// Generates a document that fits the request's schema, or else free text or tool calls if the request asks for those.
    ///
    /// A valid document may still have been closed early: see [`Generation::finish`] and [`Generation::steered`]. A tool
    /// call never is: at the token limit the record has only the completed calls, and with none it is an
    /// [`Error::TokenLimit`].
    pub fn generate(&self, request: &Request) -> Result<Generation, Error> {
        self.run(Job::new(self, request, false)?, |_| ControlFlow::Continue(()))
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
        on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Generation, Error> {
        self.run(Job::new(self, request, true)?, on_text)
    }

    fn run(&self, job: Job, mut on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Generation, Error> {
        let mut batch = self.batch();
        batch.add_job(job)?;
        loop {
            for update in batch.step() {
                if !update.text.is_empty() && on_text(&update.text).is_break() {
                    return Err(Error::Cancelled);
                }
                if let Some(result) = update.result {
                    return result;
                }
            }
        }
    }

    /// An empty batch, in which requests share each pass through the model.
    pub fn batch(&self) -> Batch {
        Batch::new(self, false)
    }

    /// A batch for requests that may arrive at any time, which keeps each step short. It is not part of the stable
    /// interface.
    #[doc(hidden)]
    pub fn open_batch(&self) -> Batch {
        Batch::new(self, true)
    }

    /// The weight formats, the device and the kernels in use, for people: `q8_0 on cpu (AVX2)`. It loads the weights if
    /// they were deferred.
    pub fn describe(&self) -> Result<String, Error> {
        Ok(self.runner()?.decoder.to_string())
    }

    /// A warning, if it runs on the CPU because the GPU could not be used. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn fallback(&self) -> Option<&str> {
        self.0.placement.fallback()
    }

    /// The commit of a model from the hub. For files of your own it is a hash of their contents, which takes reading them.
    /// A [chat template of your own](LoadOptions::chat_template) adds its hash.
    pub fn revision(&self) -> Result<String, Error> {
        Ok(self.with_users_template(self.0.source.revision()?))
    }

    /// The same, and it also tells apart the GGUF files of one commit. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn identity(&self) -> Result<String, Error> {
        Ok(self.with_users_template(self.0.source.identity()?))
    }

    fn with_users_template(&self, revision: String) -> String {
        if self.0.has_users_template {
            format!("{revision}+template:{}", self.0.template.fingerprint())
        } else {
            revision
        }
    }

    pub(crate) fn call_format(&self) -> &CallFormat {
        self.0.call_format.get_or_init(|| CallFormat::new(self.0.template.call_format(), &self.0.tokenizer))
    }

    pub(crate) fn scheduler(&self, is_open: bool) -> Result<Scheduler<ModelRunner>, Error> {
        let budget = StepBudget::new(is_open, self.0.placement.is_gpu());
        let runner = self.runner()?;
        let cache_memory = runner.decoder.cache_memory();
        Ok(Scheduler::new(runner, Arc::clone(&self.0.prefixes), budget, cache_memory))
    }

    /// Loads the weights, if they were deferred.
    pub(crate) fn runner(&self) -> Result<Arc<ModelRunner>, Error> {
        let Loaded { source, config, placement, runner, .. } = &*self.0;
        let mut runner = runner.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = &*runner {
            return Ok(Arc::clone(loaded));
        }
        let decoder = Decoder::load(source, config, placement)?;
        Ok(Arc::clone(runner.insert(Arc::new(ModelRunner { decoder, free_mask: self.free_choices() }))))
    }

    /// What the model may want where a mask overrules it: text, the end, or a control token that is punctuation in its calls.
    pub(crate) fn free_choices(&self) -> Arc<[u32]> {
        let mut mask = self.0.free_masks.text_or_end.to_vec();
        self.call_format().spelling.iter().for_each(|spelling| spelling.allow_controls(&mut mask));
        mask.into()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("config", &self.0.config).finish_non_exhaustive()
    }
}
