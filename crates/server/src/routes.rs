//! Which path does what.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;

use crate::exchange::answer;
use crate::failure::Failure;
use crate::guard::{self, Guard};
use crate::served::Served;
use crate::{metrics, ollama, openai};

pub(crate) const HEALTH: &str = "/health";
/// Clients compare this with the releases of Ollama. It is the first that has `think`.
const OLLAMA_VERSION: &str = "0.9.0";

pub(crate) fn router(served: &Arc<Served>, is_on_loopback: bool) -> Router {
    let guard = Arc::new(Guard { settings: served.settings.clone(), is_on_loopback });
    let missing = |status| {
        async move |method: Method, uri: Uri| {
            let message = format!(
                "there is no route {method} {}; the routes that generate are POST /v1/chat/completions, /v1/completions, \
                 /v1/responses, /api/chat and /api/generate",
                uri.path()
            );
            Failure::new(status, "unknown_route", message).response(&uri)
        }
    };
    Router::new()
        .route("/v1/chat/completions", post(answer::<openai::Completion>))
        .route("/v1/completions", post(answer::<openai::TextCompletion>))
        .route("/v1/responses", post(answer::<openai::Response>))
        .route("/v1/models", get(openai::models))
        .route("/v1/models/{*name}", get(openai::model))
        .route("/api/chat", post(answer::<ollama::Chat>))
        .route("/api/generate", post(answer::<ollama::Generate>))
        .route("/api/tags", get(ollama::list))
        .route("/api/ps", get(ollama::list))
        .route("/api/show", post(ollama::show))
        .route("/api/version", get(Json(json!({"version": OLLAMA_VERSION, "turnstile": env!("CARGO_PKG_VERSION")}))))
        .route("/", get("Turnstile is running\n"))
        .route(HEALTH, get(Json(json!({"status": "ok"}))))
        .route("/metrics", get(async |State(served): State<Arc<Served>>| served.metrics.page()))
        .fallback(missing(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(missing(StatusCode::METHOD_NOT_ALLOWED))
        .layer(middleware::from_fn_with_state(Arc::clone(&guard), guard::check_key))
        .layer(guard.cross_origin_headers())
        .layer(middleware::from_fn_with_state(guard, guard::check_place))
        .layer(middleware::from_fn_with_state(Arc::clone(&served.metrics), metrics::count))
        .with_state(Arc::clone(served))
}
