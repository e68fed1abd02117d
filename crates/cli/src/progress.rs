//! Shows progress on standard error: a bar on a terminal, and otherwise a line now and then.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use turnstile::{Download, LoadOptions};

use crate::output::note;

const WORK_TEMPLATE: &str = "{wide_bar} {pos}/{len} {msg} ({per_sec}, {eta} left)";
const LINE_EVERY: Duration = Duration::from_secs(30);
const TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes} ({bytes_per_sec}, {eta})";
/// A smaller file arrives too soon for anyone to wonder.
const LARGE_FILE_BYTES: u64 = 16 << 20;

/// Options that report each download.
pub fn load_options() -> LoadOptions {
    let current = Mutex::new(None::<ProgressBar>);
    LoadOptions::new().on_download(move |download| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(warning) = download.warning {
            note(format_args!("warning: {warning}"));
        }
        if !download.finished {
            current.get_or_insert_with(|| start(download)).set_position(download.received);
        } else if let Some(bar) = current.take() {
            bar.finish_and_clear();
        }
    })
}

fn start(download: Download<'_>) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).expect("the template is well-formed");
    let bar = ProgressBar::new(download.total).with_style(style).with_message(download.file.to_owned());
    if bar.is_hidden() && download.total >= LARGE_FILE_BYTES {
        note(format_args!("downloading {} ({})", download.file, HumanBytes(download.total)));
    }
    bar
}

/// The progress of a batch or a comparison.
pub struct Work {
    bar: ProgressBar,
    next_line: Duration,
    warned: HashSet<String>,
}

impl Work {
    pub fn new(unit: &'static str, done: usize, total: usize) -> Self {
        let style = ProgressStyle::with_template(WORK_TEMPLATE).expect("the template is well-formed");
        let bar = ProgressBar::new(total as u64).with_style(style).with_position(done as u64).with_message(unit);
        bar.reset_eta();
        Self { bar, next_line: LINE_EVERY, warned: HashSet::new() }
    }

    pub fn show(&self) {
        self.bar.tick();
    }

    pub fn advance(&mut self) {
        self.bar.inc(1);
        if self.bar.is_hidden() && self.bar.elapsed() >= self.next_line {
            self.next_line = self.bar.elapsed() + LINE_EVERY;
            note(format_args!(
                "{} of {} {}",
                self.bar.position(),
                self.bar.length().unwrap_or_default(),
                self.bar.message()
            ));
        }
    }

    pub fn note(&self, line: impl Display) {
        self.bar.suspend(|| note(line));
    }

    /// Each warning is given once.
    pub fn warn(&mut self, warning: &str) {
        if self.warned.insert(warning.to_owned()) {
            self.note(format_args!("warning: {warning}"));
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
