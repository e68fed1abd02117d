//! Races Turnstile's engine against llama.cpp, on one GGUF file. `scripts/race-engine` builds both and runs this.

mod bandwidth;
mod ours;
mod peer;
mod report;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use turnstile_model::{ChatTemplate, Source, message};

use bandwidth::Memory;
use ours::Ours;
use peer::{Peer, Settings};
use report::Report;

const PROMPT_TOKENS: usize = 128;
const DECODE_STEPS: usize = 64;
const LONG_DECODE_STEPS: usize = 32;
const MAX_DOCUMENT_TOKENS: usize = 400;
const PROSE_TOKENS: usize = 128;
const BATCH: usize = 8;
const PERPLEXITY_WINDOW: usize = 1024;
const PERPLEXITY_WINDOWS: usize = 6;

/// Races Turnstile against a native build of llama.cpp, in tokens a second. RAYON_NUM_THREADS sets the threads of both
#[derive(Parser)]
#[command(name = "race-engine")]
struct Args {
    /// A GGUF file; or a model's name, hub id or folder, of which llama.cpp's converter and quantiser then make one
    #[arg(long, default_value = "smollm2-135m")]
    model: String,
    /// The format of the file that is made
    #[arg(long, default_value = "Q4_K_M")]
    quantisation: String,
    /// How many times each engine runs each job; the figures are medians
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The jobs to run beside prefill and free decoding
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "constrained,extraction,long,batch,prose")]
    jobs: Vec<Job>,
    /// The tokens of the long prompt
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    long_prompt: u32,
    /// Also compare the perplexity of the first 6,144 tokens of this text
    #[arg(long, value_name = "FILE")]
    perplexity: Option<PathBuf>,
    /// The program built from peer.cpp
    #[arg(long, hide = true)]
    peer: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Job {
    /// The header of an invoice, under a schema
    Constrained,
    /// An invoice with its line items from an e-mail, for which llama.cpp has drafts too
    Extraction,
    /// Prefill of a long prompt, and decoding after it
    Long,
    /// Decoding 8 sequences at once
    Batch,
    /// Free text, with drafts and without
    Prose,
}

struct Race {
    ours: Ours,
    peer: Peer,
    source: Source,
    report: Report,
    /// What serves llama.cpp best, by measure.
    settings: Vec<(&'static str, Settings)>,
    /// The first round warms both engines up and finds those settings. It is not counted.
    round: usize,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let threads: usize = std::env::var("RAYON_NUM_THREADS").context("run scripts/race-engine")?.parse()?;
    let file = gguf_file(&args)?;
    let (ours, peer) = (Ours::load(&file)?, Peer::start(&args.peer, Path::new(&file), threads)?);
    let source = Source::locate(&file, None)?;
    let mut race = Race { ours, peer, source, report: Report::default(), settings: Vec::new(), round: 0 };
    let (tokenizer, memory) = (race.source.tokenizer()?, Memory::new()?);
    let prompt = |first: usize, length: usize| {
        let mut tokens = tokenizer.encode(&String::from_iter((first..first + length / 50 + 1).map(tasks::header)))?;
        ensure!(tokens.len() >= length, "a prompt is too short");
        tokens.truncate(length);
        Ok(tokens)
    };

    let (has, long_prompt) = (|job| args.jobs.contains(&job), prompt(0, args.long_prompt as usize)?);
    let fits = long_prompt.len() + LONG_DECODE_STEPS < race.ours.context;
    if has(Job::Long) && !fits {
        eprintln!("warning: the long prompt is left out, since the model's context is {} tokens", race.ours.context);
    }
    let long = (has(Job::Long) && fits).then(|| race.read_long(&long_prompt)).transpose()?;
    for round in 0..=args.runs as usize {
        race.round = round;
        eprintln!(
            "{}",
            if round == 0 { "finding llama.cpp's best settings".to_owned() } else { format!("run {round}") }
        );
        let short = prompt(round * BATCH, PROMPT_TOKENS)?;
        let (rate, read) = race.ours.prefill(&short)?;
        race.record("prefill", rate, |peer, settings| peer.prefill(settings, &short))?;
        let rate = race.ours.decode(&[read], DECODE_STEPS)?;
        race.report.others.add("bandwidth_gb_s", memory.bandwidth(threads));
        race.record("decode", rate, |peer, settings| peer.decode(settings, &short, DECODE_STEPS))?;
        if let Some(read) = &long {
            let rate = race.ours.decode(std::slice::from_ref(read), LONG_DECODE_STEPS)?;
            race.record("decode_long", rate, |peer, settings| peer.decode(settings, &long_prompt, LONG_DECODE_STEPS))?;
        }
        if has(Job::Constrained) {
            race.under_a_schema(
                ["constrained", "constrained_tokens_per_pass"],
                tasks::HEADER_SCHEMA,
                &tasks::header(round),
            )?;
        }
        if has(Job::Extraction) {
            race.under_a_schema(
                ["extraction", "extraction_tokens_per_pass"],
                tasks::INVOICE_SCHEMA,
                &tasks::extraction(round),
            )?;
        }
        if has(Job::Batch) && round > 0 {
            let read = |index| Ok(race.ours.prefill(&prompt(round * BATCH + index, PROMPT_TOKENS)?)?.1);
            let rate = race.ours.decode(&(0..BATCH).map(read).collect::<Result<Vec<_>>>()?, DECODE_STEPS)?;
            race.report.ours.add("batch8", rate);
        }
        if has(Job::Prose) && round > 0 {
            race.prose()?;
        }
    }
    if let Some(text) = &args.perplexity {
        race.perplexity(
            &tokenizer.encode(&std::fs::read_to_string(text).with_context(|| text.display().to_string())?)?,
        )?;
    }

    println!("{}: {}, {threads} threads, medians of {} runs", args.model, race.ours.decoder, args.runs);
    race.report.settings.extend(race.settings.iter().map(|&(measure, best)| (measure, best.to_string())));
    race.report.print(race.ours.decoder.inventory().bytes);
    Ok(())
}

fn gguf_file(Args { model, quantisation, .. }: &Args) -> Result<String> {
    if Path::new(model).is_file() {
        return Ok(model.clone());
    }
    let entry = turnstile::internal::catalogue().iter().find(|entry| entry.name == *model);
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/make-gguf"));
    let made =
        script.args([entry.map_or(model, |entry| &entry.hub_id), quantisation]).stderr(Stdio::inherit()).output()?;
    ensure!(made.status.success(), "no GGUF file could be made of {model}");
    Ok(String::from_utf8(made.stdout)?.trim_end().to_owned())
}

impl Race {
    /// Takes our `rate`, and runs the same `job` on llama.cpp.
    fn record(
        &mut self,
        measure: &'static str,
        rate: f64,
        mut job: impl FnMut(&mut Peer, Settings) -> Result<f64>,
    ) -> Result<()> {
        if let Some(&(_, best)) = self.settings.iter().find(|(known, _)| *known == measure) {
            self.report.ours.add(measure, rate);
            self.report.peer.add(measure, job(&mut self.peer, best)?);
            return Ok(());
        }
        let mut best = Settings::best(&Settings::PLAIN, |settings| job(&mut self.peer, settings))?;
        if measure == "extraction" {
            best = Settings::best(&best.with_drafts(), |settings| job(&mut self.peer, settings))?;
        }
        self.settings.push((measure, best));
        Ok(())
    }

