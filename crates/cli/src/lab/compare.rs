//! `turnstile compare`.

use std::fs;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, anyhow, ensure};
use turnstile::Request;
use turnstile_lab::{Comparison, Settings, report, summarise};

use super::{folder, tables};
use crate::args::CompareArgs;
use crate::journal::Journal;
use crate::output::{Output, note};
use crate::{Exit, progress};

const RUNS: &str = "runs.jsonl";
const SUMMARY: &str = "summary.json";
const REPORT: &str = "report.html";

pub fn run(args: &CompareArgs) -> Result<Exit> {
    let (task, task_name, out) = (folder::read(&args.task)?, args.task.display().to_string(), args.out.display());
    let settings = Settings {
        temperature: args.temperature,
        seed: args.seed,
        max_tokens: args.max_tokens.or(task.max_tokens()).unwrap_or(Request::DEFAULT_MAX_TOKENS),
        max_thinking_tokens: args.max_thinking_tokens,
        repairs: args.repairs,
        trace: !args.no_trace,
        skip_forced: args.skip_forced,
    };
    let limit = args.limit.map_or(usize::MAX, NonZeroUsize::get);
    let arms = if args.arms.is_empty() { task.default_arms() } else { args.arms.clone() };
    let mut comparison = Comparison::new(&task, arms, limit, settings).context(task_name)?;
    let foreign =
        [SUMMARY, REPORT].into_iter().find(|file| args.out.join(file).exists() && !args.out.join(RUNS).exists());
    ensure!(
        foreign.is_none(),
        "{out} holds a {} but no {RUNS}; move it, or give another --out",
        foreign.unwrap_or_default()
    );
    if args.seed != 0 && args.temperature == 0.0 {
        note("warning: the seed has no effect at temperature 0");
    }

    let engine = args.model.load()?;
    let mut provenance = comparison.provenance(args.model.name(), &engine)?;
    fs::create_dir_all(&args.out).with_context(|| out.to_string())?;
    let mut journal = Journal::open(&args.out.join(RUNS), "compare", "case", |record, _| {
        comparison
            .resume(record, &mut provenance)
            .map_err(|reason| anyhow!("{reason}, so it cannot be resumed; give another --out"))
    })?;
    if comparison.skips_forced() && !args.skip_forced {
        note(format_args!("the runs in {out} skipped forced text, so the rest will too"));
    }
    let (done, total) = comparison.progress();
    if done > 0 {
        note(format_args!("{out} holds {done} of the {total} runs already"));
    }

    let mut progress = progress::Work::new("runs", done, total);
    progress.show();
    comparison.run(&engine, &provenance, args.batch_size.into(), |run| -> Result<()> {
        journal.add(run)?;
        if let Some(error) = &run.error {
            progress.note(format_args!("error: case {:?}, arm {}: {error}", run.case, run.arm));
        }
        for warning in &run.warnings {
            progress.warn(warning);
        }
        progress.advance();
        Ok(())
    })?;
    drop(progress);

    let summary = summarise(&comparison, &provenance);
    for (file, text) in
        [(SUMMARY, serde_json::to_string_pretty(&summary)? + "\n"), (REPORT, report(&comparison, &summary)?)]
    {
        fs::write(args.out.join(file), text).with_context(|| args.out.join(file).display().to_string())?;
    }
    Output::default().text(&tables::of_arms(&summary))?;
    note(format_args!("the report is {}", args.out.join(REPORT).display()));
    Ok(if summary.iter().any(|arm| arm.failed_to_run > 0) { Exit::Invalid } else { Exit::Success })
}
