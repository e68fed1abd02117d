//! The flags that shape a request.

use clap::Args;
use turnstile::{Context, Message, Mode, Options, Request, Schema, SchemaOptions};

use super::options::OptionArgs;
use super::{LenientArgs, SourcesArgs};

#[derive(Args)]
pub struct RequestArgs {
    #[command(flatten)]
    pub reading: LenientArgs,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub sources: SourcesArgs,
}

impl RequestArgs {
    pub fn request(&self, schema: &Schema, messages: Vec<Message>, options: Options) -> Request {
        self.with_rules(Request::chat(messages).schema(schema).options(options))
    }

    pub fn with_rules(&self, request: Request) -> Request {
        match self.sources.resolve() {
            Some(check) => request.traceability(check),
            None => request,
        }
    }

    /// In the modes that only check a schema afterwards, it need not be one that can be enforced.
    pub fn schema_options(&self, context: Context, mode: Mode) -> SchemaOptions {
        SchemaOptions::new().context(context).defer_refusal(mode != Mode::Turnstile).lenient(self.reading.lenient)
    }
}
