//! `turnstile score`, `compare` and `import`.

pub mod compare;
pub mod folder;
pub mod score;
mod tables;
