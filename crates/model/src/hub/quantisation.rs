//! Picks a repository's GGUF file by its quantisation, which publishers put at the end of its name.

/// The file of `files` for `wanted`, such as `Q4_K_M`. Of several, it is the one with the shortest name: `UD-Q4_K_M` is another.
pub(super) fn pick<'a>(files: &'a [String], wanted: &str) -> Option<&'a String> {
    let is_wanted = |stem: &str| {
        let rest = stem.to_lowercase().strip_suffix(&wanted.to_lowercase()).map(str::to_owned);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '.', '_']))
    };
    files.iter().filter(|file| stem(file).is_some_and(is_wanted)).min_by_key(|file| (stem(file).map(str::len), *file))
}

/// What can be asked for.
pub(super) fn offered(files: &[String]) -> Vec<&str> {
    let mut all = Vec::from_iter(files.iter().filter_map(|file| stem(file)?.rsplit(['-', '.']).next()));
    all.sort_unstable();
    all.dedup();
    all
}

/// The name of a text model's file, or of its first part, less the ending.
fn stem(file: &str) -> Option<&str> {
    let name = file.rsplit('/').next()?.strip_suffix(".gguf").filter(|name| !name.contains("mmproj"))?;
    match name.rsplit_once("-of-").filter(|(_, count)| count.len() == 5 && count.parse::<u32>().is_ok()) {
        Some((numbered, _)) => numbered.strip_suffix("-00001"),
        None => Some(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantisation_is_a_whole_ending_of_a_text_models_first_file() {
        let files = [
            "README.md",
            "m-BF16.gguf",
            "m-UD-Q4_K_M.gguf",
            "m-q4_k_m.gguf",
            "m.IQ4_0.gguf",
            "mmproj-F16.gguf",
            "Q8_0/m-Q8_0-00002-of-00002.gguf",
            "Q8_0/m-Q8_0-00001-of-00002.gguf",
        ]
        .map(String::from);
        for (wanted, expected) in [
            ("Q4_K_M", Some(3)),
            ("ud-q4_k_m", Some(2)),
            ("Q8_0", Some(7)),
            ("F16", None),
            ("Q4_0", None),
            ("Q4_K", None),
        ] {
            assert_eq!(pick(&files, wanted), expected.map(|index| &files[index]), "{wanted}");
        }
        assert_eq!(offered(&files), ["BF16", "IQ4_0", "Q4_K_M", "Q8_0", "q4_k_m"]);
    }
}
