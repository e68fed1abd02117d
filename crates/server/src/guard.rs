//! Who may ask: the API key, and the checks that keep web pages away from a server on loopback.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::Settings;
use crate::failure::Failure;
use crate::routes::HEALTH;

pub(crate) struct Guard {
    pub settings: Settings,
    pub is_on_loopback: bool,
}

impl Guard {
    pub(crate) fn cross_origin_headers(self: &Arc<Self>) -> CorsLayer {
        let guard = Arc::clone(self);
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| guard.allows_origin(origin)))
            .allow_methods([Method::GET, Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
    }

    fn allows_origin(&self, origin: &HeaderValue) -> bool {
        let is_it = |allowed: &str| allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes());
        self.settings.allowed_origins.iter().any(|allowed| allowed == "*" || is_it(allowed))
    }

    /// A page can point its own name at 127.0.0.1, and is then of the same origin. Only `Host` gives it away.
    fn allows_host(&self, header: Option<&HeaderValue>) -> bool {
        let authority = header.and_then(|header| Authority::try_from(header.as_bytes()).ok());
        !self.is_on_loopback
            || authority.is_some_and(|authority| {
                let host = authority.host();
                let is_named = |name: &str| name.eq_ignore_ascii_case(host) || authority == name;
                host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
                    || is_named("localhost")
                    || self.settings.allowed_hosts.iter().any(|name| is_named(name))
            })
    }
}

/// A request from another origin is refused, and not merely denied its reply: it would still cost the work.
pub(crate) async fn check_place(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let refusal = if !guard.allows_host(request.headers().get(HOST)) {
        ("host_not_allowed", "the Host header does not name this machine's loopback; see --allow-host")
    } else if request.headers().get(ORIGIN).is_some_and(|origin| !guard.allows_origin(origin)) {
        ("origin_not_allowed", "web pages of this origin may not call the server; see --allow-origin")
    } else {
        return next.run(request).await;
    };
    Failure::new(StatusCode::FORBIDDEN, refusal.0, refusal.1).response(request.uri())
}

pub(crate) async fn check_key(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
    let given = header.and_then(|header| header.split_at_checked("Bearer ".len()));
    let is_given = |key: &String| {
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && token.ct_eq(key.as_bytes()).into()
        })
    };
    if request.uri().path() == HEALTH || guard.settings.api_key.as_ref().is_none_or(is_given) {
        return next.run(request).await;
    }
    let message = "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\"";
    Failure::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message).response(request.uri())
}
