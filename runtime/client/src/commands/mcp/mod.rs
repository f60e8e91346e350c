//! `alcovectl mcp`, which serves a host's resources to a model as an MCP server on stdio.
//!
//! The server is an ordinary client of the host, so it is the host that confines the model.

mod backend;
mod confinement;
mod connection;

use std::sync::Arc;

use alcove_core::resource::{ErrorKind, Result};
use alcove_mcp::{Access, serve_stdio};
use clap::Args;

use self::confinement::Confinement;
use self::connection::Connection;
use super::resource_arg::ResourceArg;
use super::signals::StopSignals;
use crate::endpoint::Endpoint;
use crate::output;

#[derive(Args)]
#[command(after_help = "Example:
  alcovectl mcp --write --hide '**/.env' /srv/repo home:///notes")]
pub(super) struct McpArgs {
    /// The model reaches only these, and all below them [default: all that your token does]
    #[arg(value_name = "URI", value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
    /// Offer the tools that change things too
    #[arg(long)]
    write: bool,
    /// The model sees nothing that matches this below a URI
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
}

/// Serves MCP on stdin and stdout until the client goes.
pub(super) async fn run(endpoint: Endpoint, args: McpArgs) -> Result<()> {
    let access = if args.write {
        Access::ReadWrite
    } else {
        Access::ReadOnly
    };
    let is_confined = !args.uris.is_empty() || !args.hide.is_empty();
    let confinement = is_confined.then(|| Confinement::new(args.uris, args.hide, access));
    let connection = Connection::new(endpoint, confinement);

    // An MCP client ends its server with a signal, which must not leave the token behind.
    let mut signals = StopSignals::listen()?;
    let outcome = tokio::select! {
        outcome = serve(&connection, access, is_confined) => outcome,
        () = signals.next() => Ok(()),
    };
    connection.close().await;
    outcome
}

async fn serve(connection: &Connection, access: Access, is_confined: bool) -> Result<()> {
    // The host may yet be started. But arguments that it refuses will never be of any use.
    match connection.remote().await {
        Err(error) if is_confined && !error.is(ErrorKind::Failed) => return Err(error),
        Err(error) => output::warning(error),
        Ok(_) => {}
    }
    serve_stdio(Arc::new(connection.clone()), access).await
}
