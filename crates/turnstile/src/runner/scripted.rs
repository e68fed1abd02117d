//! A runner for tests, with a function in place of the weights.

use std::fs;
use std::sync::{Arc, LazyLock, Mutex};

use turnstile_mask::TokenId;

use super::host::choose;
use super::{Cache, Choice, Input, Query, Runner};
use crate::pipeline::{Job, Pipeline};
use crate::scheduler::{Scheduler, StepBudget};
use crate::{Engine, Error, Generation, LoadOptions, Request};

/// Gives the logits that follow some tokens.
type Model = dyn Fn(&[TokenId]) -> Vec<f32> + Send + Sync;

pub(crate) struct ScriptedRunner {
    model: Box<Model>,
    free_mask: Arc<[u32]>,
    /// A cache can go back only to a multiple of this many tokens, as that of a recurrent model might.
    pub checkpoint_interval: usize,
    /// Whether masks are filled after a pass has started, as for a GPU.
    pub runs_ahead: bool,
    /// For each pass and each of its inputs, the tokens in the cache before it, and the new ones.
    pub passes: Mutex<Vec<Vec<(usize, usize)>>>,
}

/// It takes a byte for each token.
pub(crate) struct ScriptedCache {
    tokens: Vec<TokenId>,
    checkpoint_interval: usize,
}

impl ScriptedRunner {
    pub(crate) fn new(free_mask: &Arc<[u32]>, model: impl Fn(&[TokenId]) -> Vec<f32> + Send + Sync + 'static) -> Self {
        Self {
            model: Box::new(model),
            free_mask: Arc::clone(free_mask),
            checkpoint_interval: 1,
            runs_ahead: false,
            passes: Mutex::default(),
        }
    }

    /// `score` gives a token's logit, from the prompt, what has been written after it, and the token's [`spelling`].
    pub(crate) fn scoring(engine: &Engine, score: impl Fn(&str, &[u8], &[u8]) -> f32 + Send + Sync + 'static) -> Self {
        let model = engine.clone();
        Self::new(&engine.0.free_masks.text_or_end, move |tokens| {
            let all = Vec::from_iter(tokens.iter().flat_map(|&token| spelling(&model, token)).copied());
            let turn = all.windows(10).rposition(|window| window == b"<assistant").unwrap();
            let (prompt, written) = all.split_at(turn + if all[turn + 10] == b'\n' { 11 } else { 12 });
            let (prompt, width) = (str::from_utf8(prompt).unwrap_or_default(), model.0.config.vocab_size() as TokenId);
            (0..width).map(|token| score(prompt, written, spelling(&model, token))).collect()
        })
    }

    /// In attempt `n` the model wants the longest token that goes on with `scripts[n]`, then the end, and otherwise to
    /// close whatever is open.
    pub(crate) fn following(engine: &Engine, scripts: &[impl AsRef<[u8]>]) -> Self {
        let scripts = Vec::from_iter(scripts.iter().map(|script| [script.as_ref(), "∎".as_bytes()].concat()));
        let attempt = Mutex::new((0, 0));
        Self::scoring(engine, move |prompt, written, token| {
            let mut attempt = attempt.lock().unwrap();
            if attempt.0 != prompt.len() {
                *attempt = (prompt.len(), prompt.matches("That answer was rejected").count());
            }
            match scripts[attempt.1].get(written.len()..) {
                Some(rest) if !token.is_empty() && rest.starts_with(token) => token.len() as f32,
                _ if [&b"}"[..], b"]", b"\"", "∎".as_bytes()].contains(&token) => 0.5,
                _ => f32::from(!token.trim_ascii().is_empty()) / 4.0,
            }
        })
    }

    /// The model wants the longest token that goes on with `script`, and then the end. It is quick after a long prompt.
    pub(crate) fn reciting(engine: &Engine, script: &str) -> Self {
        let (model, script) = (engine.clone(), format!("{script}∎"));
        Self::new(&engine.0.free_masks.text_or_end, move |tokens| {
            let reply = &tokens[tokens.iter().rposition(|&token| token == 1).unwrap()..];
            let all = Vec::from_iter(reply.iter().flat_map(|&token| spelling(&model, token)).copied());
            let rest = script.as_bytes().get(all.len() - "<assistant\n".len()..).unwrap_or_default();
            let score = |token| {
                Some(spelling(&model, token))
                    .filter(|bytes| rest.starts_with(bytes))
                    .map_or(0.0, |bytes| 20.0 + bytes.len() as f32)
            };
            (0..model.0.config.vocab_size() as TokenId)
                .map(|token| if spelling(&model, token).is_empty() { 0.0 } else { score(token) })
                .collect()
        })
    }

