//! Finds what will not work in a schema, and what tends to give poor answers.

mod fields;
mod ignored;
mod sites;
mod values;

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;
use turnstile_schema::{Context, Refusal, RefusalKind};

use crate::examine::{Examined, admitted};
use crate::view::View;
pub use ignored::ignored_keywords;

/// How much a [`Finding`] matters. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// The turnstile refuses the schema.
    Error,
    /// The schema probably does not say what its author meant.
    Warning,
    /// The schema works, and another would probably get better answers.
    Advice,
}

/// One thing to change in a schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The JSON pointer within the schema, less any wrapper. It is empty for the schema as a whole.
    pub pointer: String,
    /// The name of the rule, such as `misspelt-keyword`.
    pub rule: &'static str,
    /// How much it matters.
    pub level: Level,
    /// What is wrong.
    pub reason: String,
    /// What to do about it.
    pub fix: String,
}

/// Every finding, the gravest first.
///
/// ```
/// use serde_json::json;
/// use turnstile_advice::lint;
///
/// let findings = lint(&json!({"type": "string", "maxlength": 20}), &Default::default());
/// assert_eq!((findings[0].pointer.as_str(), findings[0].rule), ("/maxlength", "misspelt-keyword"));
/// assert_eq!(findings[1].rule, "unbounded-string");
/// ```
pub fn lint(schema: &Value, context: &Context) -> Vec<Finding> {
    let schema = match admitted(schema) {
        Ok(schema) => schema,
        Err(refusal) => return vec![refused(&refusal)],
    };
    let Examined { refusals, lacking_context, dead_branches, .. } = Examined::of(&schema, context);
    let mut findings = Vec::from_iter(refusals.iter().map(refused));
    findings.extend(lacking_context.iter().map(|refusal| {
        let (reason, fix) = split(refusal.message(), "give the context");
        Finding::new(Level::Warning, "needs-context", refusal.pointer(), reason, fix)
    }));
    findings.extend(dead_branches.into_iter().map(|pointer| {
        let reason = "no value can get through by this branch";
        let fix = "remove it, or reconcile it with the keywords around it and, in a oneOf, with the other branches";
        Finding::new(Level::Warning, "dead-branch", pointer, reason, fix)
    }));
    findings.extend(ignored_keywords(&schema));
    for site in sites::all(View(&schema)) {
        fields::check(&site, &mut findings);
        values::check(&site, &mut findings);
    }
    findings.extend(sites::too_deep(View(&schema)));

    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert((finding.pointer.clone(), finding.rule)));
    findings.sort_by_key(|finding| finding.level);
    findings
}

fn refused(refusal: &Refusal) -> Finding {
    let fix = match refusal.kind() {
        RefusalKind::Invalid => "correct the schema there",
        RefusalKind::Unsatisfiable => "loosen or remove one of the keywords that contradict each other",
        _ => "simplify the schema there, or use --mode door to check it afterwards",
    };
    let (reason, fix) = split(refusal.message(), fix);
    Finding::new(Level::Error, "refused", refusal.pointer(), reason, fix)
}

/// A refusal ends with its way out, after a semicolon, if it knows of one.
fn split<'a>(message: &'a str, otherwise: &'a str) -> (&'a str, &'a str) {
    message.rsplit_once("; ").unwrap_or((message, otherwise))
}

impl Finding {
    fn new(
        level: Level,
        rule: &'static str,
        pointer: impl Into<String>,
        reason: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { pointer: pointer.into(), rule, level, reason: reason.into(), fix: fix.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(f, "{}: ", turnstile_input::internal::visible(&self.pointer))?;
        }
        write!(f, "{}; {}", self.reason, self.fix)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
