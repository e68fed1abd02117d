//! The memory that a vocabulary holds. It counts every allocation, so it is a test program of its own.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use turnstile_mask::{LeadingSpace, Vocab, prepare};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn o200k_with_its_tables_holds_under_100_megabytes() {
    let bpe = tiktoken_rs::o200k_base().unwrap();
    let region = Region::new(ALLOCATOR);
    let tokens: Vec<_> = (0..).map_while(|id| bpe.decode_bytes(&[id]).ok()).chain([Vec::new()]).collect();
    let end = tokens.len() as u32 - 1;
    let vocab = Vocab::new(tokens, &[end], LeadingSpace::Kept).unwrap();
    prepare(&vocab);
    let change = region.change();
    let held = change.bytes_allocated - change.bytes_deallocated;
    println!("{} tokens hold {:.1} MB", vocab.width(), held as f64 / 1e6);
    assert!((1_000_000..100_000_000).contains(&held));
}
