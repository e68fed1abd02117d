//! What no dialect has a place for. It goes in each reply, under `turnstile`.

use serde_json::{Value, json};
use turnstile::Generation;

pub(crate) fn remarks(reply: &Generation) -> Value {
    let Generation { steered, overruled, restated, seed, warnings, .. } = reply;
    let mut remarks =
        json!({"steered": steered, "overruled": overruled, "restated": restated, "seed": seed, "warnings": warnings});
    if let Some(unbiased) = &reply.unbiased {
        remarks["unbiased"] = json!(unbiased);
    }
    if let Some(spans) = &reply.spans {
        remarks["spans"] = json!(spans);
    }
    if let Some(confidence) = &reply.confidence {
        remarks["confidence"] = json!(confidence);
        remarks["runners_up"] = json!(reply.runners_up);
    }
    if !reply.failed_attempts.is_empty() {
        remarks["valid"] = reply.valid.into();
        remarks["failed_attempts"] = json!(reply.failed_attempts);
    }
    if let Some(answer) = &reply.extracted_from {
        remarks["extracted_from"] = answer.as_str().into();
    }
    if let Some(trace) = &reply.trace {
        remarks["trace"] = json!(trace);
    }
    remarks
}
