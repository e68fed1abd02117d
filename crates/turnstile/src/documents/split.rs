//! Cuts a long text into chunks that overlap, at the most natural breaks.
//!
//! A chunk ends at the best break in its last half. The next starts at the best break between a quarter and a sixteenth of that
//! chunk before its end. So a line or a sentence is cut only if it is very long, and anything within that sixteenth is whole in one.

use std::ops::Range;

use crate::Error;

/// What a break comes after, the best first: a paragraph, a line, a sentence, a clause and a word.
const BREAKS: [&[&str]; 5] = [
    &["\n\n", "\n\r\n", "\u{C}"],
    &["\n"],
    &[". ", "! ", "? ", "。", "！", "？", "। ", "؟ "],
    &["; ", ", ", "，", "、", "；"],
    &[" ", "\t"],
];

/// The bytes of each chunk. None has more than `most` tokens, by `count`.
pub(super) fn chunks(
    text: &str,
    most: usize,
    count: impl Fn(&str) -> Result<usize, Error>,
) -> Result<Vec<Range<usize>>, Error> {
    let (mut chunks, mut start) = (Vec::new(), 0);
    loop {
        let mut end = text.floor_char_boundary(start + 8 * most);
        while let tokens = count(&text[start..end])?
            && tokens > most
        {
            end = text.floor_char_boundary(start + (end - start) * most / (tokens + tokens / 32));
        }
        if end < text.len() {
            end = best_break(text, start + (end - start) / 2..end).unwrap_or(end);
        }
        if !text[start..end].trim().is_empty() {
            chunks.push(start..end);
        }
        if end == text.len() {
            return Ok(chunks);
        }
        let length = end - start;
        let overlap = best_break(text, end - length / 4..end - length / 16);
        start = overlap.unwrap_or_else(|| text.ceil_char_boundary(end - length / 8));
    }
}

/// The last of the best kind.
fn best_break(text: &str, bytes: Range<usize>) -> Option<usize> {
    let start = text.ceil_char_boundary(bytes.start);
    let within = text.get(start..text.floor_char_boundary(bytes.end))?;
    BREAKS.iter().find_map(|marks| marks.iter().filter_map(|mark| Some(start + within.rfind(mark)? + mark.len())).max())
}
