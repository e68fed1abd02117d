//! Respells a `tokenizer.json` of version 2.0, which `tokenizers` 1.0 writes, as version 1.0 would have it.

use serde_json::{Value, json};

use super::pipeline::steps;

/// It leaves a file of version 1 as it is. The error names what cannot be respelled.
pub(super) fn respell(file: &mut Value) -> Result<(), String> {
    match file["version"].as_str() {
        Some("2.0") => file["version"] = json!("1.0"),
        Some(other) if !other.starts_with("1.") => return Err(format!("a tokenizer.json of version {other}")),
        _ => return Ok(()),
    }
    let Some(members) = file.as_object_mut() else { return Ok(()) };
    members.shift_remove("role_to_token");
    let of_pieces = members.shift_remove("piece_normalizer").unwrap_or_default();

    let mut splitters = steps(&file["pre_tokenizer"], "pretokenizers");
    for step in splitters.iter_mut().filter(|step| step["type"] == "Split") {
        let pattern =
            step["pattern"]["Regex"].get("pattern").map_or(step["pattern"].clone(), |text| json!({"Regex": text}));
        let behavior = step["behavior"].as_str().unwrap_or("Isolated");
        *step = json!({"type": "Split", "pattern": pattern, "behavior": behavior, "invert": step["invert"] == true});
    }
    let (is_byte_level, mut adds_space) = (file["model"]["byte_level"] == true, false);
    match of_pieces["type"].as_str() {
        None => {}
        Some("PrefixSpace") if is_byte_level => adds_space = true,
        Some("Metaspace") if of_pieces["whitespace_match"] != "any_unicode" => {
            let (replacement, scheme) = (&of_pieces["replacement"], &of_pieces["prepend"]);
            splitters.insert(
                0,
                json!({"type": "Metaspace", "replacement": replacement, "prepend_scheme": scheme, "split": false}),
            );
        }
        Some(_) => return Err(format!("a tokenizer with the piece normalizer {of_pieces}")),
    }
    if is_byte_level {
        splitters.push(
            json!({"type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": false, "use_regex": false}),
        );
    }
    file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": splitters});
    for token in file.get_mut("added_tokens").and_then(Value::as_array_mut).into_iter().flatten() {
        if token["control"] == true {
            token["special"] = true.into();
        }
    }
    Ok(())
}