    /// The model is sure of the first of `scripts` that starts with what has been written. Off all of them, it wants to
    /// close whatever is open.
    pub(crate) fn preferring(engine: &Engine, scripts: &[impl AsRef<str>]) -> Self {
        let scripts = Vec::from_iter(scripts.iter().map(|script| format!("{}∎", script.as_ref())));
        Self::scoring(engine, move |_, written, token| {
            let goes_on = |script: &String| {
                !token.is_empty() && script.as_bytes().strip_prefix(written).is_some_and(|rest| rest.starts_with(token))
            };
            match scripts.iter().position(goes_on) {
                Some(rank) => 30.0 * (scripts.len() - rank) as f32 + 2.0 * token.len() as f32,
                None if [&b"}"[..], b"]", b"\"", "∎".as_bytes()].contains(&token) => 15.0,
                None => 0.0,
            }
        })
    }

    /// Streams a request, and checks that the pieces join to its result, and that this is the same on a GPU's schedule.
    pub(crate) fn answer(self, engine: &Engine, request: &Request) -> Result<Generation, Error> {
        let mut runner = Arc::new(self);
        let result = Self::stream(&runner, engine, request);
        Arc::get_mut(&mut runner).unwrap().runs_ahead = true;
        let outline = |result: &Result<Generation, Error>| match result {
            Ok(Generation { text, tool_calls, usage, warnings, .. }) => {
                format!("{text} {tool_calls:?} {usage:?} {warnings:?}")
            }
            Err(error) => error.to_string(),
        };
        if request.options.sampling.is_greedy() {
            assert_eq!(outline(&Self::stream(&runner, engine, request)), outline(&result));
        }
        result
    }

    /// Only on the CPU's schedule.
    pub(crate) fn answer_once(self, engine: &Engine, request: &Request) -> Result<Generation, Error> {
        Self::stream(&Arc::new(self), engine, request)
    }

    fn stream(runner: &Arc<Self>, engine: &Engine, request: &Request) -> Result<Generation, Error> {
        let budget = StepBudget::new(false, false);
        let mut pipeline = Pipeline::new(Scheduler::new(Arc::clone(runner), Arc::default(), budget, usize::MAX));
        pipeline.add(0, Job::new(engine, request, true)?);
        let (mut reasoning, mut text) = (String::new(), String::new());
        loop {
            for update in pipeline.step() {
                reasoning += &update.reasoning;
                text += &update.text;
                if let Some(Ok(generation)) = &update.result {
                    assert_eq!(
                        (&*text, &*reasoning),
                        (&*generation.text, generation.reasoning.as_deref().unwrap_or(""))
                    );
                }
                if let Some(result) = update.result {
                    return result;
                }
            }
        }
    }
}

impl Runner for ScriptedRunner {
    type Cache = ScriptedCache;
    /// For each row, the tokens of its sequence and how many of them it has seen.
    type Hidden = Vec<(Arc<[TokenId]>, usize)>;

    fn new_cache(&self) -> ScriptedCache {
        ScriptedCache { tokens: Vec::new(), checkpoint_interval: self.checkpoint_interval }
    }

    fn cache_bytes(&self, tokens: usize) -> usize {
        tokens
    }

    fn runs_ahead(&self) -> bool {
        self.runs_ahead
    }

    fn cheap_rows(&self) -> f32 {
        8.0
    }

    fn reach(&self, _tokens: usize) -> usize {
        usize::MAX
    }

