//! Times a step of decoding with no mask and with a real one, turn about.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use turnstile_benches::O200k;
use turnstile_mask::{Grammar, Schema, Style};
use turnstile_model::{Device, Dtype, Input, Query};
use turnstile_testkit::write_model;

use crate::load;

const SCHEMA: &str = include_str!("../../examples/schemas/invoice.json");
const DOCUMENT: &str = r#"{"invoice_number": "INV-1041", "vendor": "Harbour Paper Ltd", "customer": "Elm Street Bakery", "issue_date": "2025-03-06", "due_date": "2025-04-06", "currency": "EUR", "subtotal": 475, "tax": 95, "total": 570, "paid": false}"#;

/// Prints and gives mean times in microseconds.
pub fn time(device: Device, layers: usize) -> Result<Value> {
    let (o200k, folder) = (O200k::load()?, tempfile::tempdir()?);
    let (vocab, tokens) = (o200k.vocab()?, o200k.encode(DOCUMENT));
    let (config, shapes) = model(vocab.width(), layers);
    write_model(folder.path(), &config, &shapes)?;
    let decoder = load(folder.path(), device, Dtype::Auto, true)?;
    let grammar = Grammar::new(&Schema::parse(SCHEMA)?, &vocab, Style::default())?;

    let (mut mask, all, mut totals) = (vec![0; vocab.mask_words()], vec![u32::MAX; vocab.mask_words()], [0.0; 4]);
    // The first round warms the device up, and is not counted.
    for round in 0..2 {
        let (mut matcher, mut cache) = (grammar.matcher(), decoder.new_cache());
        for &token in &tokens {
            let start = Instant::now();
            matcher.advance(token)?;
            matcher.fill_mask(&mut mask)?;
            let mut times = vec![start.elapsed()];
            let past = cache.checkpoint(cache.len());
            for mask in [None, Some(&all[..]), Some(&mask[..])] {
                cache.restore(past);
                let start = Instant::now();
                let hidden = decoder.forward(&mut [Input { tokens: &[token], cache: &mut cache }])?;
                decoder.logits(&hidden, &[Query { row: 0, mask }])?;
                times.push(start.elapsed());
            }
            for (total, time) in totals.iter_mut().zip(times).filter(|_| round > 0) {
                *total += time.as_secs_f64() * 1e6 / tokens.len() as f64;
            }
        }
    }

    let [fill, free, dense, real] = totals.map(f64::round);
    println!("\n{decoder}, {layers} layers, {} steps; mean microseconds a token", tokens.len());
    println!("{free:>9}  a step with no mask");
    println!("{fill:>+9}  filling the mask, on the CPU");
    println!("{:>+9}  applying a mask that allows everything, on the device", dense - free);
    println!("{:>+9}  applying the schema's masks, where few allowed tokens shrink the output head", real - free);
    Ok(json!({"free_step": free, "fill_mask": fill, "dense_mask": dense - free, "schema_mask": real - free}))
}

fn model(width: usize, layers: usize) -> (Value, Value) {
    let (hidden, inner, keys) = (1024, 3072, 256);
    let config = json!({
        "model_type": "llama", "vocab_size": width, "hidden_size": hidden, "intermediate_size": inner,
        "num_hidden_layers": layers, "num_attention_heads": 16, "num_key_value_heads": 4, "tie_word_embeddings": true,
    });
    let shapes: [(&str, &[usize]); 11] = [
        ("embed_tokens", &[width, hidden]),
        ("norm", &[hidden]),
        ("layers.{}.input_layernorm", &[hidden]),
        ("layers.{}.post_attention_layernorm", &[hidden]),
        ("layers.{}.self_attn.q_proj", &[hidden, hidden]),
        ("layers.{}.self_attn.k_proj", &[keys, hidden]),
        ("layers.{}.self_attn.v_proj", &[keys, hidden]),
        ("layers.{}.self_attn.o_proj", &[hidden, hidden]),
        ("layers.{}.mlp.gate_proj", &[inner, hidden]),
        ("layers.{}.mlp.up_proj", &[inner, hidden]),
        ("layers.{}.mlp.down_proj", &[hidden, inner]),
    ];
    (config, shapes.into_iter().map(|(name, shape)| (format!("model.{name}.weight"), shape)).collect())
}
