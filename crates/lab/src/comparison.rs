//! Runs each arm on each case, in one batch. A case's arms run together, so that they read their prompt once.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use turnstile::internal::OptionSpec;
use turnstile::{Engine, ErrorKind, Finish, Generation, Mode, Options, Request, Sampling, Schema, SchemaOptions};

use crate::arm::reverse_keys;
use crate::run::{Spent, attempts};
use crate::task::{Case, Shape};
use crate::{Answer, Arm, Error, Provenance, Run, Score, Task, VERSION};

/// What every arm has in common.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Settings {
    /// 0 is greedy. There is no top-k or top-p, under which a mask could change a choice that it allows.
    pub temperature: f32,
    /// The first case's seed. Each later case has the next.
    pub seed: u64,
    /// The token limit of each attempt, and of a draft.
    pub max_tokens: usize,
    /// The limit on a thinking model's reasoning, if it is not the default.
    pub max_thinking_tokens: Option<usize>,
    /// The most repairs in the `door` arm.
    pub repairs: usize,
    /// Whether each token is traced.
    pub trace: bool,
    /// Whether forced text is written without asking the model. If not, the arms of a case are identical up to the first
    /// token that a mask overrules.
    pub skip_forced: bool,
}

impl Settings {
    fn options(&self, case: usize) -> Options {
        let mut options = OptionSpec::version_1_options();
        options.sampling = Sampling::new().temperature(self.temperature).seed(self.seed.wrapping_add(case as u64));
        options.max_tokens = self.max_tokens;
        options.max_thinking_tokens = self.max_thinking_tokens;
        options.trace = self.trace;
        options.skip_forced = self.skip_forced;
        options
    }
}

/// A task with its arms, and the runs so far.
pub struct Comparison<'t> {
    pub(crate) task: &'t Task,
    pub(crate) cases: &'t [Case],
    pub(crate) arms: Vec<Arm>,
    settings: Settings,
    /// For each case, as it is and with its keys reversed if an arm needs that.
    schemas: Vec<[Schema; 2]>,
    /// By the case's id and the arm's name.
    runs: HashMap<(String, String), Run>,
}

/// An arm's work on a case.
struct Pending {
    case: usize,
    arm: usize,
    draft: Option<Generation>,
}

impl<'t> Comparison<'t> {
    /// Takes the first `limit` cases, and compiles their schemas. It needs no model.
    pub fn new(task: &'t Task, arms: Vec<Arm>, limit: usize, settings: Settings) -> Result<Self, Error> {
        if let Some((_, arm)) =
            arms.iter().enumerate().find(|(at, arm)| arms[..*at].iter().any(|other| other.is_same(arm)))
        {
            return Err(Error::at(format!("the arm {arm}"), "it is named twice"));
        }
        let (cases, mut schemas) = (&task.cases[..limit.min(task.cases.len())], Vec::<[Schema; 2]>::new());
        let is_plain = |case: &Case| case.shape.is_none() && case.context.is_empty();
        let first_plain = cases.iter().position(is_plain);
        for case in cases {
            let shared = first_plain.filter(|_| is_plain(case)).and_then(|first| schemas.get(first).cloned());
            let kind = if matches!(task.shape(case), Shape::Text(_)) { "the grammar" } else { "the schema" };
            let place = if is_plain(case) { kind.to_owned() } else { format!("{kind} of case {:?}", case.id) };
            if let Some(arm) = arms.iter().find(|arm| arm.is_reversed && matches!(task.shape(case), Shape::Text(_))) {
                return Err(Error::at(format!("the arm {arm}"), "a text has no keys to reverse"));
            }
            schemas
                .push(shared.map_or_else(|| compile(task, case, &arms), Ok).map_err(|error| Error::at(place, error))?);
        }
        let comparison = Self { task, cases, arms, settings, schemas, runs: HashMap::new() };
        for pending in comparison.pending() {
            let in_arm = |error| Error::at(format!("the arm {}", comparison.arms[pending.arm]), error);
            comparison.request(&pending).and_then(|request| request.validate()).map_err(in_arm)?;
        }
        Ok(comparison)
    }

