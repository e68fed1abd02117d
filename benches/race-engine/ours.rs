//! Turnstile's side of the race.

use std::time::Instant;

use anyhow::{Result, ensure};
use turnstile::{Device, Dtype, Engine, Generation, LoadOptions, Request, Schema};
use turnstile_model::{Config, Decoder, Input, KvCache, Placement, Query, Source};

/// The engine reads a long prompt in chunks of this many tokens.
const CHUNK: usize = 256;

/// Free decoding goes straight to the decoder, with nothing of the engine to slow it, and no drafts to speed it up.
pub struct Ours {
    pub decoder: Decoder,
    pub context: usize,
    engine: Engine,
}

/// A prompt that the model has read.
pub struct Read {
    cache: KvCache,
    next: u32,
}

impl Ours {
    pub fn load(model: &str) -> Result<Self> {
        let source = Source::locate(model, None)?;
        let config = Config::load(&source)?;
        let decoder = Decoder::load(&source, &config, &Placement::new(Device::Cpu, Dtype::Auto, false)?)?;
        let engine = Engine::load_with(model, &LoadOptions::new().device(Device::Cpu))?;
        Ok(Self { decoder, context: config.context(), engine })
    }

    /// Tokens a second.
    pub fn prefill(&self, prompt: &[u32]) -> Result<(f64, Read)> {
        let (mut read, start) = (Read { cache: self.decoder.new_cache(), next: 0 }, Instant::now());
        for tokens in prompt.chunks(CHUNK) {
            let hidden = self.decoder.forward(&mut [Input { tokens, cache: &mut read.cache }])?;
            read.next = likeliest(&self.decoder.logits(&hidden, &[Query::all(tokens.len() - 1)])?[0]);
        }
        Ok((prompt.len() as f64 / start.elapsed().as_secs_f64(), read))
    }

    /// Tokens a second, for all `prompts` in one batch.
    pub fn decode(&self, prompts: &[Read], steps: usize) -> Result<f64> {
        let mut caches = Vec::from_iter(prompts.iter().map(|read| read.cache.fork(read.cache.checkpoint(usize::MAX))));
        let (mut next, rows) =
            (Vec::from_iter(prompts.iter().map(|read| read.next)), Vec::from_iter((0..prompts.len()).map(Query::all)));
        let start = Instant::now();
        for _ in 0..steps {
            let mut batch =
                Vec::from_iter(next.chunks(1).zip(&mut caches).map(|(tokens, cache)| Input { tokens, cache }));
            let logits = self.decoder.logits(&self.decoder.forward(&mut batch)?, &rows)?;
            next = logits.iter().map(|logits| likeliest(logits)).collect();
        }
        Ok((prompts.len() * steps) as f64 / start.elapsed().as_secs_f64())
    }

    /// Output tokens a second, over a whole request whose prompt the model has already read. Without a `schema` it is free text.
    pub fn generate(
        &self,
        schema: Option<&str>,
        prompt: &str,
        limit: usize,
        drafts: bool,
    ) -> Result<(f64, Generation)> {
        let request = |schema: Option<&str>| match schema {
            Some(schema) => Ok::<_, anyhow::Error>(Request::new(&Schema::parse(schema)?, prompt).show_schema(false)),
            None => Ok(Request::text(prompt)),
        };
        self.engine.generate(&request(None)?.max_tokens(1).max_thinking_tokens(0))?;
        let start = Instant::now();
        let generation =
            self.engine.generate(&request(schema)?.max_tokens(limit).max_thinking_tokens(0).drafts(drafts))?;
        let (usage, seconds) = (generation.usage, start.elapsed().as_secs_f64());
        // A recurrent model goes back only to the state that it kept, before the opening of the reply.
        ensure!(usage.cached_tokens + 8 >= usage.prompt_tokens, "the prompt was read again");
        Ok((usage.completion_tokens as f64 / seconds, generation))
    }

    /// Minus the log-probability of all tokens but the first.
    pub fn surprise(&self, text: &[u32]) -> Result<f64> {
        let hidden = self.decoder.forward(&mut [Input { tokens: text, cache: &mut self.decoder.new_cache() }])?;
        let rows = self.decoder.logits(&hidden, &Vec::from_iter((0..text.len() - 1).map(Query::all)))?;
        let of = |(logits, &token): (&Vec<f32>, &u32)| {
            logits.iter().map(|logit| f64::from(logit - logits[token as usize]).exp()).sum::<f64>().ln()
        };
        Ok(rows.iter().zip(&text[1..]).map(of).sum())
    }
}

fn likeliest(logits: &[f32]) -> u32 {
    let better = |best: (f32, u32), next: (f32, u32)| if next.0 > best.0 { next } else { best };
    logits.iter().copied().zip(0..).fold((f32::NEG_INFINITY, 0), better).1
}
