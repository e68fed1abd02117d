//! The masks alone, for any model.

use std::borrow::Cow;
use std::path::Path;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use turnstile::internal::Tokenizer;
use turnstile::{ModelError, Style};
use turnstile_mask::{LeadingSpace, TokenId, Vocab};
use turnstile_vocab::tokenizer;

use crate::errors::{exception, value_error};
use crate::schema::Schema;
use crate::{arguments, bitmask};

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Vocabulary(Vocab);

impl Vocabulary {
    fn prepared(vocab: &Vocab) -> Self {
        turnstile_mask::prepare(vocab);
        Self(vocab.clone())
    }
}

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(
        py: Python<'_>,
        tokens: Vec<Bound<'_, PyBytes>>,
        end_ids: Vec<TokenId>,
        strips_space: bool,
        controls: Vec<(String, TokenId)>,
    ) -> PyResult<Self> {
        let tokens = tokens.iter().map(|token| token.as_bytes().to_vec()).collect();
        let leading_space = if strips_space { LeadingSpace::Stripped } else { LeadingSpace::Kept };
        py.detach(|| {
            Ok(Self::prepared(&Vocab::with_controls(tokens, &end_ids, leading_space, controls).map_err(value_error)?))
        })
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, json: &str, size: usize, end_ids: Vec<TokenId>) -> PyResult<Self> {
        py.detach(|| {
            let json = serde_json::from_str(json).map_err(value_error)?;
            let read = tokenizer::Tokenizer::from_json(json, Path::new("the tokenizer"), size, &end_ids);
            Ok(Self::prepared(read.map_err(ModelError::from).map_err(exception)?.vocab()))
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, name: &str) -> PyResult<Self> {
        py.detach(|| Ok(Self::prepared(Tokenizer::load(name).map_err(exception)?.vocab())))
    }

    fn size(&self) -> usize {
        self.0.width()
    }

    fn end_ids(&self) -> Vec<TokenId> {
        self.0.end_ids().to_vec()
    }
}

#[pyclass(frozen, module = "turnstile._core")]
pub(crate) struct Grammar {
    pub grammar: turnstile_mask::Grammar,
    pub vocab: Vocab,
}

#[pymethods]
impl Grammar {
    #[new]
    #[pyo3(signature = (schema, vocabulary, **style))]
    fn new(
        py: Python<'_>,
        schema: &Schema,
        vocabulary: &Vocabulary,
        style: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let style = arguments::options(style, |spec| spec.is_style)?.style_over(Style::default());
        let grammar = py.detach(|| schema.0.grammar(&vocabulary.0, style)).map_err(exception)?;
        Ok(Self { grammar, vocab: vocabulary.0.clone() })
    }

    pub(crate) fn matcher(&self) -> Matcher {
        Matcher { matcher: self.grammar.matcher(), mask: vec![0; self.vocab.mask_words()] }
    }
}

/// Follows one sequence through a grammar, token by token. It is for one thread at a time.
#[pyclass(module = "turnstile.masks")]
#[derive(Clone)]
pub(crate) struct Matcher {
    pub matcher: turnstile_mask::Matcher,
    /// Filled here, because Python's memory may not be touched without the GIL.
    mask: Vec<u32>,
}

#[pymethods]
impl Matcher {
    /// Overwrites a row of an int32 array or CPU tensor: bit i % 32 of word i // 32 is set when token i may come next.
    #[pyo3(signature = (bitmask, row=0))]
    pub(crate) fn fill_bitmask(&mut self, bitmask: &Bound<'_, PyAny>, row: usize) -> PyResult<()> {
        bitmask.py().detach(|| self.matcher.fill_mask(&mut self.mask)).map_err(value_error)?;
        bitmask::write(&self.mask, bitmask, row)
    }

    /// Takes a token. One that the mask does not allow raises ValueError, and changes nothing.
    fn advance(&mut self, token: TokenId) -> PyResult<()> {
        self.matcher.advance(token).map_err(value_error)
    }

    /// Takes back the last tokens.
    #[pyo3(signature = (tokens=1))]
    fn rollback(&mut self, tokens: usize) -> PyResult<()> {
        self.matcher.rollback(tokens).map_err(value_error)
    }

    /// Whether the text so far is a whole, valid document, so that an end id is allowed.
    fn is_complete(&self) -> bool {
        self.matcher.is_complete()
    }

    /// The document so far. It may end inside a character.
    fn text(&self) -> &[u8] {
        self.matcher.text()
    }

    /// The bytes that every continuation starts with.
    fn forced_bytes(&mut self) -> Cow<'static, [u8]> {
        self.matcher.forced_bytes().into()
    }

    /// A short run of tokens that completes the document, or None if none of at most max_tokens is found.
    fn completion(&mut self, py: Python<'_>, max_tokens: usize) -> Option<Vec<TokenId>> {
        py.detach(|| self.matcher.completion(max_tokens))
    }

    /// A matcher that goes its own way from the same place.
    fn copy(&self) -> Self {
        self.clone()
    }

    fn __copy__(&self) -> Self {
        self.clone()
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.clone()
    }
}