    /// What the results of this comparison on a model depend on. It loads the weights.
    pub fn provenance(&self, model: &str, engine: &Engine) -> Result<Provenance, Error> {
        Ok(Provenance {
            version: VERSION,
            task: self.task.manifest.name.clone(),
            task_hash: self.task.hash.clone(),
            model: model.to_owned(),
            engine: engine.describe()?,
            model_revision: engine.revision()?,
            turnstile_version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: self.settings.clone(),
        })
    }

    /// Takes in a line of an earlier `runs.jsonl`, or says why it does not belong to this comparison.
    pub fn resume(&mut self, mut record: serde_json::Value, provenance: &mut Provenance) -> Result<(), String> {
        if record["version"].as_u64().is_some_and(|version| version > u64::from(VERSION)) {
            return Err(format!("it has format version {}, which needs a newer turnstile", record["version"]));
        }
        // A run that does not say skipped forced text exactly if it had no trace. The command that made it is still to
        // resume it, so the comparison takes that setting on.
        if let Some(settings) = record.get_mut("settings").and_then(serde_json::Value::as_object_mut)
            && !settings.contains_key("skip_forced")
        {
            let skipped = settings.get("trace").is_some_and(|trace| *trace == false);
            settings.insert("skip_forced".to_owned(), skipped.into());
            if skipped && self.runs.is_empty() {
                (self.settings.skip_forced, provenance.settings.skip_forced) = (true, true);
            }
        }
        let run =
            Run::deserialize(record).map_err(|error| format!("it is not a run of `turnstile compare`: {error}"))?;
        if let Some(conflict) = provenance.conflict(&run.provenance) {
            return Err(format!("it comes from {conflict}"));
        }
        self.runs.insert((run.case.clone(), run.arm.clone()), run);
        Ok(())
    }

    /// Whether forced text is skipped, as the settings or the runs that were resumed say.
    pub fn skips_forced(&self) -> bool {
        self.settings.skip_forced
    }

    /// How many runs are done, and how many there are in all.
    pub fn progress(&self) -> (usize, usize) {
        let total = self.cases.len() * self.arms.len();
        (total - self.pending().count(), total)
    }

