//! A folder of text files.

use std::path::Path;

use anyhow::{Result, anyhow};
use walkdir::{DirEntry, WalkDir};

use super::{check_is_text, with_plain_line_ends};
use crate::input::{Input, Reader};

/// What Windows leaves in a folder. Other systems' files start with a dot.
const SYSTEM_FILES: [&str; 2] = ["thumbs.db", "desktop.ini"];

pub(super) struct TextFile {
    /// Its path within the folder, with `/` on every system.
    pub name: String,
    /// Its whole path, for a message.
    pub path: String,
    pub text: String,
}

impl TextFile {
    pub(super) fn new(name: String, input: Input) -> Self {
        Self { name, text: with_plain_line_ends(&input.text), path: input.name }
    }
}

/// Every file within it, in the order of their names, less hidden ones and those that the command reads for another purpose.
pub(super) fn read(reader: &mut Reader, folder: &Path, is_ours: &dyn Fn(&Path) -> bool) -> Result<Vec<TextFile>> {
    let is_shown = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        entry.depth() == 0 || !(name.starts_with('.') || SYSTEM_FILES.contains(&&*name))
    };
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| anyhow!("{error}"))?;
        if entry.file_type().is_file() && !reader.has_read(entry.path()) && !is_ours(entry.path()) {
            paths.push(entry.into_path());
        }
    }
    let read = |path: &Path| {
        let (input, malformed) = reader.damaged_file(path)?;
        check_is_text(&input, malformed)?;
        let parts = Vec::from_iter(path.strip_prefix(folder)?.iter().map(|part| part.to_string_lossy()));
        Ok(TextFile::new(parts.join("/"), input))
    };
    paths.iter().map(|path| &**path).map(read).collect()
}
