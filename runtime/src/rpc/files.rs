//! `POST /v1/files`: the files bridge for a sandbox that is not a component.

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Limits, Reason, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved, blocking};
use alcove_storage::bridge::HomeRequest;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use super::Server;
use super::http::status_of;

pub(super) async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    // A write lands, and must be audited, even if its client hangs up. So it gets its own task.
    let tasks = server.host.tasks().clone();
    let task = tasks.spawn(async move { respond(&server, request).await });

    let (status, body) = match task.await.map_err(Error::failed).flatten() {
        Ok(json) => (StatusCode::OK, Bytes::from_owner(ReservedBody(json))),
        Err(error) => {
            let json = json!({
                "error": { "code": error.kind().code(), "message": error.to_string() },
            });
            (status_of(&error), json.to_string().into())
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// A response body that holds its reservation until its last byte is sent.
struct ReservedBody(Reserved<Vec<u8>>);

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0.value
    }
}

async fn respond(server: &Server, request: Request) -> Result<Reserved<Vec<u8>>> {
    let host = &server.host;
    let (head, body) = request.into_parts();
    // This endpoint answers every fault of the credentials with 401.
    let who = server.identify(&head).await.map_err(Error::sign_in)?;
    let caller = host.caller_for(&who, "connect", &head.uri.path()).await?;
    // A host with no Homes says so before it has read a large body.
    host.require_homes()?;

    let call = Call::new(caller, host.budget_for(&who));
    let Reserved {
        value: json,
        reservation: _reservation,
    } = receive(body, &call.budget, host.limits()).await?;
    let request = blocking(move || HomeRequest::parse(&json)).await?;
    Ok(host.perform_on_home(&call, request).await?.json)
}

/// Reads a whole body, and reserves its bytes as they arrive.
async fn receive(
    body: Body,
    budget: &ConnectionBudget,
    limits: &Limits,
) -> Result<Reserved<Vec<u8>>> {
    let stall = limits.stall;
    let stalled = |_| {
        Error::timed_out(format!(
            "no more of the call arrived for {stall} (limits.stall)"
        ))
    };

    let mut chunks = body.into_data_stream();
    let mut value = Vec::new();
    let mut reservation = Reservation::default();
    while let Some(chunk) = timeout(stall.0, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(Error::invalid)?;
        if value.len() + chunk.len() > limits.message.bytes() {
            let limit = limits.message;
            let message = format!("the call is too large: the limit is {limit} (limits.message)");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        reservation.merge(budget.try_reserve(chunk.len())?);
        value.extend_from_slice(&chunk);
    }
    Ok(Reserved { value, reservation })
}
