//! `turnstile serve`.

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use turnstile_server::{Settings, serve};

use crate::Exit;
use crate::args::ServeArgs;
use crate::output::note;

pub fn run(args: &ServeArgs) -> Result<Exit> {
    let (host, temperature) = (args.host.trim_matches(['[', ']']), args.default_temperature);
    ensure!(temperature.is_finite() && temperature >= 0.0, "--default-temperature must be a finite number from 0 up");
    // A port that is taken is found out before the model is downloaded.
    let listener = TcpListener::bind((host, args.port))
        .with_context(|| format!("cannot listen on port {} of {host}", args.port))?;
    let engine = args.model.load()?;
    note(format_args!("loaded {}: {}", args.model.name(), engine.describe()?));
    if args.api_key.is_none() && !listener.local_addr()?.ip().is_loopback() {
        note("warning: other machines can reach this address, and there is no --api-key");
    }
    let settings = Settings {
        model_name: args.model.name().to_owned(),
        api_key: args.api_key.clone(),
        allowed_origins: args.allow_origin.clone(),
        allowed_hosts: args.allow_host.clone(),
        max_body_bytes: args.max_body_bytes,
        batch_size: args.batch_size.into(),
        max_queue: args.max_queue.into(),
        max_connections: args.max_connections.unwrap_or(512 + u32::from(args.batch_size) + u32::from(args.max_queue))
            as usize,
        default_max_tokens: args.default_max_tokens as usize,
        default_temperature: temperature,
        stores_responses: !args.no_store,
        streams_arguments: args.stream_arguments,
        log: |line| note(line),
    };
    serve(listener, &engine, settings)?;
    Ok(Exit::Success)
}
