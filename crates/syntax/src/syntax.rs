//! The compiled notation.

use std::fmt;
use std::sync::Arc;

use regex_syntax::hir::{Hir, HirKind};
use turnstile_notation::{Fault, FaultKind, JsonTerminal, Notation, Rules, TerminalKind};
use turnstile_schema::{Context, Limits, Refusal, RefusalKind, Schema};

use crate::bits::BitSet;
use crate::compile::Compiled;

/// A regular expression, a choice or a grammar that can be enforced while decoding, and that at least one text fits.
/// Clones share their storage.
///
/// ```
/// use turnstile_syntax::{Notation, Syntax};
///
/// assert!(Syntax::new(&Notation::Regex("[0-9]{5}".into())).is_ok());
///
/// let refusal = Syntax::new(&Notation::Lark("start: sum\nsum: term".into())).unwrap_err();
/// assert_eq!(refusal.message(), "line 2: the rule term is not defined");
/// ```
#[derive(Clone)]
pub struct Syntax(Arc<Parts>);

struct Parts {
    rules: Rules,
    compiled: Arc<Compiled>,
    /// By terminal of the rules.
    schemas: Vec<Option<Schema>>,
    limits: Limits,
}

impl Syntax {
    /// Compiles a notation within the default [`Limits`].
    pub fn new(notation: &Notation) -> Result<Self, Refusal> {
        Self::grounded(notation, &Context::new(), &Limits::default())
    }

    /// Compiles a notation whose JSON Schemas may name texts and lists in `context`.
    pub fn grounded(notation: &Notation, context: &Context, limits: &Limits) -> Result<Self, Refusal> {
        if notation.size() > limits.schema_bytes {
            return Err(Refusal::whole(
                RefusalKind::Limit,
                format!("it is larger than the limit of {} bytes", limits.schema_bytes),
            ));
        }
        let rules = notation.rules().map_err(refusal)?;
        let mut schemas = Vec::new();
        for terminal in &rules.terminals {
            let TerminalKind::Json(json) = &terminal.kind else {
                schemas.push(None);
                continue;
            };
            let schema = Schema::grounded(json.schema.clone(), context, limits).map_err(|refused| {
                let fault = Fault::new(FaultKind::Invalid, format!("in a JSON Schema: {refused}")).at(terminal.line);
                Refusal::whole(refused.kind(), fault.to_string())
            })?;
            schemas.push(Some(schema));
        }
        let compiled = Arc::new(Compiled::new(&rules, &BitSet::default(), limits).map_err(refusal)?);
        Ok(Self(Arc::new(Parts { rules, compiled, schemas, limits: limits.clone() })))
    }

    /// Its tables, for texts that have no character of the `excluded` classes.
    #[doc(hidden)]
    pub fn compiled(&self, excluded: &BitSet) -> Result<Arc<Compiled>, Refusal> {
        if excluded.is_empty() {
            return Ok(Arc::clone(&self.0.compiled));
        }
        Compiled::new(&self.0.rules, excluded, &self.0.limits).map(Arc::new).map_err(refusal)
    }

    /// The schema of a [`Kind::Json`](crate::internal::Kind::Json).
    #[doc(hidden)]
    pub fn json(&self, number: usize) -> Option<(&Schema, &JsonTerminal)> {
        let TerminalKind::Json(json) = &self.0.rules.terminals[number].kind else { return None };
        Some((self.0.schemas[number].as_ref()?, json))
    }

    /// Whether one of its terminals is a control token.
    #[doc(hidden)]
    pub fn needs_control_tokens(&self) -> bool {
        self.0.rules.terminals.iter().any(|terminal| matches!(terminal.kind, TerminalKind::Control(_)))
    }

    /// The texts that it spells out.
    #[doc(hidden)]
    pub fn literals(&self) -> Vec<&str> {
        fn collect<'a>(hir: &'a Hir, literals: &mut Vec<&'a str>) {
            if let HirKind::Literal(literal) = hir.kind() {
                literals.extend(str::from_utf8(&literal.0));
            }
            hir.kind().subs().iter().for_each(|part| collect(part, literals));
        }
        let mut literals = Vec::new();
        for terminal in &self.0.rules.terminals {
            match &terminal.kind {
                TerminalKind::Pattern(hir, _) => collect(hir, &mut literals),
                TerminalKind::Words(words) => literals.extend(words.iter().map(String::as_str)),
                _ => {}
            }
        }
        literals
    }

    /// The limits that it was compiled within.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// An estimate of the memory that it holds, in bytes.
    #[doc(hidden)]
    pub fn heap_size(&self) -> usize {
        self.0.compiled.heap_size() + self.0.schemas.iter().flatten().map(Schema::heap_size).sum::<usize>()
    }
}

impl fmt::Debug for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rules { rules, terminals, .. } = &self.0.rules;
        f.debug_struct("Syntax").field("rules", &rules.len()).field("terminals", &terminals.len()).finish()
    }
}

/// The refusal that a fault in a notation comes to.
pub fn refusal(fault: Fault) -> Refusal {
    let kind = match fault.kind {
        FaultKind::Invalid => RefusalKind::Invalid,
        FaultKind::Unsupported => RefusalKind::Unsupported,
        FaultKind::Limit => RefusalKind::Limit,
        FaultKind::Empty => RefusalKind::Unsatisfiable,
    };
    Refusal::whole(kind, fault.to_string())
}
