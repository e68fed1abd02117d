//! `lint`, `diff` and `strict`, through the public API.

mod diff;
mod lint;
mod strict;
