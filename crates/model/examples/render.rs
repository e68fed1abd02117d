//! Renders chat templates, for `scripts/check-templates.py` to compare with the transformers library.
//!
//! Its argument is a folder with a `tokenizer_config.json`. Each line of its input is `[template file, messages, tools,
//! thinking]`, and each line of its output is `{"text": ...}` or `{"error": ...}`.

use std::error::Error;
use std::path::PathBuf;

use serde_json::{Value, json};
use turnstile_model::{ChatTemplate, Source};

fn main() -> Result<(), Box<dyn Error>> {
    let source = Source::locate(&std::env::args().nth(1).ok_or("give a folder")?, None)?;
    for line in std::io::stdin().lines() {
        let (file, messages, tools, thinking): (PathBuf, Vec<Value>, Vec<Value>, bool) = serde_json::from_str(&line?)?;
        let text = ChatTemplate::from_file(&source, &file)
            .and_then(|template| template.render(&messages, &tools, Some(thinking)));
        println!("{}", text.map_or_else(|error| json!({"error": error.to_string()}), |text| json!({"text": text})));
    }
    Ok(())
}
