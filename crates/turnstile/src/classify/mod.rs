//! Sorts a text into labels, by scoring each whole label.
//!
//! Asked for one entry of a list, a small model gives the first. So a label's score is the mean of three log-probabilities,
//! whose faults differ:
//!
//! | View | The model reads | And is scored on |
//! |---|---|---|
//! | Listed | All the labels, forwards and then backwards, and the text | The label |
//! | Open | The text alone | The label |
//! | Reversed | The label alone | The start of the text |
//!
//! The first two favour labels that are short or common words. What they give for texts that say nothing is subtracted.

mod balance;
mod labels;
mod scoring;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::documents::Document;
use crate::error::catch_bugs;
use crate::{Engine, Error};
pub use balance::Balance;
pub use labels::Labels;
use scoring::Question;

const BLANK_TEXTS: [&str; 3] = ["N/A", "", "..."];
/// The reversed view reads the text once for each label, and only this many characters of it.
const REVERSED_CHARACTERS: usize = 300;
const MAX_PRIORS: usize = 16;

/// What the model gives blank texts, for the labels that an engine was last asked about.
#[derive(Default)]
pub(crate) struct Priors(Mutex<VecDeque<(Labels, Vec<f64>)>>);

/// The label of a text.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Classification {
    /// The likeliest one.
    pub label: String,
    /// By label. They add up to 1, and say how sure the model was, not how often it is right.
    pub probabilities: BTreeMap<String, f64>,
}

impl Classification {
    /// `scores` are the labels' log-probabilities, up to a constant.
    fn of<'a>(labels: impl IntoIterator<Item = &'a str>, scores: &[f64]) -> Self {
        let probabilities = BTreeMap::from_iter(labels.into_iter().map(str::to_owned).zip(softmax(scores)));
        let best = probabilities.iter().min_by(|a, b| b.1.total_cmp(a.1));
        Self { label: best.map(|(label, _)| label.clone()).unwrap_or_default(), probabilities }
    }
}

/// No probability is 0, so that each has a logarithm.
fn softmax(scores: &[f64]) -> Vec<f64> {
    let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weights = Vec::from_iter(scores.iter().map(|score| (score - best).exp()));
    let total = weights.iter().sum::<f64>();
    weights.iter().map(|weight| (weight / total).max(f64::MIN_POSITIVE)).collect()
}

impl Engine {
    /// Gives a text one of the labels, with a probability for each. The result depends on no other text, and not on the
    /// order of the labels. A [`Balance`] can then remove the model's bias over many texts.
    ///
    /// ```
    /// use turnstile::{Engine, Labels};
    ///
    /// let engine = Engine::load("smollm2-135m")?;
    /// let result = engine.classify(&Labels::new(["cooking", "sports"])?, "The striker scored twice.")?;
    /// assert_eq!(result.label, "sports");
    /// # Ok::<(), turnstile::Error>(())
    /// ```
    pub fn classify(&self, labels: &Labels, text: &str) -> Result<Classification, Error> {
        let text = text.trim();
        Error::require(!text.is_empty(), "a text to classify", "more than white space", "blank")?;
        catch_bugs(|| {
            let (prior, direct) = (self.prior(labels)?, direct_views(self, labels, text)?);
            let reversed = scoring::score(self, &reversed_view(labels, text))?;
            let mean = |label: usize| (direct[label] - prior[label] + reversed[label]) / 3.0;
            Ok(Classification::of(labels.names(), &Vec::from_iter((0..prior.len()).map(mean))))
        })
    }

    /// The first prompt that a text would get, and its tokens. It is not part of the stable interface.
    #[doc(hidden)]
    pub fn prompt_to_classify(&self, labels: &Labels, text: &str) -> Result<(String, usize), Error> {
        let [first, ..] = direct_questions(labels, text.trim());
        Document::from(first.request()).prompt(self, 0)
    }

    fn prior(&self, labels: &Labels) -> Result<Vec<f64>, Error> {
        let known = || self.0.priors.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, prior)) = known().iter().find(|(own, _)| own == labels) {
            return Ok(prior.clone());
        }
        let mut prior = vec![0.0; labels.names().count()];
        for text in BLANK_TEXTS {
            for (mean, score) in prior.iter_mut().zip(direct_views(self, labels, text)?) {
                *mean += score / BLANK_TEXTS.len() as f64;
            }
        }
        let mut known = known();
        known.truncate(MAX_PRIORS - 1);
        known.push_front((labels.clone(), prior.clone()));
        Ok(prior)
    }
}

/// For each label, the sum of the listed view and the open one.
fn direct_views(engine: &Engine, labels: &Labels, text: &str) -> Result<Vec<f64>, Error> {
    let (scores, count) = (scoring::score(engine, &direct_questions(labels, text))?, labels.names().count());
    Ok((0..count).map(|label| (scores[label] + scores[count + label]) / 2.0 + scores[2 * count + label]).collect())
}

/// The listed view forwards and backwards, and the open one.
fn direct_questions(labels: &Labels, text: &str) -> [Question; 3] {
    let (names, described): (Vec<String>, Vec<String>) = labels.in_words().into_iter().unzip();
    let question = labels.question.as_deref();
    let opening = if question.is_some() { "Answer: \"" } else { "Label: \"" };
    let ask = |list: &str, own_question: &str, replies: &[String]| Question {
        prompt: format!("{list}Text: {text}\n{}", question.unwrap_or(own_question)),
        opening,
        replies: replies.iter().map(|reply| format!("{reply}\"")).collect(),
    };
    let listed = |entries: Vec<&String>| {
        let list = String::from_iter(entries.iter().map(|entry| format!("- {entry}\n")));
        let example = |(text, label): &(String, String)| {
            Some(format!("Text: {text}\n{opening}{}\"\n\n", names[labels.names().position(|name| name == label)?]))
        };
        let examples = String::from_iter(labels.examples.iter().filter_map(example));
        ask(&format!("Labels:\n{list}\n{examples}"), "Which of the labels fits this text best?", &names)
    };
    let (forwards, backwards) = (listed(described.iter().collect()), listed(described.iter().rev().collect()));
    [forwards, backwards, ask("", "Give a short label for this text.", &described)]
}

fn reversed_view(labels: &Labels, text: &str) -> Vec<Question> {
    let start = String::from_iter(text.chars().take(REVERSED_CHARACTERS));
    let ask = |(_, label): (String, String)| Question {
        prompt: match &labels.question {
            Some(question) => format!("Write a text for which the answer to this question is \"{label}\": {question}"),
            None => format!("Write a text with this label: {label}"),
        },
        opening: "\"",
        replies: vec![start.clone()],
    };
    labels.in_words().into_iter().map(ask).collect()
}
