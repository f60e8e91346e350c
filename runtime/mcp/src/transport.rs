//! The two transports: stdio, and Streamable HTTP.

use std::convert::Infallible;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::units::Size;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::server::{Access, Lifetime, Server};

/// The largest request over HTTP. It is parsed on the runtime, and is more than a model can write.
pub const MAX_REQUEST: Size = Size::mib(2);

/// Serves MCP on stdin and stdout until the client goes.
pub async fn serve_stdio(backend: Arc<dyn Backend>, access: Access) -> Result<()> {
    let service = Server::new(backend, access, Lifetime::Session)
        .serve(rmcp::transport::io::stdio_pipes())
        .await
        .map_err(|error| Error::failed(&error).with_source(error))?;

    match service.waiting().await {
        Ok(_quit_reason) => Ok(()),
        Err(error) => Err(Error::failed(&error).with_source(error)),
    }
}

/// Answers one request of Streamable HTTP, whose sender the caller has signed in already. An answer
/// that is a stream ends when `stopping` is cancelled.
///
/// It keeps no session. Each request then stands on its own token, and a restart loses nothing.
pub async fn respond_over_http(
    backend: Arc<dyn Backend>,
    access: Access,
    request: Request<Bytes>,
    stopping: CancellationToken,
) -> Response<BoxBody<Bytes, Infallible>> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_cancellation_token(stopping)
        // A page that has pointed its own name at the host has no token, and was refused for that.
        .disable_allowed_hosts();

    let new_server = move || Ok(Server::new(backend.clone(), access, Lifetime::Request));
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(new_server, sessions, config);
    service.handle(request.map(Full::new)).await
}
