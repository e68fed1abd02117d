//! Tokenizes texts and continues chats in `f32`, for `scripts/check-families.py` to compare with llama.cpp.
//!
//! Its argument is a model. A line of its input is a string, which is answered with its tokens, or `{"messages", "tools"}`,
//! which is answered with the prompt's tokens, each greedy token with its logit, and the syntax of the model's calls.

use std::error::Error;

use serde_json::{Value, json};
use turnstile_model::{ChatTemplate, Config, Decoder, Device, Dtype, Input, Placement, Query, Source};

const STEPS: usize = 16;

fn main() -> Result<(), Box<dyn Error>> {
    let source = Source::locate(&std::env::args().nth(1).ok_or("give a model")?, None)?;
    let tokenizer = source.tokenizer()?;
    for line in std::io::stdin().lines() {
        let job: Value = serde_json::from_str(&line?)?;
        let Some((messages, tools)) = job["messages"].as_array().zip(job["tools"].as_array()) else {
            println!("{}", json!(tokenizer.encode(job.as_str().ok_or("give a string or a chat")?)?));
            continue;
        };
        let template = ChatTemplate::load(&source)?;
        let prompt = tokenizer.prompt_writer([]).encode(&template.render(messages, tools, Some(true))?)?;
        let decoder =
            Decoder::load(&source, &Config::load(&source)?, &Placement::new(Device::Cpu, Dtype::F32, false)?)?;
        let (mut cache, mut tokens, mut greedy) = (decoder.new_cache(), prompt.clone(), Vec::new());
        for _ in 0..STEPS {
            let hidden = decoder.forward(&mut [Input { tokens: &tokens, cache: &mut cache }])?;
            let logits = decoder.logits(&hidden, &[Query::all(tokens.len() - 1)])?.remove(0);
            let best = (0..).zip(logits).max_by(|a, b| a.1.total_cmp(&b.1)).ok_or("there are no logits")?;
            tokens = vec![best.0];
            greedy.push(best);
        }
        let calls =
            template.call_format().map(|format| format.dialect.map_or("JSON".into(), |dialect| format!("{dialect:?}")));
        println!("{}", json!({"prompt": prompt, "greedy": greedy, "calls": calls}));
    }
    Ok(())
}
