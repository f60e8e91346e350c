//! `alcovectl watch`, which prints changes as they happen.

use alcove_core::resource::{Changed, Result};
use clap::Args;
use serde_json::json;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output::{self, plain};
use crate::remote::WatchOptions;

#[derive(Args)]
pub(super) struct WatchArgs {
    #[arg(default_value = ".", value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// At any depth
    #[arg(short, long)]
    recursive: bool,
    /// Report only paths that match
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Report no path that matches
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

/// Prints a line for each change, and fails when the connection or the token ends.
pub(super) async fn run(endpoint: &Endpoint, args: WatchArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = args.uri.uri_on_host(&remote, Intent::Read).await?;

    let options = WatchOptions {
        recursive: args.recursive,
        includes: &args.include,
        excludes: &args.exclude,
    };
    let mut watch = remote.watch_with(uri, options).await?;
    eprintln!("watching; stop with Ctrl-C");

    while let Some(changes) = watch.next().await {
        match format {
            Format::Text => output::lines(changes.iter().map(text_line))?,
            Format::Json => {
                let lines: String = changes.iter().map(json_line).collect();
                output::bytes(lines.as_bytes())?;
            }
        }
    }
    Err(watch.cause_of_end())
}

fn text_line(change: &Changed) -> String {
    let kind = plain(&json!(change.kind));
    format!("{kind:<8}{}", change.uri)
}

/// Returns a change as compact JSON, with a newline after it.
fn json_line(change: &Changed) -> String {
    let object = json!({ "uri": change.uri, "type": change.kind });
    format!("{object}\n")
}
