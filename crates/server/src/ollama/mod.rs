//! Ollama's routes.

mod history;
mod reply;
mod request;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::exchange::read_body;
use crate::fields::Fields;
use crate::served::Served;

pub(crate) type Chat = reply::Ollama<true>;
pub(crate) type Generate = reply::Ollama<false>;

pub(crate) async fn tags(State(served): State<Arc<Served>>) -> Json<Value> {
    let (name, modified) = (&served.settings.model_name, served.started.to_rfc3339());
    Json(json!({"models": [{"name": name, "model": name, "modified_at": modified, "details": {}}]}))
}

/// Every name leads to the one model.
pub(crate) async fn show(State(served): State<Arc<Served>>, request: Request) -> Response {
    let (uri, facts) = (request.uri().clone(), &served.facts);
    let body = read_body(request.into_body(), served.settings.max_body_bytes).await;
    if let Err(failure) = body.and_then(|body| Fields::parse(&body)) {
        return failure.response(&uri);
    }
    let capabilities = Value::from_iter(["completion", "tools"].into_iter().chain(facts.thinks.then_some("thinking")));
    let info = json!({"general.name": served.settings.model_name, "general.context_length": facts.context});
    let shown = json!({
        "template": facts.template, "modified_at": served.started.to_rfc3339(), "details": {}, "model_info": info,
        "capabilities": capabilities,
    });
    Json(shown).into_response()
}
