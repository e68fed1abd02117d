//! What a free answer says, for a text under a regular expression, a choice or a grammar.

use std::ops::Range;

use turnstile_mask::Matcher;

/// An answer that has no more than these after a text has nothing to add to it.
const CLOSING_MARKS: &str = ".;!\"'`*";
/// Other marks are part of the word that they touch, as in `C++`.
const BEFORE_A_WORD: &str = "\"'`*([“‘#$€£¥";
const AFTER_A_WORD: &str = "\"'`*)]”’.,;:!?%";
/// The `t` is that of "isn't".
const NEGATIONS: [&str; 10] = ["not", "no", "t", "cannot", "never", "neither", "nor", "nobody", "none", "nothing"];

/// A free answer, cut into words, numbers and marks. `-1,250.5` is one number.
pub(crate) struct FreeAnswer<'a> {
    text: &'a str,
    words: Vec<Range<usize>>,
}

impl<'a> FreeAnswer<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let characters = Vec::from_iter(text.char_indices());
        let is = |at: usize, test: fn(char) -> bool| characters.get(at).is_some_and(|&(_, character)| test(character));
        let is_digit = |at| is(at, |c| c.is_ascii_digit());
        let is_letter = |at| is(at, |c| c.is_alphanumeric() || c == '_');
        let is_in_word = |at: usize| match characters[at].1 {
            '.' | ',' => is_digit(at.wrapping_sub(1)) && is_digit(at + 1),
            '-' => !is_letter(at.wrapping_sub(1)) && is_digit(at + 1),
            _ => is_letter(at),
        };
        let (places, offset) =
            (Vec::from_iter(0..characters.len()), |at: usize| characters.get(at).map_or(text.len(), |c| c.0));
        let words = places.chunk_by(|&a, &b| is_in_word(a) && is_in_word(b));
        let words = words.map(|word| offset(word[0])..offset(word[0] + word.len()));
        Self { text, words: words.filter(|word| !text[word.clone()].trim().is_empty()).collect() }
    }

    /// Whether it gives `written` as its answer, whatever the case and the white space.
    pub(crate) fn says(&self, written: &str) -> bool {
        let (own, theirs) = (self.lowercase(), FreeAnswer::new(written).lowercase());
        if theirs.is_empty() {
            return own.is_empty();
        }
        own.windows(theirs.len()).enumerate().any(|(at, run)| run == theirs && self.stands_alone(at..at + theirs.len()))
    }

    /// The one passage that fits, if it is a code, a number or a label. A plain word under `[a-z]+` is none of those.
    /// `matcher` is at the start.
    pub(crate) fn only_fit(&self, matcher: &mut Matcher) -> Option<String> {
        let (mut found, mut start) = (None, 0);
        while start < self.words.len() {
            let longest =
                (start + 1..=self.words.len()).rev().find_map(|end| Some((end, self.fit(start..end, matcher)?)));
            let Some((end, (text, is_closed))) = longest else {
                start += 1;
                continue;
            };
            let is_code = text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_whitespace);
            if !(is_code || is_closed) || !self.stands_alone(start..end) || *found.get_or_insert(text.clone()) != text {
                return None;
            }
            start = end;
        }
        found
    }

    /// Some words as the grammar spells them, and whether it then has to end.
    fn fit(&self, words: Range<usize>, matcher: &mut Matcher) -> Option<(String, bool)> {
        let passage = &self.text[self.words[words.start].start..self.words[words.end - 1].end];
        [passage.to_owned(), passage.to_lowercase()].into_iter().find_map(|text| {
            matcher.advance_bytes(text.as_bytes()).then_some(())?;
            let is_whole = matcher.is_complete();
            let is_closed =
                is_whole && (0..=u8::MAX).all(|byte| !(matcher.advance_bytes(&[byte]) && matcher.rollback(1).is_ok()));
            matcher.rollback(1).ok().filter(|()| is_whole).map(|()| (text, is_closed))
        })
    }

    /// A label or a code may stand anywhere in a sentence that does not deny it. A longer text has to end where the answer or
    /// its paragraph does, since `DELETE FROM t` is not what `DELETE FROM t, u` says.
    fn stands_alone(&self, words: Range<usize>) -> bool {
        let (start, end) = (self.words[words.start].start, self.words[words.end - 1].end);
        let (before, after) = (&self.text[..start], &self.text[end..]);
        let is_apart =
            |touching: Option<&str>, marks: &str| touching.unwrap_or_default().chars().all(|c| marks.contains(c));
        if !is_apart(
            before.rsplit(char::is_whitespace).next().map(|word| word.rsplit([':', '=']).next().unwrap_or(word)),
            BEFORE_A_WORD,
        ) || !is_apart(after.split(char::is_whitespace).next(), AFTER_A_WORD)
        {
            return false;
        }
        let clause = before.rsplit(['.', ',', ';', ':', '!', '?', '\n']).next().unwrap_or_default().to_lowercase();
        let is_denied = clause.split(|c: char| !c.is_alphanumeric()).any(|word| NEGATIONS.contains(&word));
        let paragraph = after.split("\n\n").next().unwrap_or_default();
        let goes_on = paragraph.contains(|c: char| !c.is_whitespace() && !CLOSING_MARKS.contains(c));
        !(is_denied || (goes_on && self.text[start..end].contains(char::is_whitespace)))
    }

    fn lowercase(&self) -> Vec<String> {
        self.words.iter().map(|word| self.text[word.clone()].to_lowercase()).collect()
    }
}
