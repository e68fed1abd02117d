//! Holds the command to what release 364b1f7 did: the tokens that it wrote, and the files that it left.

mod formats;
mod harness;
mod tokens;
