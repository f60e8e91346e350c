//! `alcovectl token`, which makes, lists and revokes narrowed tokens.

use alcove_core::resource::{Error, Result};
use alcove_core::units::TimeSpan;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use serde_json::Value;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output::{self, plain};
use crate::remote::{Remote, TokenTerms};

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Print a new token, which has your access, cut down
    Create(CreateArgs),
    /// List the tokens that you may revoke
    List,
    /// End a token, and all that it has made
    Revoke {
        /// The id that `token list` shows
        id: String,
    },
}

#[derive(Args)]
#[command(
    after_help = "With neither --read nor --write, the token reaches all that you do.

Example:
  alcovectl token create --write . --hide '**/.env' --ttl 8h --name agent"
)]
pub(super) struct CreateArgs {
    /// It may read this and all below it
    #[arg(long, value_name = "URI", value_parser = ResourceArg::parse)]
    read: Vec<ResourceArg>,
    /// It may read and change this and all below it
    #[arg(long, value_name = "URI", value_parser = ResourceArg::parse)]
    write: Vec<ResourceArg>,
    /// It sees nothing that matches this below a root
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// How long it lasts, such as 30m, 8h or 7d [default: as long as the token that you use]
    #[arg(long, value_name = "DURATION", value_parser = parse_ttl, allow_hyphen_values = true)]
    ttl: Option<TimeSpan>,
    /// What the audit log calls it [default: its id]
    #[arg(long)]
    name: Option<String>,
}

pub(super) async fn run(endpoint: &Endpoint, command: TokenCommand, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    remote.require_tokens()?;
    match command {
        TokenCommand::Create(args) => create(&remote, args, format).await,
        TokenCommand::List => list(&remote, format).await,
        TokenCommand::Revoke { id } => remote.revoke_token(&id).await,
    }
}

async fn create(remote: &Remote, args: CreateArgs, format: Format) -> Result<()> {
    let terms = TokenTerms {
        read: uris_on_host(remote, &args.read, Intent::Read).await?,
        write: uris_on_host(remote, &args.write, Intent::Write).await?,
        hide: args.hide,
        ttl_ms: args.ttl.map(|ttl| ttl.0.as_millis() as u64),
        name: args.name,
    };
    let made = remote.create_token(terms).await?;
    match (format, made["token"].as_str()) {
        (_, None) => Err(Error::failed("the host's answer has no token")),
        (Format::Text, Some(token)) => output::line(token),
        (Format::Json, Some(_)) => output::json(&made),
    }
}

pub(super) async fn uris_on_host(
    remote: &Remote,
    roots: &[ResourceArg],
    intent: Intent,
) -> Result<Vec<String>> {
    let mut uris = Vec::new();
    for root in roots {
        uris.push(root.uri_on_host(remote, intent).await?.to_owned());
    }
    Ok(uris)
}

async fn list(remote: &Remote, format: Format) -> Result<()> {
    let tokens = remote.list_tokens().await?;
    match format {
        Format::Text => output::lines(tokens.iter().map(line)),
        Format::Json => output::json(&tokens.into()),
    }
}

/// Returns a token's id, name, maker and end, and then what narrows it.
fn line(token: &Value) -> String {
    let id = plain(&token["id"]);
    let name = plain(&token["name"]);
    let maker = plain(&token["maker"]);
    let end = match token["expiresMs"].as_i64().map(Timestamp::from_millisecond) {
        Some(Ok(time)) => format!("until {time:.0}"),
        _ => "no expiry".to_owned(),
    };

    let mut line = format!("{id}  {name:<16}  {maker:<12}  {end:<26}");
    for field in ["read", "write", "hide", "parent"] {
        let text = plain(&token[field]);
        if !text.is_empty() {
            line.push_str(&format!("  {field} {text}"));
        }
    }
    line
}

/// Parses a length of time as the config has it.
fn parse_ttl(text: &str) -> Result<TimeSpan, value::Error> {
    TimeSpan::deserialize(StrDeserializer::new(text))
}