    /// Makes the runs that are missing, and hands each to `on_run` as it ends.
    pub fn run<E: From<Error>>(
        &mut self,
        engine: &Engine,
        provenance: &Provenance,
        batch_size: usize,
        mut on_run: impl FnMut(&Run) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut batch, mut running, mut waiting) = (engine.batch(), HashMap::new(), Vec::from_iter(self.pending()));
        waiting.reverse();
        loop {
            let (mut pending, result) = if let Some(pending) = waiting.pop_if(|_| batch.len() < batch_size) {
                match self.request(&pending).and_then(|request| batch.add(&request)) {
                    Ok(id) => {
                        running.insert(id, pending);
                        continue;
                    }
                    Err(error) => (pending, Err(error)),
                }
            } else if let Some((pending, result)) =
                batch.next_finished().and_then(|(id, result)| Some((running.remove(&id)?, result)))
            {
                (pending, result)
            } else {
                return Ok(());
            };
            let result = match result {
                Ok(generation) => Ok(generation),
                Err(turnstile::Error::Rejected(generation) | turnstile::Error::TokenLimit(generation)) => {
                    Ok(*generation)
                }
                Err(turnstile::Error::Refused(refusal)) => {
                    return Err(Error::at(format!("case {:?}", self.cases[pending.case].id), refusal).into());
                }
                // Such a run is recorded as having no answer. Any other error is not the model's to be blamed for, and ends
                // the comparison so that it can be put right.
                Err(error) if error.kind() == ErrorKind::Request => Err(error.to_string()),
                Err(error) => return Err(Error::Engine(error).into()),
            };
            match result {
                Ok(draft) if self.arms[pending.arm].drafts && pending.draft.is_none() => {
                    pending.draft = Some(draft);
                    waiting.push(pending);
                }
                result => {
                    let run = self.record(&pending, result, provenance);
                    on_run(&run)?;
                    self.runs.insert((run.case.clone(), run.arm.clone()), run);
                }
            }
        }
    }

    pub(crate) fn run_of(&self, case: &Case, arm: &Arm) -> Option<&Run> {
        self.runs.get(&(case.id.clone(), arm.to_string()))
    }

    fn pending(&self) -> impl Iterator<Item = Pending> {
        let all = (0..self.cases.len())
            .flat_map(|case| (0..self.arms.len()).map(move |arm| Pending { case, arm, draft: None }));
        all.filter(|pending| self.run_of(&self.cases[pending.case], &self.arms[pending.arm]).is_none())
    }

    fn request(&self, Pending { case, arm, draft }: &Pending) -> Result<Request, turnstile::Error> {
        let (arm, prompt) = (&self.arms[*arm], &self.cases[*case].prompt);
        let schema = &self.schemas[*case][usize::from(arm.is_reversed)];
        let mut options = self.settings.options(*case);
        options.system = self.task.manifest.system.clone();
        options.repairs = Some(if arm.mode == Mode::Door { self.settings.repairs } else { 0 });
        Ok(match draft {
            None if arm.drafts => {
                Request::new(schema, prompt).options(options).mode(Mode::Sign).trace(false).show_only_contexts()
            }
            None => Request::new(schema, prompt).options(arm.change(options)?),
            Some(Generation { text, .. }) => {
                let form =
                    if schema.notation().is_some() { "in the form that is asked for" } else { "as the JSON document" };
                let prompt = format!("{prompt}\n\nYour draft answer:\n{}\n\nRestate it {form}.", text.trim());
                Request::new(schema, prompt).options(arm.change(options)?)
            }
        })
    }

    fn record(&self, pending: &Pending, result: Result<Generation, String>, provenance: &Provenance) -> Run {
        let (case, arm) = (&self.cases[pending.case], &self.arms[pending.arm]);
        let (mut spent, mut warnings) = (Spent::default(), Vec::new());
        for generation in pending.draft.iter().chain(&result) {
            spent.add(generation, !arm.drafts);
            warnings.extend(
                generation
                    .split_warnings()
                    .0
                    .iter()
                    .filter(|warning| !warnings.contains(*warning))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
        }
        let answers = result
            .as_ref()
            .map_or(vec![Answer { text: "", is_truncated: false, is_closed: false, steered: &[] }], attempts);
        let (last, earlier) =
            (answers[answers.len() - 1], answers[..answers.len() - 1].iter().map(|answer| answer.text));
        Run {
            case: case.id.clone(),
            arm: arm.to_string(),
            prompt: case.prompt.clone(),
            expected: case.expected.clone(),
            text: last.text.to_owned(),
            earlier_texts: pending
                .draft
                .iter()
                .map(|draft| draft.text.as_str())
                .chain(earlier)
                .map(str::to_owned)
                .collect(),
            draft_truncated: pending.draft.as_ref().is_some_and(|draft| draft.finish == Finish::Length),
            steered: last.steered.to_vec(),
            overruled: result.iter().flat_map(|generation| generation.overruled.clone()).collect(),
            restated: result.iter().flat_map(|generation| generation.restated.clone()).collect(),
            error: result.as_ref().err().cloned(),
            warnings,
            score: Score::of(&answers, self.schemas[pending.case][0].door_check(), &case.expected, &self.task.marking),
            spent,
            trace: result.as_ref().ok().and_then(|generation| generation.trace.clone()),
            provenance: provenance.clone(),
        }
    }
}

fn compile(task: &Task, case: &Case, arms: &[Arm]) -> Result<[Schema; 2], turnstile::Error> {
    let only_checks = arms.iter().all(|arm| arm.mode != Mode::Turnstile);
    let options = SchemaOptions::new().context(task.context(case)).defer_refusal(only_checks);
    let schema = match task.shape(case) {
        Shape::Schema(json) => options.compile(json.clone())?,
        Shape::Text(notation) => options.notation(notation.clone())?,
    };
    if !arms.iter().any(|arm| arm.is_reversed) {
        return Ok([schema.clone(), schema]);
    }
    let mut reversed = schema.json().clone();
    reverse_keys(&mut reversed);
    Ok([schema, options.compile(reversed)?])
}
