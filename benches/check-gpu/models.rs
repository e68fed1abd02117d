//! Writes models of real sizes, with random weights and a real vocabulary.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use rand::{Rng, SeedableRng, rngs::StdRng};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, Value, json};
use turnstile_benches::O200k;
use turnstile_testkit::{llama, write_tokenizer};

/// Llama 3's number.
const TOKENS: usize = 128_256;
/// The weights repeat after this many, which is a prime, so that no two rows are alike.
const PERIOD: usize = 1_000_003;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Size {
    /// To try the check itself
    Tiny,
    /// The shapes of Llama 3.2 1B
    #[value(name = "1b")]
    One,
    /// Those of Llama 3.1 8B
    #[value(name = "8b")]
    Eight,
}

/// Gives the bytes of the weights that a step reads, which are all but the embeddings.
pub fn write(folder: &Path, size: Size, layers: Option<usize>) -> Result<usize> {
    let (own_layers, hidden, inner, heads) = match size {
        Size::Tiny => (2, 32, 64, [4, 2, 8]),
        Size::One => (16, 2048, 8192, [32, 8, 64]),
        Size::Eight => (32, 4096, 14336, [32, 8, 128]),
    };
    let layers = layers.unwrap_or(own_layers);
    let (config, shapes) = llama(TOKENS, layers, hidden, inner, heads);
    fs::write(folder.join("config.json"), config.to_string())?;
    tokenizer(folder)?;

    let mut rng = StdRng::seed_from_u64(1);
    let bf16 = |number: f32| ((number.to_bits() >> 16) as u16).to_le_bytes();
    let period = Vec::from_iter((0..PERIOD).flat_map(|_| bf16(rng.random_range(-0.035..0.035))));
    let (random, ones) = (period.repeat(TOKENS * hidden / PERIOD + 2), bf16(1.0).repeat(hidden));

    // Each layer is a shard, and the rest is one more.
    let (mut shards, mut index, mut bytes) = (vec![Vec::new(); layers + 1], Map::new(), 0);
    for (pattern, shape) in shapes.as_object().context("there are no shapes")? {
        let shape: Vec<usize> = serde_json::from_value(shape.clone())?;
        for shard in if pattern.contains("{}") { 0..layers } else { layers..layers + 1 } {
            let data = if shape.len() == 1 { &ones } else { &random[2 * rng.random_range(0..PERIOD)..] };
            let (name, data) =
                (pattern.replace("{}", &shard.to_string()), &data[..2 * shape.iter().product::<usize>()]);
            index.insert(name.clone(), json!(format!("{shard}.safetensors")));
            shards[shard].push((name, TensorView::new(Dtype::BF16, shape.clone(), data)?));
            bytes += data.len();
        }
    }
    fs::write(folder.join("model.safetensors.index.json"), json!({"weight_map": Value::Object(index)}).to_string())?;
    thread::scope(|scope| {
        let write = |(number, tensors)| {
            scope.spawn(move || {
                safetensors::serialize_to_file(tensors, None, &folder.join(format!("{number}.safetensors")))
            })
        };
        let threads = Vec::from_iter(shards.into_iter().enumerate().map(write));
        threads.into_iter().try_for_each(|thread| anyhow::Ok(thread.join().map_err(|_| anyhow!("writing panicked"))??))
    })?;
    Ok(bytes - 2 * TOKENS * hidden)
}

/// The first tokens of o200k. Any two tokens that make a third can merge, in the order of the third.
fn tokenizer(folder: &Path) -> Result<()> {
    // A byte-level tokenizer writes each byte as a visible character.
    let is_visible = |byte: u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
    let mut stand_ins = '\u{100}'..;
    let characters = Vec::from_iter(
        (0..=255).filter_map(|byte| if is_visible(byte) { Some(byte.into()) } else { stand_ins.next() }),
    );
    let spell = |bytes: &Vec<u8>| String::from_iter(bytes.iter().map(|&byte| characters[usize::from(byte)]));
    let tokens = Vec::from_iter(O200k::load()?.tokens[..TOKENS - 4].iter().map(spell));

    let known = HashSet::<&str>::from_iter(tokens.iter().map(String::as_str));
    let halves = tokens.iter().flat_map(|token| token.char_indices().map(|(at, _)| [&token[..at], &token[at..]]));
    let merges = Vec::from_iter(halves.filter(|halves| halves.iter().all(|half| known.contains(half))));
    write_tokenizer(folder, tokens.clone(), &merges)
}
