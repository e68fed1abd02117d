//! Races Turnstile's engine against llama.cpp, on one GGUF file. `scripts/race-engine` builds both and runs this.

mod ours;
mod peer;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use turnstile_model::{ChatTemplate, Source, message};
use turnstile_testkit::{GgmlDType, cached_folder, write_gguf};

use ours::Ours;
use peer::Peer;

const SCHEMA: &str = include_str!("../../examples/schemas/invoice.json");
const PROMPT_TOKENS: usize = 128;
const DECODE_STEPS: usize = 64;
const MAX_DOCUMENT_TOKENS: usize = 256;
const BATCH: usize = 8;
const MEASURES: [&str; 4] = ["prefill", "decode", "constrained", "batch8"];

/// Races Turnstile against a native build of llama.cpp, in tokens a second. RAYON_NUM_THREADS sets the threads of both
#[derive(Parser)]
#[command(name = "race-engine")]
struct Args {
    /// A GGUF file, or a SmolLM2 model, which is then written to one in Q8_0
    #[arg(long, default_value = "smollm2-135m")]
    model: String,
    /// How many times each engine runs each job; the figures are medians
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The program built from peer.cpp
    #[arg(long, hide = true)]
    peer: PathBuf,
}

fn main() -> Result<()> {
    let (args, folder) = (Args::parse(), tempfile::tempdir()?);
    let threads: usize = std::env::var("RAYON_NUM_THREADS").context("run scripts/race-engine")?.parse()?;
    let mut file = PathBuf::from(&args.model);
    if !file.is_file() {
        turnstile::fetch(&args.model, &turnstile::LoadOptions::new())?;
        let entry = turnstile::internal::catalogue().iter().find(|entry| entry.name == args.model);
        file = folder.path().join("model.gguf");
        write_gguf(&cached_folder(entry.map_or(&args.model, |entry| &entry.hub_id))?, &file, |_| GgmlDType::Q8_0, &[])?;
    }
    let name = file.to_str().context("the model's path is not text")?;
    let source = Source::locate(name, None)?;
    let (tokenizer, template) = (source.tokenizer()?, ChatTemplate::load(&source)?);
    let (ours, mut peer) = (Ours::load(name)?, Peer::start(&args.peer, &file, threads, SCHEMA)?);

    let (mut our_runs, mut peer_runs, mut tokens, mut passes) = (Vec::new(), Vec::new(), 0, 0);
    // The first round warms both up, and is not counted.
    for round in 0..=args.runs as usize {
        let mut plain =
            (0..BATCH).map(|index| tokenizer.encode(&prompt(round * BATCH + index))).collect::<Result<Vec<_>, _>>()?;
        ensure!(plain.iter().all(|tokens| tokens.len() >= PROMPT_TOKENS), "a prompt is too short");
        plain.iter_mut().for_each(|tokens| tokens.truncate(PROMPT_TOKENS));
        let chat = template.encode(&tokenizer, &[message("user", &prompt(round))], &[], false)?;

        let (free, peer_free) = (ours.free(&plain[..1], DECODE_STEPS)?, peer.free(&plain[0], DECODE_STEPS)?);
        let (constrained, usage) = ours.constrained(SCHEMA, &prompt(round), MAX_DOCUMENT_TOKENS)?;
        let peer_constrained = peer.constrained(&chat, MAX_DOCUMENT_TOKENS)?;
        let (_, batched) = ours.free(&plain, DECODE_STEPS)?;
        if round > 0 {
            our_runs.push(vec![free.0, free.1, constrained, batched]);
            peer_runs.push(vec![peer_free.0, peer_free.1, peer_constrained]);
            (tokens, passes) = (tokens + usage.completion_tokens, passes + usage.forward_passes);
        }
    }

    println!("{}: {}, {threads} threads, medians of {} runs", args.model, ours.decoder, args.runs);
    report(&medians(&our_runs), &medians(&peer_runs), tokens as f64 / passes as f64);
    Ok(())
}

/// An invoice that no other index gives, and the request to extract it.
fn prompt(index: usize) -> String {
    let vendor = ["Harbour Paper Ltd", "Northern Tools", "Blue River Catering", "Atlas Freight"][index % 4];
    let customer = ["Elm Street Bakery", "City Library", "Orchard School"][index % 3];
    let (currency, subtotal, day) = (["USD", "EUR", "GBP"][index % 3], 120 + index * 355 % 900, 1 + index * 5 % 28);
    let schema = serde_json::from_str::<Value>(SCHEMA).unwrap_or_default();
    format!(
        "Invoice INV-{} from {vendor} to {customer}, issued on 2025-03-{day:02} and due on 2025-04-{day:02}. Subtotal \
         {subtotal} {currency}, tax {}, total {}. It has not been paid.\n\nExtract the invoice's header as one JSON \
         document that fits this JSON Schema:\n{schema}",
        1041 + index,
        subtotal / 5,
        subtotal + subtotal / 5,
    )
}

fn medians(runs: &[Vec<f64>]) -> Vec<f64> {
    let median = |measure: usize| {
        let mut values = Vec::from_iter(runs.iter().map(|run| run[measure]));
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    };
    (0..runs[0].len()).map(median).collect()
}

fn report(ours: &[f64], peer: &[f64], tokens_per_pass: f64) {
    println!("{:<12}{:>10}{:>11}{:>8}", "tokens/s", "turnstile", "llama.cpp", "ratio");
    for (index, (measure, rate)) in MEASURES.iter().zip(ours).enumerate() {
        let theirs = peer.get(index).map_or(String::new(), |theirs| format!("{theirs:>11.1}{:>8.2}", rate / theirs));
        println!("{measure:<12}{rate:>10.1}{theirs}");
    }
    println!(
        "the schema gives {:.2} times our free decoding, at {tokens_per_pass:.2} tokens a pass",
        ours[2] / ours[1]
    );
    println!("a batch of {BATCH} gives {:.2} times one sequence", ours[3] / ours[1]);
    let named = |rates: &[f64]| {
        Value::from_iter(MEASURES.into_iter().zip(rates.iter().map(|rate| (rate * 10.0).round() / 10.0)))
    };
    println!("{}", json!({"turnstile": named(ours), "llama.cpp": named(peer)}));
}
