//! Accepts connections, and limits how many there are and how long each may take over a request's headers.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::failure::Failure;

/// It is also how long a connection is kept between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Past the limit, this many at a time are told so. Any more are closed at once.
const MOST_REFUSED: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves until `stop`, and then until the requests in progress have their replies.
pub(crate) async fn serve(mut listener: TcpListener, router: Router, limit: usize, stop: impl Future) {
    let refusing = Router::new().fallback(async move |request: Request| {
        let message = format!("the server has its limit of {limit} connections open; try again");
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, "too_many_connections", message).response(request.uri())
    });
    let ([served, refused], shutdown) =
        ([limit, MOST_REFUSED].map(Semaphore::new).map(Arc::new), GracefulShutdown::new());
    let mut stop = std::pin::pin!(stop);
    loop {
        // This `accept` waits out an error, such as a lack of file descriptors.
        let (socket, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            _ = &mut stop => break,
        };
        let (permit, is_served) = match Arc::clone(&served).try_acquire_owned() {
            Ok(permit) => (permit, true),
            Err(_) if let Ok(permit) = Arc::clone(&refused).try_acquire_owned() => (permit, false),
            Err(_) => continue,
        };
        // Without this, each small piece of a stream can wait for the acknowledgement of the one before.
        _ = socket.set_nodelay(true);
        let (router, timeout) = if is_served { (&router, HEADER_TIMEOUT) } else { (&refusing, REFUSAL_TIMEOUT) };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(timeout).keep_alive(is_served);
        let connection =
            shutdown.watch(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone())));
        tokio::spawn(async move {
            _ = connection.await;
            drop(permit);
        });
    }
    drop(listener);
    shutdown.shutdown().await;
}
