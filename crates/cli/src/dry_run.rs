//! `--dry-run`: the first prompt, and how much work the rows are.

use anyhow::Result;

use crate::Exit;
use crate::output::{Output, note};
use crate::rows::Row;

/// Of more rows, an even sample is counted.
const MOST_COUNTED: usize = 1000;

/// `prompts` gives each that a row needs, with its tokens. There are `count` of the `rows`.
pub fn run<'a>(
    rows: impl Iterator<Item = Row<'a>>,
    count: usize,
    prompts: impl Fn(&Row<'_>) -> Result<Vec<(String, usize)>>,
) -> Result<Exit> {
    let (mut output, mut has_shown) = (Output::default(), false);
    let (mut counted, mut failed, mut split, mut requests, mut tokens, mut longest) = (0, 0, 0, 0, 0, 0);
    for row in rows.step_by(count.div_ceil(MOST_COUNTED).max(1)) {
        counted += 1;
        let prompts = prompts(&row).unwrap_or_else(|error| {
            note(format_args!("error: {}: {error:#}", row.place()));
            failed += 1;
            Vec::new()
        });
        split += usize::from(prompts.len() > 1);
        for (text, length) in prompts {
            if !std::mem::replace(&mut has_shown, true) {
                output.line(format_args!("The first prompt, of {length} tokens, for {}:\n\n{text}\n", row.place()))?;
            }
            (requests, tokens, longest) = (requests + 1, tokens + length, longest.max(length));
        }
    }
    let all = |number: usize| (number as f64 * count as f64 / counted.max(1) as f64).round();
    let about = if counted < count { format!(", estimated from {counted} of them") } else { String::new() };
    output.line(format_args!(
        "{count} rows{about}: {} prompts, with {} tokens in all and {longest} in the longest. {} rows are split, and {} would fail",
        all(requests),
        all(tokens),
        all(split),
        all(failed)
    ))?;
    Ok(if failed > 0 { Exit::Invalid } else { Exit::Success })
}
