//! `--help` and completions.

use crate::harness::turnstile;

fn commands_in(help: &str) -> Vec<String> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_whose_flags_it_takes() {
    let mut waiting = Vec::from_iter(commands_in(&turnstile(&["--help"]).stdout).into_iter().map(|name| vec![name]));
    assert!(waiting.len() > 10);
    while let Some(words) = waiting.pop() {
        let help = turnstile(&Vec::from_iter(words.iter().map(String::as_str).chain(["--help"]))).exits(0).stdout;
        let (options, example) = help.split_once(&format!("Example:\n  turnstile {}", words.join(" "))).expect(&help);
        let inner = commands_in(&help);
        let mut flags = example.split_whitespace().filter(|word| word.starts_with('-'));
        assert!(!inner.is_empty() || flags.all(|flag| options.contains(flag)), "{help}");
        waiting.extend(inner.into_iter().map(|name| [&words[..], &[name]].concat()));
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = turnstile(&["completions", shell]).exits(0).stdout;
        assert!(script.contains("serve") && script.contains("max-tokens"), "{shell}");
    }
}
