//! An arm's work on a case: the questions that it asks in turn, and the run that it makes of the replies.

use serde_json::Value;
use turnstile::internal::OptionSpec;
use turnstile::{Mode, Options, Sampling, Schema, SchemaOptions};
use turnstile_input::internal::leaves;

use crate::answerer::{Question, Reply};
use crate::arm::{Method, reverse_keys};
use crate::diagnosis::Diagnosis;
use crate::run::Spent;
use crate::task::{Case, Shape};
use crate::{Arm, Error, Marking, Provenance, Run, Score, Settings, Task};

/// Seeds step by 1 from case to case, and by these from sample to sample and from repeat to repeat.
const SAMPLE_STRIDE: u64 = 1_000_003;
const REPEAT_STRIDE: u64 = 1_000_000_007;

/// A case that is about to run.
#[derive(Clone)]
pub(crate) struct Compiled<'t> {
    pub task: &'t Task,
    pub case: &'t Case,
    pub index: usize,
    prompt: String,
    /// As it is, and with its keys reversed if an arm needs that.
    schemas: [Schema; 2],
}

pub(crate) struct Job<'t> {
    pub compiled: Compiled<'t>,
    pub arm: Arm,
    pub repeat: usize,
    pub replies: Vec<Reply>,
}

impl<'t> Compiled<'t> {
    /// Its schema has to be one that can be enforced only if it `needs_masks`.
    pub(crate) fn new(task: &'t Task, index: usize, arms: &[Arm], needs_masks: bool) -> Result<Self, Error> {
        let (case, is_reversed) = (&task.cases[index], arms.iter().any(|arm| arm.is_reversed));
        let compile = || -> Result<[Schema; 2], turnstile::Error> {
            let options = SchemaOptions::new().context(task.context(case)).defer_refusal(!needs_masks);
            let schema = match task.shape(case) {
                Shape::Schema(json) => options.compile(json.clone())?,
                Shape::Text(notation) => options.notation(notation.clone())?,
            };
            if !is_reversed {
                return Ok([schema.clone(), schema]);
            }
            let mut reversed = schema.json().clone();
            reverse_keys(&mut reversed);
            Ok([schema, options.compile(reversed)?])
        };
        let schemas = compile().map_err(|error| Error::at(task.place_of_shape(case), error))?;
        Ok(Self { task, case, index, prompt: task.prompt(case)?, schemas })
    }

    /// Another case, which needs no compiling if neither has a schema or contexts of its own.
    pub(crate) fn next(&self, index: usize, arms: &[Arm], needs_masks: bool) -> Result<Self, Error> {
        match &self.task.cases[index] {
            _ if index == self.index => Ok(self.clone()),
            case if case.is_plain() && self.case.is_plain() => {
                Ok(Self { case, index, prompt: self.task.prompt(case)?, ..self.clone() })
            }
            _ => Self::new(self.task, index, arms, needs_masks),
        }
    }

    /// The record of a reply, or of why there is none.
    pub(crate) fn run(&self, arm: String, repeat: usize, reply: Result<Reply, String>, provenance: &Provenance) -> Run {
        let (reply, error) = reply.map_or_else(|error| (Reply::default(), Some(error)), |reply| (reply, None));
        let (answers, door, Task { marking, .. }) =
            (Vec::from_iter(reply.answers()), self.schemas[0].door_check(), self.task);
        let score = Score::of(&answers, door, &self.case.expected, marking);
        let mut run = Run {
            case: self.case.id.clone(),
            arm,
            repeat,
            prompt: self.prompt.clone(),
            expected: self.case.expected.clone(),
            text: reply.last().text.to_owned(),
            earlier_texts: answers[..answers.len() - 1].iter().map(|answer| answer.text.to_owned()).collect(),
            other_samples: Vec::new(),
            draft_truncated: false,
            steered: reply.steered,
            overruled: reply.overruled,
            restated: reply.restated,
            confidence: reply.confidence,
            unbiased: reply.unbiased,
            error,
            warnings: reply.warnings,
            score,
            diagnosis: None,
            spent: reply.spent,
            trace: reply.trace,
            provenance: provenance.clone(),
        };
        run.diagnosis = Some(Diagnosis::of(&run, door, marking));
        run
    }
}

