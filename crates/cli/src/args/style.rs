//! The flags that say how a document is written.

use clap::{Args, ValueEnum};
use serde::Serialize;
use turnstile::{KeyOrder, Style, UndeclaredKeys, Whitespace};

#[derive(Args, Serialize)]
#[command(next_help_heading = "Style")]
pub struct StyleArgs {
    /// The order of an object's keys [default: declared; for replay and sample: any]
    #[arg(long, value_name = "ORDER")]
    key_order: Option<KeyOrderArg>,
    /// White space between values [default: spaced; for replay and --mode json: flexible]
    #[arg(long, value_name = "KIND")]
    whitespace: Option<WhitespaceArg>,
    /// Other keys, where an object declares some and is silent about the rest [default: omit; for replay and
    /// sample: allow]
    #[arg(long, value_name = "RULE")]
    undeclared_keys: Option<UndeclaredKeysArg>,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum KeyOrderArg {
    Declared,
    Any,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum WhitespaceArg {
    Compact,
    Spaced,
    Flexible,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
enum UndeclaredKeysArg {
    Omit,
    Allow,
}

impl StyleArgs {
    /// The command's own `style`, changed by the flags that were given.
    pub fn over(&self, mut style: Style) -> Style {
        style.key_order = self.key_order.map_or(style.key_order, |flag| match flag {
            KeyOrderArg::Declared => KeyOrder::Declared,
            KeyOrderArg::Any => KeyOrder::Any,
        });
        style.whitespace = self.whitespace.map_or(style.whitespace, |flag| match flag {
            WhitespaceArg::Compact => Whitespace::Compact,
            WhitespaceArg::Spaced => Whitespace::Spaced,
            WhitespaceArg::Flexible => Whitespace::Flexible,
        });
        style.undeclared_keys = self.undeclared_keys.map_or(style.undeclared_keys, |flag| match flag {
            UndeclaredKeysArg::Omit => UndeclaredKeys::Omit,
            UndeclaredKeysArg::Allow => UndeclaredKeys::Allow,
        });
        style
    }
}
