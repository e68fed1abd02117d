//! Shows downloads on standard error: a bar on a terminal, and otherwise a line for each large file.

use std::sync::{Mutex, PoisonError};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use turnstile::{Download, LoadOptions};

use crate::output::note;

const TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes} ({bytes_per_sec}, {eta})";
/// A smaller file arrives too soon for anyone to wonder.
const LARGE_FILE_BYTES: u64 = 16 << 20;

/// Options that report each download.
pub fn load_options() -> LoadOptions {
    let current = Mutex::new(None::<ProgressBar>);
    LoadOptions::new().on_download(move |download| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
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