    fn forward(&self, inputs: &mut [Input<'_, ScriptedCache>]) -> Result<Self::Hidden, Error> {
        self.passes.lock().unwrap().push(inputs.iter().map(|input| (input.cache.len(), input.tokens.len())).collect());
        let mut rows = Vec::new();
        for Input { tokens, cache } in inputs {
            let past = cache.len();
            cache.tokens.extend_from_slice(tokens);
            let all = Arc::<[TokenId]>::from(&cache.tokens[..]);
            rows.extend((past + 1..=all.len()).map(|seen| (Arc::clone(&all), seen)));
        }
        Ok(rows)
    }

    fn choose(&self, hidden: &Self::Hidden, queries: &[Query<'_>]) -> Result<Vec<Result<Choice, Error>>, Error> {
        let logits = |(tokens, seen): &(Arc<[TokenId]>, usize)| (self.model)(&tokens[..*seen]);
        Ok(queries.iter().map(|query| choose(query, None, &logits(&hidden[query.row]), &self.free_mask)).collect())
    }
}

impl Cache for ScriptedCache {
    type Checkpoint = usize;

    fn len(&self) -> usize {
        self.tokens.len()
    }

    fn checkpoint(&self, tokens: usize) -> usize {
        if tokens >= self.len() { self.len() } else { tokens - tokens % self.checkpoint_interval }
    }

    fn restore(&mut self, checkpoint: usize) {
        self.tokens.truncate(checkpoint);
    }

    fn fork(&self, checkpoint: usize) -> Self {
        Self { tokens: self.tokens[..checkpoint].to_vec(), checkpoint_interval: self.checkpoint_interval }
    }
}

/// What replaces some of the model's unused control tokens, whose ids start at 3, and how scripts spell each.
const MARKERS: [(&str, &str, &str); 5] = [
    ("<repo_name>", "<tool_call>", "‹"),
    ("<reponame>", "</tool_call>", "›"),
    ("<file_sep>", "[TOOL_CALLS]", "§"),
    ("<filename>", "<think>", "«"),
    ("<gh_stars>", "</think>", "»"),
];

/// A token's bytes. A turn starts with `<`, and ends with `∎`.
pub(crate) fn spelling(engine: &Engine, token: TokenId) -> &[u8] {
    match token {
        1 => b"<",
        2 => "∎".as_bytes(),
        3..=7 => MARKERS[token as usize - 3].2.as_bytes(),
        _ => engine.0.tokenizer.vocab().bytes(token),
    }
}

/// SmolLM2 without its weights, and with a template that writes the calls of message `m` as `calls`. If that is empty, it
/// keeps its own.
pub(crate) fn engine_with(calls: &str, thinks: bool) -> Engine {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let options = LoadOptions::new().defer_weights(true);
    Engine::load_with(MODEL, &options).unwrap();
    let (real, folder) = (turnstile_testkit::cached_folder(MODEL).unwrap(), tempfile::tempdir().unwrap());
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
        let mut text = fs::read_to_string(real.join(name)).unwrap();
        for (old, new, _) in &MARKERS[..if thinks { 5 } else { 3 }] {
            text = text.replace(old, new);
        }
        fs::write(folder.path().join(name), text).unwrap();
    }
    let template = format!(
        "{{% for t in tools or [] %}}{{{{ t.function | tojson }}}};{{% endfor %}}{{% for m in messages %}}\
         <|im_start|>{{{{ m.role }}}} {{{{ m.tool_call_id }}}}:{{{{ m.content }}}}{{% if m.tool_calls %}}{calls}{{% endif %}}\
         <|im_end|>{{% endfor %}}{{% if add_generation_prompt %}}<|im_start|>assistant :{{% endif %}}"
    );
    if !calls.is_empty() {
        fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
    }
    Engine::load_with(folder.path().to_str().unwrap(), &options).unwrap()
}

const TAGS: &str = "{% for c in m.tool_calls %}{{ '' if loop.first else '\n' }}<tool_call>\n{{ c.function | tojson }}\n</tool_call>{% endfor %}";

/// With no format of its own for tools.
pub(crate) static PLAIN: LazyLock<Engine> = LazyLock::new(|| engine_with("", false));
/// It writes calls as Qwen does.
pub(crate) static TAGGED: LazyLock<Engine> = LazyLock::new(|| engine_with(TAGS, false));
/// The same, and it may think first.
pub(crate) static THINKING: LazyLock<Engine> = LazyLock::new(|| engine_with(TAGS, true));
/// As Mistral does.
pub(crate) static LISTED: LazyLock<Engine> =
    LazyLock::new(|| engine_with("[TOOL_CALLS] {{ m.tool_calls | map(attribute='function') | list | tojson }}", false));
/// As Llama does.
pub(crate) static BARE: LazyLock<Engine> = LazyLock::new(|| {
    let calls = "{% set f = m.tool_calls[0].function %}{{ {'name': f.name, 'parameters': f.arguments} | tojson }}";
    engine_with(calls, false)
});
