//! Turnstile's side of the race.

use std::time::Instant;

use anyhow::{Result, ensure};
use turnstile::{Device, Dtype, Engine, LoadOptions, Request, Schema, Usage};
use turnstile_model::{Config, Decoder, Input, Placement, Query, Source};

/// Free decoding goes straight to the decoder, with nothing of the engine to slow it.
pub struct Ours {
    pub decoder: Decoder,
    engine: Engine,
}

impl Ours {
    pub fn load(model: &str) -> Result<Self> {
        let source = Source::locate(model, None)?;
        let decoder =
            Decoder::load(&source, &Config::load(&source)?, &Placement::new(Device::Cpu, Dtype::Auto, false)?)?;
        Ok(Self { decoder, engine: Engine::load_with(model, &LoadOptions::new().device(Device::Cpu))? })
    }

    /// Tokens a second in prefill, and in decoding, for prompts of one length in one batch.
    pub fn free(&self, prompts: &[Vec<u32>], steps: usize) -> Result<(f64, f64)> {
        let mut caches = Vec::from_iter(prompts.iter().map(|_| self.decoder.new_cache()));
        let mut pass = |inputs: &[Vec<u32>]| {
            let mut batch =
                Vec::from_iter(inputs.iter().zip(&mut caches).map(|(tokens, cache)| Input { tokens, cache }));
            let last_rows = Vec::from_iter((1..=inputs.len()).map(|count| Query::all(count * inputs[0].len() - 1)));
            let logits = self.decoder.logits(&self.decoder.forward(&mut batch)?, &last_rows)?;
            Ok::<_, anyhow::Error>(Vec::from_iter(logits.iter().map(|logits| vec![likeliest(logits)])))
        };
        let start = Instant::now();
        let mut next = pass(prompts)?;
        let prefilled = Instant::now();
        for _ in 0..steps {
            next = pass(&next)?;
        }
        let rate =
            |tokens: usize, from: Instant, to: Instant| (prompts.len() * tokens) as f64 / (to - from).as_secs_f64();
        Ok((rate(prompts[0].len(), start, prefilled), rate(steps, prefilled, Instant::now())))
    }

    /// Output tokens a second, over a whole request whose prompt the model has already read.
    pub fn constrained(&self, schema: &str, prompt: &str, limit: usize) -> Result<(f64, Usage)> {
        let request = |schema| Ok::<_, anyhow::Error>(Request::new(&Schema::parse(schema)?, prompt).show_schema(false));
        self.engine.generate(&request(r#"{"type": "boolean"}"#)?)?;
        let start = Instant::now();
        let usage = self.engine.generate(&request(schema)?.max_tokens(limit))?.usage;
        // A recurrent model goes back only to the state that it kept, before the opening of the reply.
        ensure!(usage.cached_tokens + 8 >= usage.prompt_tokens, "the prompt was read again");
        Ok((usage.completion_tokens as f64 / start.elapsed().as_secs_f64(), usage))
    }
}

fn likeliest(logits: &[f32]) -> u32 {
    let better = |best: (f32, u32), next: (f32, u32)| if next.0 > best.0 { next } else { best };
    logits.iter().copied().zip(0..).fold((f32::NEG_INFINITY, 0), better).1
}
