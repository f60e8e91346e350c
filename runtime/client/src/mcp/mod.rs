//! `alcovectl mcp`, which serves a host's resources to a model as an MCP server on stdio.
//!
//! The server is an ordinary client of the host, so the grants of its token apply to the model.

mod connection;
mod content;
mod server;
mod tools;

use alcove_core::resource::{Error, Result};
use rmcp::ServiceExt;

use self::server::Server;
use crate::endpoint::Endpoint;

/// Which tools a model is offered.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// Only the tools that read and list.
    ReadOnly,
    /// The tools that write and delete too.
    ReadWrite,
}

/// Serves MCP on stdin and stdout until the client goes.
pub(crate) async fn serve(endpoint: Endpoint, access: Access) -> Result<()> {
    let service = Server::new(endpoint, access)
        .serve(rmcp::transport::stdio())
        .await
        .map_err(|error| Error::failed(&error).with_source(error))?;

    match service.waiting().await {
        Ok(_quit_reason) => Ok(()),
        Err(error) => Err(Error::failed(&error).with_source(error)),
    }
}
