//! The one model, as Ollama describes its own. Clients in typed languages need every one of these fields.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use turnstile::internal::Facts;

use crate::exchange::read_body;
use crate::fields::Fields;
use crate::served::Served;

/// The model is never unloaded. Ollama's program shows a distant date as "Forever".
const EXPIRY: &str = "2200-01-01T00:00:00Z";

/// Both the models that exist and those that are running.
pub(crate) async fn list(State(served): State<Arc<Served>>) -> Json<Value> {
    let (name, facts) = (&served.settings.model_name, &served.facts);
    let (details, size) = (details(facts), facts.weights.bytes);
    // A hash of the files would hold up the start by seconds for each gigabyte.
    let digest = hex::encode(Sha256::digest(json!([name, details]).to_string()));
    Json(json!({"models": [{
        "name": name, "model": name, "modified_at": served.started.to_rfc3339(), "size": size, "digest": digest,
        "details": details, "expires_at": EXPIRY, "size_vram": if facts.weights.is_on_gpu { size } else { 0 },
        "context_length": facts.context,
    }]}))
}

/// Every name leads to the one model.
pub(crate) async fn show(State(served): State<Arc<Served>>, request: Request) -> Response {
    let (uri, facts) = (request.uri().clone(), &served.facts);
    let body = read_body(request.into_body(), served.settings.max_body_bytes).await;
    if let Err(failure) = body.and_then(|body| Fields::parse(&body)) {
        return failure.response(&uri);
    }
    let capabilities = Value::from_iter(["completion", "tools"].into_iter().chain(facts.thinks.then_some("thinking")));
    let info = json!({
        "general.name": served.settings.model_name, "general.architecture": facts.architecture,
        "general.parameter_count": facts.weights.parameters,
        format!("{}.context_length", facts.architecture): facts.context,
    });
    let shown = json!({
        "template": facts.template, "modified_at": served.started.to_rfc3339(), "details": details(facts),
        "model_info": info, "capabilities": capabilities,
    });
    Json(shown).into_response()
}

fn details(Facts { architecture, weights, .. }: &Facts) -> Value {
    let millions = weights.parameters as f64 / 1e6;
    json!({
        "parent_model": "", "format": if weights.is_gguf { "gguf" } else { "safetensors" },
        "family": architecture, "families": [architecture], "quantization_level": weights.formats.to_uppercase(),
        "parameter_size": if millions < 1e3 { format!("{millions:.2}M") } else { format!("{:.1}B", millions / 1e3) },
    })
}
