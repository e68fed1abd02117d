//! Counters for Prometheus.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus::core::Collector;
use prometheus::{Counter, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TEXT_FORMAT, TextEncoder};
use turnstile::{Timing, Usage};

const OUTCOMES: [&str; 4] = ["stop", "length", "error", "cancelled"];

pub(crate) struct Metrics {
    registry: Registry,
    pub waiting: IntGauge,
    pub running: IntGauge,
    pub queue_seconds: Counter,
    pub compile_seconds: Counter,
    requests: IntCounterVec,
    replies: IntCounterVec,
    /// Prompt, cached, completion, forced and reasoning.
    tokens: [IntCounter; 5],
    /// Prefill, decode and mask.
    seconds: [Counter; 3],
}

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Self> {
        fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> prometheus::Result<M> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("turnstile".to_owned()), None)?;
        let gauge = |name, help| add(&registry, IntGauge::new(name, help)?);
        let tokens = |kind, help| add(&registry, IntCounter::new(format!("{kind}_tokens_total"), help)?);
        let seconds = |stage, help| add(&registry, Counter::new(format!("{stage}_seconds_total"), help)?);
        let labelled = |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let metrics = Self {
            waiting: gauge("queue_length", "Requests that wait for a place in the batch.")?,
            running: gauge("running_requests", "Requests that are being decoded.")?,
            queue_seconds: seconds("queue", "Time that requests have waited.")?,
            compile_seconds: seconds(
                "compile",
                "Time spent reading requests, compiling schemas and encoding prompts.",
            )?,
            requests: labelled("http_requests_total", "Requests by route and status.", &["route", "status"])?,
            replies: labelled("replies_total", "Requests that were queued, by how they ended.", &["outcome"])?,
            tokens: [
                tokens("prompt", "Tokens in prompts.")?,
                tokens("cached", "Prompt tokens that another request had already read.")?,
                tokens("completion", "Tokens in answers and tool calls.")?,
                tokens("forced", "Completion tokens that the schema left no choice about.")?,
                tokens("reasoning", "Tokens in reasoning.")?,
            ],
            seconds: [
                seconds("prefill", "Time spent reading prompts.")?,
                seconds("decode", "Time spent in later passes, and sampling.")?,
                seconds("mask", "Time spent filling masks and advancing matchers.")?,
            ],
            registry: registry.clone(),
        };
        OUTCOMES.iter().for_each(|outcome| metrics.replies.with_label_values(&[outcome]).reset());
        Ok(metrics)
    }

    pub(crate) fn count_reply(&self, outcome: &str) {
        self.replies.with_label_values(&[outcome]).inc();
    }

    pub(crate) fn count_work(&self, (usage, timing): (Usage, Timing)) {
        let Usage { prompt_tokens, cached_tokens, completion_tokens, forced_tokens, reasoning_tokens, .. } = usage;
        let tokens = [prompt_tokens, cached_tokens, completion_tokens, forced_tokens, reasoning_tokens];
        self.tokens.iter().zip(tokens).for_each(|(counter, tokens)| counter.inc_by(tokens as u64));
        let times = [timing.prefill, timing.decode, timing.mask];
        self.seconds.iter().zip(times).for_each(|(counter, time)| counter.inc_by(time.as_secs_f64()));
    }

    pub(crate) fn page(&self) -> Response {
        let text = TextEncoder::new().encode_to_string(&self.registry.gather());
        ([(CONTENT_TYPE, TEXT_FORMAT)], text.unwrap_or_else(|error| format!("# {error}\n"))).into_response()
    }
}

/// The label is the route's pattern, so that clients cannot add series.
pub(crate) async fn count(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    metrics.requests.with_label_values(&[route, response.status().as_str()]).inc();
    response
}
