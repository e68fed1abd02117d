//! Ollama's routes.

mod history;
mod model;
mod reply;
mod request;

pub(crate) use model::{list, show};

pub(crate) type Chat = reply::Ollama<true>;
pub(crate) type Generate = reply::Ollama<false>;