    /// A long prompt is read only once with each of the settings.
    fn read_long(&mut self, prompt: &[u32]) -> Result<ours::Read> {
        self.ours.prefill(&prompt[..prompt.len().min(PROMPT_TOKENS)])?;
        let ((rate, read), mut theirs) = (self.ours.prefill(prompt)?, 0.0);
        let best = Settings::best(&Settings::PLAIN, |settings| {
            self.peer.prefill(settings, prompt).inspect(|rate| theirs = rate.max(theirs))
        })?;
        self.settings.push(("prefill_long", best));
        self.report.ours.add("prefill_long", rate);
        self.report.peer.add("prefill_long", theirs);
        Ok(read)
    }

    fn under_a_schema(&mut self, [measure, passes]: [&'static str; 2], schema: &str, prompt: &str) -> Result<()> {
        let chat = ChatTemplate::load(&self.source)?.encode(
            &self.source.tokenizer()?,
            &[message("user", prompt)],
            &[],
            false,
        )?;
        let (rate, generation) = self.ours.generate(Some(schema), prompt, MAX_DOCUMENT_TOKENS, true)?;
        if self.round > 0 {
            self.report
                .others
                .add(passes, generation.usage.completion_tokens as f64 / generation.usage.forward_passes as f64);
        }
        self.record(measure, rate, |peer, settings| peer.constrained(settings, schema, &chat, MAX_DOCUMENT_TOKENS))
    }

    /// With drafts, without, without and with, so that a drift in the machine's speed cancels.
    fn prose(&mut self) -> Result<()> {
        let run = |drafts| self.ours.generate(None, &tasks::prose(self.round), PROSE_TOKENS, drafts);
        let runs = [run(true)?, run(false)?, run(false)?, run(true)?];
        ensure!(runs.iter().all(|(_, generation)| generation.text == runs[0].1.text), "drafts changed a text");
        self.report.others.add("prose_gain_from_drafts", (runs[0].0 + runs[3].0) / (runs[1].0 + runs[2].0));
        Ok(())
    }

    fn perplexity(&mut self, text: &[u32]) -> Result<()> {
        ensure!(text.len() >= PERPLEXITY_WINDOWS * PERPLEXITY_WINDOW, "the text has only {} tokens", text.len());
        let (mut ours, mut theirs) = (0.0, 0.0);
        for window in text.chunks(PERPLEXITY_WINDOW).take(PERPLEXITY_WINDOWS) {
            (ours, theirs) = (ours + self.ours.surprise(window)?, theirs + self.peer.surprise(window)?);
        }
        let scored = (PERPLEXITY_WINDOWS * (PERPLEXITY_WINDOW - 1)) as f64;
        self.report.others.add("perplexity", (ours / scored).exp());
        self.report.others.add("peer_perplexity", (theirs / scored).exp());
        Ok(())
    }
}
