//! `/mcp`: a model's tools over Streamable HTTP, within the access of each request's token.

mod backend;

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Result};
use alcove_core::sync::FairSemaphore;
use alcove_mcp::{Access, MAX_REQUEST, respond_over_http};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use http_body_util::BodyExt;
use tokio::time::timeout;

use self::backend::RequestBackend;
use super::Server;
use super::body::receive;
use super::transfer::status::Refusal;

/// The most requests that are served at once. Each may keep a thread busy, as an edit does.
const MAX_REQUESTS: usize = 128;

/// The most of those that are one person's. Their others wait.
const MAX_REQUESTS_PER_PERSON: usize = 16;

/// A request takes about this many times its size, once it is parsed.
const PARSED_FACTOR: usize = 8;

/// The most that an answer of a page takes, with the page itself.
const ANSWER_BYTES: usize = 512 * 1024;

pub(super) fn routes() -> Router<Arc<Server>> {
    let permits = FairSemaphore::new(MAX_REQUESTS).per_person(MAX_REQUESTS_PER_PERSON);
    let handler = move |State(server): State<Arc<Server>>, request| async move {
        let response = respond(&server, &permits, request).await;
        response.unwrap_or_else(|error| Refusal::from(error).into_response())
    };
    Router::new().route("/mcp", any(handler))
}

async fn respond(server: &Server, permits: &FairSemaphore, request: Request) -> Result<Response> {
    let host = &server.host;
    let (head, body) = request.into_parts();
    let who = server.identify(&head).await?;
    let caller = host.caller_for(&who, "connect", &head.uri.path()).await?;
    let call = Call::new(caller, host.budget_for(&who));

    let receiving = receive(body, &call.budget, host.limits(), Some(MAX_REQUEST));
    let json = host.unless_stopping(receiving).await??;
    let limit = host.limits().stall;
    let acquiring = permits.acquire(call.caller.fairness_key());
    let Ok(permit) = host.unless_stopping(timeout(limit.0, acquiring)).await? else {
        return Err(Error::busy(format!(
            "{MAX_REQUESTS_PER_PERSON} requests of yours have been under way for {limit}"
        )));
    };

    let access = if host.may_change_anything(&call.caller) {
        Access::ReadWrite
    } else {
        Access::ReadOnly
    };
    let held = PARSED_FACTOR * json.value.len() + ANSWER_BYTES;
    let reservation = call.budget.reserve(held).await?;
    let turn = Arc::new(permit);
    let backend = RequestBackend::new(host, who, call.budget, reservation, &turn);
    let backend = Arc::new(backend);

    let request = Request::from_parts(head, Bytes::from_owner(json));
    let stopping = host.stopping().clone();
    let responding = respond_over_http(backend.clone(), access, request, stopping);
    let response = host.tasks().track_future(responding).await;

    // What the request has reserved pays for its answer too, until the last byte has been sent.
    Ok(response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _backend = backend.clone();
            frame.map_data(|data| Bytes::from_owner(PaidData { data, _backend }))
        }))
    }))
}

struct PaidData {
    data: Bytes,
    _backend: Arc<RequestBackend>,
}

impl AsRef<[u8]> for PaidData {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}