impl Job<'_> {
    /// There is none once the arm has its answer.
    pub(crate) fn question(
        &self,
        settings: &Settings,
        wants_confidence: bool,
    ) -> Result<Option<Question>, turnstile::Error> {
        let Compiled { task, case, prompt, schemas, .. } = &self.compiled;
        let (schema, mut prompt) = (schemas[usize::from(self.arm.is_reversed)].clone(), prompt.clone());
        let mut options = self.options(settings);
        options.confidence = wants_confidence && self.arm.mode == Mode::Turnstile;
        let mut shows_only_contexts = false;
        match (self.arm.method, &self.replies[..]) {
            (Method::Draft, []) => {
                (options.mode, options.trace, options.confidence, shows_only_contexts) =
                    (Mode::Sign, false, false, true)
            }
            (Method::Draft, [draft]) => {
                let form =
                    if schema.notation().is_some() { "in the form that is asked for" } else { "as the JSON document" };
                prompt = format!("{prompt}\n\nYour draft answer:\n{}\n\nRestate it {form}.", draft.last().text.trim());
            }
            (Method::Rejection(_), [.., last]) if self.valid_value(last).is_some() => return Ok(None),
            (Method::Rejection(samples) | Method::Vote(samples), replies) if replies.len() < samples => {}
            (Method::Once, []) => {}
            _ => return Ok(None),
        }
        if !shows_only_contexts {
            options = self.arm.change(options)?;
        }
        if let Method::Rejection(_) | Method::Vote(_) = self.arm.method {
            let sampling = options.sampling.with_later_seed(SAMPLE_STRIDE * self.replies.len() as u64);
            options.sampling = if sampling.is_greedy() { sampling.temperature(1.0) } else { sampling };
        }
        Ok(Some(Question { schema, prompt, options, shows_only_contexts, context: task.contents(case) }))
    }

    fn options(&self, settings: &Settings) -> Options {
        let seed =
            settings.seed.wrapping_add(self.compiled.index as u64).wrapping_add(REPEAT_STRIDE * self.repeat as u64);
        let mut options = OptionSpec::version_1_options();
        options.sampling = Sampling::new().temperature(settings.temperature).seed(seed);
        options.max_tokens = settings.max_tokens;
        options.max_thinking_tokens = settings.max_thinking_tokens;
        options.trace = settings.trace;
        options.skip_forced = settings.skip_forced;
        options.system = self.compiled.task.manifest.system.clone();
        options.repairs = Some(if self.arm.mode == Mode::Door { settings.repairs } else { 0 });
        options
    }

    /// Only of an answer that the model finished.
    fn valid_value(&self, reply: &Reply) -> Option<Value> {
        let answer = reply.last();
        self.compiled.schemas[0].door_check().check(answer.text).ok().filter(|_| !answer.is_truncated)
    }

    /// `error` says why the last question got no reply.
    pub(crate) fn finish(mut self, error: Option<String>, provenance: &Provenance) -> Run {
        let (mut spent, mut warnings) = (Spent::default(), Vec::new());
        for reply in &self.replies {
            spent.add(reply.spent, self.arm.method != Method::Draft);
            warnings
                .extend(Vec::from_iter(reply.warnings.iter().filter(|warning| !warnings.contains(*warning)).cloned()));
        }
        let chosen =
            if let Method::Vote(_) = self.arm.method { self.winner() } else { self.replies.len().saturating_sub(1) };
        let reply = error.map_or_else(|| Ok(self.replies.remove(chosen)), Err);
        let mut run = self.compiled.run(self.arm.to_string(), self.repeat, reply, provenance);
        let others = Vec::from_iter(self.replies.iter().map(|reply| reply.last().text.to_owned()));
        match self.arm.method {
            Method::Draft => {
                run.draft_truncated = self.replies.first().is_some_and(|draft| draft.last().is_truncated);
                run.earlier_texts.splice(0..0, others);
            }
            _ => run.other_samples = others,
        }
        Run { spent, warnings, ..run }
    }

    /// The first of the replies that agree with the most others in all that is scored.
    fn winner(&self) -> usize {
        let marking = &self.compiled.task.marking;
        let ballots = Vec::from_iter(
            self.replies.iter().map(|reply| self.valid_value(reply).map(|value| ballot(&value, marking))),
        );
        let votes =
            |index: &usize| ballots.iter().filter(|other| other.is_some() && **other == ballots[*index]).count();
        (0..ballots.len()).rev().max_by_key(votes).unwrap_or(0)
    }
}

fn ballot(value: &Value, marking: &Marking) -> Vec<(String, String)> {
    let spelled = |leaf: &Value| leaf.as_f64().map_or_else(|| leaf.to_string(), |number| number.to_string());
    let mut scored = Vec::from_iter(
        leaves(value)
            .into_iter()
            .filter(|(pointer, _)| marking.covers(pointer))
            .map(|(pointer, leaf)| (pointer, spelled(leaf))),
    );
    scored.sort();
    scored
}
