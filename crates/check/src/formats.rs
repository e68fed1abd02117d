//! Asserts every standard format under every draft, and nothing that the standard leaves as an annotation.

use jsonschema::{Draft, ValidationError, ValidationOptions};
use serde_json::{Value, json};

const CONTENT_ENCODINGS: [&str; 5] = ["base64", "base64url", "base32", "base32hex", "base16"];

/// Validator options for `draft`.
pub(crate) fn options(draft: Draft) -> Result<ValidationOptions<'static>, ValidationError<'static>> {
    let asserting = |draft| jsonschema::options().with_draft(draft).should_validate_formats(true).offline();
    let newest = asserting(Draft::Draft202012);
    let mut options = asserting(draft);

    // `jsonschema` skips a format that is younger than the schema's draft, so those borrow the newest draft's check.
    for name in newest.known_formats(Draft::Draft202012) {
        if !newest.is_known_format(draft, name) {
            let check = newest.build(&json!({"format": name}))?;
            options = options.with_format(name, move |text: &str| check.is_valid(&Value::from(text)));
        }
    }

    // It also asserts the `content*` keywords under draft 7 alone, where doing so is optional.
    let options = options.without_content_media_type_support("application/json");
    Ok(CONTENT_ENCODINGS.into_iter().fold(options, ValidationOptions::without_content_encoding_support))
}

/// A string in the named format, to show what is wanted.
pub(crate) fn example(format: &str) -> Option<&'static str> {
    Some(match format {
        "date" => "2024-01-31",
        "date-time" => "2024-01-31T09:30:00Z",
        "duration" => "P1DT12H",
        "email" => "name@example.com",
        "hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "json-pointer" => "/items/0",
        "time" => "09:30:00Z",
        "uri" => "https://example.com/page",
        "uuid" => "123e4567-e89b-42d3-a456-426614174000",
        _ => return None,
    })
}
