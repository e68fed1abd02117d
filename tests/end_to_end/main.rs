//! Runs the real `turnstile` binary. The tests that generate download SmolLM2-135M-Instruct on first use.

mod advice;
mod bad_input;
mod batch;
mod bench;
mod classify;
mod compare;
mod contracts;
mod downloads;
mod generate;
mod grammars;
mod harness;
mod help;
mod hub;
mod lenient;
mod models;
mod replay;
mod sample;
mod schema_files;
mod score;
mod serve;
mod tables;
mod validate;
