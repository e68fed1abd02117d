//! glrmask in the race, through the shared library that `benches/glrmask` builds.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Result, ensure};
use libloading::Library;
use turnstile_benches::O200k;
use turnstile_mask::TokenId;

use crate::cases::Source;
use crate::engine::{Engine, has_bit};

type Raw = *mut c_void;
type Free = unsafe extern "C" fn(Raw);

/// A value that the library made, and that lives no longer than what it was made from.
pub struct Handle<'a>(Raw, Free, PhantomData<&'a ()>);

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this kind of value, which nothing else owns.
        unsafe { (self.1)(self.0) }
    }
}

pub struct Glrmask {
    vocab: Raw,
    end: TokenId,
    mask: Vec<u32>,
    compile: unsafe extern "C" fn(Raw, *const u8, usize, bool) -> Raw,
    start: unsafe extern "C" fn(Raw) -> Raw,
    fill: unsafe extern "C" fn(Raw, *mut u32, usize),
    advance: unsafe extern "C" fn(Raw, u32) -> bool,
    accepts: unsafe extern "C" fn(Raw) -> bool,
    free_state: Free,
    free_constraint: Free,
}

impl Glrmask {
    pub fn new(path: &Path, o200k: &O200k) -> Result<Self> {
        let tokens = &o200k.tokens[..o200k.end() as usize];
        let (bytes, lengths) = (tokens.concat(), tokens.iter().map(Vec::len).collect::<Vec<_>>());
        // SAFETY: the library is our own and is never unloaded, these are its signatures, and the lengths are the bytes'.
        let engine = unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            let vocab = library.get::<unsafe extern "C" fn(*const u8, *const usize, usize) -> Raw>(b"race_vocab")?;
            Self {
                vocab: vocab(bytes.as_ptr(), lengths.as_ptr(), lengths.len()),
                end: o200k.end(),
                mask: vec![0; o200k.tokens.len().div_ceil(32)],
                compile: *library.get(b"race_compile")?,
                start: *library.get(b"race_start")?,
                fill: *library.get(b"race_fill")?,
                advance: *library.get(b"race_advance")?,
                accepts: *library.get(b"race_accepts")?,
                free_state: *library.get(b"race_free_state")?,
                free_constraint: *library.get(b"race_free_constraint")?,
            }
        };
        // It builds its tables for the vocabulary during the first compile, and that is set-up.
        ensure!(
            Engine::compile(&engine, &Source::Schema(serde_json::from_str("{}")?)).is_some(),
            "glrmask cannot compile the empty schema"
        );
        Ok(engine)
    }
}

impl Engine for Glrmask {
    type Grammar = Handle<'static>;
    type Matcher<'g> = Handle<'g>;

    fn compile(&self, source: &Source) -> Option<Handle<'static>> {
        let lark = source.as_lark();
        let text = if let Source::Schema(schema) = source { schema.get() } else { lark.as_deref()? };
        // SAFETY: the vocabulary is never freed, and the length is the text's.
        let raw = unsafe { (self.compile)(self.vocab, text.as_ptr(), text.len(), lark.is_some()) };
        (!raw.is_null()).then(|| Handle(raw, self.free_constraint, PhantomData))
    }

    fn start<'g>(&self, grammar: &'g Handle<'static>) -> Handle<'g> {
        // SAFETY: the handle is a compiled schema, and the state borrows it.
        Handle(unsafe { (self.start)(grammar.0) }, self.free_state, PhantomData)
    }

    fn mask_allows(&mut self, matcher: &mut Handle<'_>, token: TokenId) -> bool {
        // SAFETY: the handle is a state, and the length is the mask's.
        unsafe { (self.fill)(matcher.0, self.mask.as_mut_ptr(), self.mask.len()) };
        // SAFETY: the handle is a state.
        if token == self.end { unsafe { (self.accepts)(matcher.0) } } else { has_bit(&self.mask, token) }
    }

    fn advance(&self, matcher: &mut Handle<'_>, token: TokenId) -> bool {
        // SAFETY: the handle is a state.
        unsafe { (self.advance)(matcher.0, token) }
    }
}
