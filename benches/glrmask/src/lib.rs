//! glrmask, with its default strategy, behind the few C functions that the mask race calls.
//!
//! Each handle comes from the function that makes it, outlives whatever is made from it, and is freed at most once.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use glrmask::{Constraint, ConstraintState, Grammar, Vocab};

/// The vocabulary whose token `i` is the next `lengths[i]` bytes.
///
/// # Safety
///
/// `lengths` has `count` entries, and `bytes` as many as their sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn race_vocab(bytes: *const u8, lengths: *const usize, count: usize) -> Box<Vocab> {
    // SAFETY: as the caller promises.
    let lengths = unsafe { slice::from_raw_parts(lengths, count) };
    // SAFETY: as the caller promises.
    let mut bytes = unsafe { slice::from_raw_parts(bytes, lengths.iter().sum()) }.iter().copied();
    Box::new(Vocab::new((0..).zip(lengths.iter().map(|&length| bytes.by_ref().take(length).collect())).collect()))
}

/// A compiled schema or Lark grammar, or null if glrmask refuses it or panics.
///
/// # Safety
///
/// `text` has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn race_compile(
    vocab: &Vocab,
    text: *const u8,
    length: usize,
    is_lark: bool,
) -> Option<Box<Constraint>> {
    // SAFETY: as the caller promises.
    let text = str::from_utf8(unsafe { slice::from_raw_parts(text, length) }).ok()?;
    let compile = || if is_lark { Grammar::from_lark(text) } else { Grammar::from_json_schema(text) }?.compile(vocab);
    catch_unwind(AssertUnwindSafe(compile)).ok()?.ok().map(Box::new)
}

/// The state at the start of a document.
#[unsafe(no_mangle)]
pub extern "C" fn race_start(constraint: &Constraint) -> Box<ConstraintState<'_>> {
    Box::new(constraint.start())
}

/// Fills a mask.
///
/// # Safety
///
/// `mask` has `words` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn race_fill(state: &mut ConstraintState<'_>, mask: *mut u32, words: usize) {
    // SAFETY: as the caller promises.
    state.fill_mask(unsafe { slice::from_raw_parts_mut(mask, words) });
}

/// Takes a token, if it is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn race_advance(state: &mut ConstraintState<'_>, token: u32) -> bool {
    state.commit_token(token)
}

/// Whether the document is complete. glrmask's masks have no end id.
#[unsafe(no_mangle)]
pub extern "C" fn race_accepts(state: &mut ConstraintState<'_>) -> bool {
    state.is_accepting()
}

/// Frees a state.
#[unsafe(no_mangle)]
pub extern "C" fn race_free_state(_: Box<ConstraintState<'_>>) {}

/// Frees a compiled schema.
#[unsafe(no_mangle)]
pub extern "C" fn race_free_constraint(_: Box<Constraint>) {}
