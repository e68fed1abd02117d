//! The flags of a request's options, made from their one declaration in the library.

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::Value;
use turnstile::internal::{OptionKind, OptionSpec};
use turnstile::{Error, Options};

/// The flags of every option.
pub type OptionArgs = Flags<false>;
/// The flags that say how a document is written.
pub type StyleArgs = Flags<true>;

/// The options that were given.
pub struct Flags<const ONLY_STYLE: bool>(Vec<(&'static OptionSpec, Value)>);

impl<const ONLY_STYLE: bool> Flags<ONLY_STYLE> {
    fn specs() -> impl Iterator<Item = &'static OptionSpec> {
        OptionSpec::all().iter().filter(|spec| !ONLY_STYLE || spec.is_style)
    }

    /// The defaults, changed by the flags.
    pub fn resolve(&self) -> Result<Options, Error> {
        self.over(Options::default())
    }

    /// `options`, changed by the flags.
    pub fn over(&self, mut options: Options) -> Result<Options, Error> {
        for (spec, value) in &self.0 {
            spec.set(&mut options, value)?;
        }
        options.validate().map(|()| options)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(spec, _)| spec.name == name)
    }
}

fn flag(spec: &'static OptionSpec) -> Arg {
    let sentence = spec.help.trim_end_matches('.');
    let help = match &spec.default {
        Value::Bool(true) => format!("Do not {}{}", sentence[..1].to_lowercase(), &sentence[1..]),
        Value::Array(_) => format!("{sentence}. Repeatable"),
        Value::Null | Value::Bool(false) => sentence.to_owned(),
        Value::String(word) => format!("{sentence} [default: {word}]"),
        number => format!("{sentence} [default: {number}]"),
    };
    let heading = if spec.is_sampling { Some("Sampling") } else { spec.is_style.then_some("Style") };
    let flag = Arg::new(spec.name.as_str()).long(spec.flag.as_str()).help(help).help_heading(heading);
    match &spec.kind {
        OptionKind::Switch => flag.action(ArgAction::SetTrue),
        OptionKind::Count => flag.value_name("N").value_parser(value_parser!(u64)),
        OptionKind::Number => flag.value_name("X").value_parser(value_parser!(f32)),
        OptionKind::Text => flag.value_name("TEXT"),
        OptionKind::Texts => flag.value_name("TEXT").action(ArgAction::Append).allow_hyphen_values(true),
        OptionKind::Word(words) => {
            let words =
                words.iter().map(|(word, help)| PossibleValue::new(word.as_str()).help(help.trim_end_matches('.')));
            flag.value_name("WORD").value_parser(PossibleValuesParser::new(words))
        }
    }
}

fn given(spec: &OptionSpec, matches: &ArgMatches) -> Option<Value> {
    let mut words = matches.get_raw(&spec.name)?.map(|word| word.to_string_lossy());
    match spec.kind {
        OptionKind::Switch => matches.get_flag(&spec.name).then(|| (spec.default == false).into()),
        OptionKind::Texts => Some(words.collect()),
        _ => Some(spec.read(&words.next()?)),
    }
}

impl<const ONLY_STYLE: bool> Args for Flags<ONLY_STYLE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::specs().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const ONLY_STYLE: bool> FromArgMatches for Flags<ONLY_STYLE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Self::specs().filter_map(|spec| Some((spec, given(spec, matches)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
