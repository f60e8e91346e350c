//! The HTTP endpoints.

use std::future::pending;
use std::sync::Arc;

use alcove_core::resource::{Error, ErrorKind, REASON_KEY, Reason, Result};
use alcove_core::text::truncated;
use alcove_storage::access::{TokenHash, Who};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde_json::json;

use super::credentials::header_text;
use super::{Server, connection, content, dav};
use crate::host::Host;

/// The `Host` header is kept for as long as its connection lasts, so it is cut to this.
const MAX_HOST_HEADER: usize = 256;

impl Host {
    /// The WebSocket at `/`, with `/dav/`, `/healthz`, `/readyz`, `/metrics` and the routes under
    /// `/v1`, for an axum 0.8 app. Whoever presents `connection_token` is the operator; people
    /// present their own.
    ///
    /// Turn on `TCP_NODELAY` for its sockets. Each router has its own client ids and WebDAV locks.
    pub fn router(&self, connection_token: &str) -> Router {
        routes().with_state(Server::new(self, Some(TokenHash::of(connection_token))))
    }

    /// The same with no token: anyone who can reach it, but for a web page, is the operator, or
    /// with a users file is nobody until they sign in.
    pub fn router_without_token(&self) -> Router {
        routes().with_state(Server::new(self, None))
    }
}

pub(super) fn routes() -> Router<Arc<Server>> {
    let router = Router::new()
        .route("/", get(upgrade))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/v1/content", get(content::call).put(content::call))
        .merge(dav::routes());
    #[cfg(feature = "files-bridge")]
    let router = router.route("/v1/files", axum::routing::post(super::files::call));
    router
}

pub(super) fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::SignIn => StatusCode::UNAUTHORIZED,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Exists | ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unsupported => StatusCode::NOT_IMPLEMENTED,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Returns an error as the routes under `/v1` answer it.
pub(super) fn json_error(status: StatusCode, error: &Error) -> Response {
    let mut json = json!({
        "error": { "code": error.kind().code(), "message": error.to_string() },
    });
    if let Some(reason) = error.reason().and_then(Reason::to_wire) {
        json["error"]["data"][REASON_KEY] = reason.into();
    }
    (status, json_response(json.to_string())).into_response()
}

/// Returns an answer whose body is JSON that has been encoded already.
pub(super) fn json_response(json: impl Into<Body>) -> Response {
    let content_type = [(header::CONTENT_TYPE, "application/json")];
    (content_type, json.into()).into_response()
}

/// An error as a line of plain text.
struct PlainError(Error);

impl From<Error> for PlainError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for PlainError {
    fn into_response(self) -> Response {
        let Self(error) = self;
        // A stranger is not told why the token does not work.
        let text = match error.kind() {
            ErrorKind::SignIn => format!("{}\n", Error::wrong_token()),
            _ => format!("{error}\n"),
        };
        (status_of(&error), text).into_response()
    }
}

async fn upgrade(
    State(server): State<Arc<Server>>,
    request: Request,
) -> Result<Response, PlainError> {
    let (request, _) = request.into_parts();
    let who = server.identify(&request).await?;
    Ok(accept_websocket(server, who, request, pending())?)
}

/// Answers a request for a WebSocket. The connection is cut if `ended` completes before it closes.
pub(super) fn accept_websocket(
    server: Arc<Server>,
    who: Who,
    mut request: Parts,
    ended: impl Future<Output = ()> + Send + 'static,
) -> Result<Response> {
    let on_upgrade = request.extensions.remove::<OnUpgrade>();
    let (Some(on_upgrade), Some(key)) = (on_upgrade, websocket_key(&request)) else {
        let text = "this is a WebSocket of the Agent Host Protocol\n";
        return Ok((StatusCode::UPGRADE_REQUIRED, text).into_response());
    };
    let permit = server.host.connection_permit(&who)?;

    let host_name = header_text(&request, &header::HOST).to_owned();
    let resource = format!("https://{}/", truncated(host_name, MAX_HOST_HEADER));
    let tasks = server.host.tasks().clone();
    tasks.spawn(async move {
        let _permit = permit;
        if let Ok(socket) = on_upgrade.await {
            tokio::select! {
                biased;
                () = ended => {}
                () = connection::serve(server, who, resource, TokioIo::new(socket)) => {}
            }
        }
    });

    let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, Body::empty()).into_response())
}

/// Returns `None` unless the request opens a WebSocket.
fn websocket_key(request: &Parts) -> Option<&str> {
    let key = header_text(request, &header::SEC_WEBSOCKET_KEY);
    let is_websocket = header_text(request, &header::UPGRADE).eq_ignore_ascii_case("websocket")
        && header_text(request, &header::SEC_WEBSOCKET_VERSION) == "13"
        && !key.is_empty();
    is_websocket.then_some(key)
}

async fn health(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    if server.host.stopping().is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn readiness(State(server): State<Arc<Server>>) -> Result<&'static str, PlainError> {
    server.host.check_ready().await?;
    Ok("ok\n")
}

async fn metrics(
    State(server): State<Arc<Server>>,
    request: Request,
) -> Result<Response, PlainError> {
    let (request, _) = request.into_parts();
    let who = server.identify(&request).await?;
    let text = server.host.metrics_for(&who).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}
