//! The flags of `serve`.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use turnstile::Request;

use super::ModelArgs;

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on. 0.0.0.0 lets other machines in
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// The port to listen on; 0 takes any that is free
    #[arg(long, default_value_t = 8000)]
    pub port: u16,
    /// Answer only requests with "Authorization: Bearer KEY"
    #[arg(long, value_name = "KEY", env = "TURNSTILE_API_KEY", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub api_key: Option<String>,
    /// Let web pages of this origin call the server, such as http://localhost:3000; * is any. It can be repeated
    #[arg(long, value_name = "ORIGIN")]
    pub allow_origin: Vec<String>,
    /// On loopback, also answer to this name in the Host header, as a proxy may send it. It can be repeated
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
    /// How many requests are decoded together
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=1024))]
    pub batch_size: u16,
    /// How many more may wait. The next gets status 429
    #[arg(long, value_name = "N", default_value_t = 64)]
    pub max_queue: u16,
    /// How many connections may be open. The next gets status 503 [default: 512 more than can be decoded or wait]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_connections: Option<u32>,
    /// The largest request body. A larger one gets status 413
    #[arg(long, value_name = "N", default_value_t = 4 << 20)]
    pub max_body_bytes: usize,
    /// The token limit of a request that sets none
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_MAX_TOKENS as u32)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub default_max_tokens: u32,
    /// The temperature of a request that sets none
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    pub default_temperature: f32,
    /// Keep no responses in memory. previous_response_id and item_reference then fail
    #[arg(long)]
    pub no_store: bool,
    /// Stream a tool call's arguments as they are written. A call that is cut or withheld then ends the stream with an error
    #[arg(long)]
    pub stream_arguments: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}
