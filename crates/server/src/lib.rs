//! Turnstile behind the HTTP interfaces of OpenAI and Ollama. It is the inside of `turnstile serve`, and its Rust
//! interface is not stable.
//!
//! Each route reads its own dialect into a [`turnstile::Request`]. Worker threads prepare that, one thread decodes
//! all the requests together, and the route writes the reply back in its dialect.

mod compilers;
mod connections;
mod custom;
mod decoding;
mod exchange;
mod failure;
mod fields;
mod guard;
mod metrics;
mod ollama;
mod openai;
mod parts;
mod remarks;
mod routes;
mod schemas;
mod served;
mod shape;
mod tools;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use turnstile::Engine;

use served::Served;

/// Compiling recurses over a schema, so its threads get at least the stack that a program's main thread has.
const STACK_BYTES: usize = 16 << 20;
/// At shutdown, how long clients have to read their replies once the last is written.
const LINGER: Duration = Duration::from_secs(5);

/// How a server behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What it calls its model.
    pub model_name: String,
    /// The key that requests must carry as a bearer token.
    pub api_key: Option<String>,
    /// The web origins that may call it. `*` is any.
    pub allowed_origins: Vec<String>,
    /// The names in a `Host` header that it answers to on loopback, beside loopback's own.
    pub allowed_hosts: Vec<String>,
    /// The largest request body.
    pub max_body_bytes: usize,
    /// How many requests are decoded together.
    pub batch_size: usize,
    /// How many more may wait.
    pub max_queue: usize,
    /// How many connections may be open.
    pub max_connections: usize,
    /// The token limit of a request that sets none.
    pub default_max_tokens: usize,
    /// The temperature of a request that sets none.
    pub default_temperature: f32,
    /// Whether recent responses are kept in memory, for later requests to refer to.
    pub stores_responses: bool,
    /// Whether a stream sends a tool call's arguments as they are written.
    pub streams_arguments: bool,
    /// Is given a line for each thing that the operator should know.
    pub log: fn(&str),
}

/// Answers requests until the process is interrupted or terminated, and then finishes those that it has accepted. A
/// second signal ends it at once, with an error.
pub fn serve(listener: TcpListener, engine: &Engine, settings: Settings) -> io::Result<()> {
    let (address, log) = (listener.local_addr()?, settings.log);
    let served = Arc::new(Served::start(engine, settings)?);
    let router = routes::router(&served, address.ip().to_canonical().is_loopback());
    listener.set_nonblocking(true)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut signalled = signals()?;
        let (listener, (stop, stopped)) = (tokio::net::TcpListener::from_std(listener)?, oneshot::channel());
        let serving = connections::serve(listener, router, served.settings.max_connections, stopped);
        log(&format!("serving {} at http://{address}", served.settings.model_name));

        let stopping = async {
            signalled().await;
            log("finishing the requests that were accepted; signal again to stop at once");
            let _ = stop.send(());
            // A client that never sends its request, or never reads its reply, must not keep the server alive.
            let drained = async {
                served.queue.emptied().await;
                tokio::time::sleep(LINGER).await;
            };
            tokio::select! {
                () = drained => Ok(()),
                () = signalled() => Err(io::Error::other("stopped before every request was finished")),
            }
        };
        tokio::select! {
            () = serving => Ok(()),
            outcome = stopping => outcome,
        }
    });
    runtime.shutdown_background();
    outcome
}

#[cfg(unix)]
fn signals() -> io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signals() -> io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || _ = interrupt.recv().await)
}
