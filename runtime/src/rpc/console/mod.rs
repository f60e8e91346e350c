//! `/console`: a page that shows each person what they may reach.
//!
//! The page's scripts, which are in `runtime/console`, are a client of the protocol like any other.
//! This module serves them, signs a browser in, and answers the few questions that the protocol has
//! no word for.
//!
//! There is no cookie. A browser sends a cookie to every port of a host, so any other server on
//! `localhost` could collect it, and it sends one for other sites' pages too. Instead the page keeps
//! its session's secret in its origin's storage, and puts it in each request itself.

mod assets;
mod content;
#[cfg(all(any(test, fuzzing), feature = "files-bridge"))]
pub(super) mod fuzz;
mod markdown;
mod sign_in;

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Operation, Result};
use alcove_core::sync::{FairSemaphore, Reserved};
use alcove_core::units::Size;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::{Value, json};

use super::Server;
use super::body::receive;
use super::content::uri_in_query;
use super::http::{accept_websocket, json_response};
use super::transfer::SAME_ORIGIN_ONLY;
use super::transfer::status::Refusal;

/// What the page may load and run: its own files, and images that its scripts have read. With no
/// trusted type allowed, a script cannot turn a string into markup even by mistake.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Every answer has these, unless it has set one itself. A resource's content has a stricter policy.
const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (
        HeaderName::from_static("cross-origin-opener-policy"),
        "same-origin",
    ),
    SAME_ORIGIN_ONLY,
];

/// The subprotocol that the page's WebSocket asks for. It offers its session's secret as a second
/// one, since a script can set no other header there, and an address may be logged.
const SUBPROTOCOL: &str = "alcove-console";

/// The largest record or Markdown text that the page may send.
const MAX_DOCUMENT: Size = Size::kib(256);

/// The most records and Markdown texts that are parsed at once, of which a person gets one. Each
/// keeps a thread busy, and the check of a record holds up the writes to its scheme's root.
const MAX_PARSING: usize = 4;

type Shared = State<Arc<Server>>;

pub(super) fn routes() -> Router<Arc<Server>> {
    let parsing = Arc::new(FairSemaphore::new(MAX_PARSING).per_person(1));
    let session = get(sign_in::describe)
        .post(sign_in::begin)
        .delete(sign_in::end);

    // The addresses that the page uses are relative, so that it also works below a proxy's prefix.
    Router::new()
        .route("/console", get(Redirect::temporary("console/")))
        .route("/console/", get(assets::page))
        .route("/console/assets/{*name}", get(assets::file))
        .route("/console/api/links", post(sign_in::create_link))
        .route("/console/api/session", session)
        .route("/console/api/socket", get(socket))
        .route("/console/api/schemes", get(schemes))
        .route("/console/api/changes", get(changes))
        .route("/console/api/check/{scheme}", post(check_record))
        .route("/console/api/markdown", post(render_markdown))
        .route(
            "/console/api/content",
            get(content::call).put(content::call),
        )
        .route("/console/api/download", post(content::download))
        .route_layer(Extension(parsing))
        .route_layer(map_response(add_headers))
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn socket(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let offered = super::credentials::header_text(&head, &header::SEC_WEBSOCKET_PROTOCOL);
    let (_, secret) = offered.split_once(',').unwrap_or_default();
    let (session, _) = server.browser_with(secret.trim(), &head).await?;

    let mut response = accept_websocket(server, session.who.clone(), head, session.ended())?;
    let chosen = HeaderValue::from_static(SUBPROTOCOL);
    let headers = response.headers_mut();
    headers.insert(header::SEC_WEBSOCKET_PROTOCOL, chosen);
    Ok(response)
}

async fn schemes(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let (_, requester) = server.browser(&head).await?;
    let schemes = server.host.scheme_reports(&requester.call).await;
    Ok(reserved_json(&requester.call, json!(schemes).to_string()).await?)
}

async fn changes(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let (_, requester) = server.browser(&head).await?;
    let uri = uri_in_query(&server.host, &head)?;
    let caller = &requester.call.caller;
    let changes = server.host.allowed_changes(caller, &uri).await;
    let words = changes.into_iter().map(Operation::as_str).collect();
    Ok(small_json(&words))
}

/// Checks a record against its scheme's manifest. A write does that only for a new record, and the
/// page does not run a stranger's patterns itself, since one could hang it.
async fn check_record(
    State(server): Shared,
    Extension(parsing): Extension<Arc<FairSemaphore>>,
    Path(scheme): Path<String>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let (head, body) = request.into_parts();
    let (_, requester) = server.browser(&head).await?;
    let call = &requester.call;
    let record = receive_document(&server, call, body).await?;

    let _permit = parsing.acquire(call.caller.fairness_key()).await;
    let checking = server.host.check_record(call, &scheme, record.value);
    checking.await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn render_markdown(
    State(server): Shared,
    Extension(parsing): Extension<Arc<FairSemaphore>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let (_, requester) = server.browser(&head).await?;
    let call = &requester.call;
    let source = receive_document(&server, call, body).await?;

    let permit = parsing.acquire(call.caller.fairness_key()).await;
    let rendering = alcove_core::sync::blocking(move || {
        let _permit = permit;
        markdown::render(str::from_utf8(&source.value).map_err(Error::invalid)?)
    });
    Ok(reserved_json(call, rendering.await?).await?)
}

async fn receive_document(server: &Server, call: &Call, body: Body) -> Result<Reserved<Vec<u8>>> {
    receive(body, &call.budget, server.host.limits(), Some(MAX_DOCUMENT)).await
}

/// Returns an answer that may be large, and so is reserved until it has been sent.
async fn reserved_json(call: &Call, json: String) -> Result<Response> {
    let reservation = call.budget.reserve(json.len()).await?;
    let value = json.into_bytes();
    Ok(json_response(Bytes::from_owner(Reserved {
        value,
        reservation,
    })))
}

fn small_json(json: &Value) -> Response {
    json_response(json.to_string())
}
