//! `POST /v1/files`: the files bridge for a sandbox that is not a component.

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Result};
use alcove_core::sync::{Reserved, blocking};
use alcove_storage::bridge::HomeRequest;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::Server;
use super::body::{ReservedBody, receive};
use super::http::status_of;

pub(super) async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    let host = server.host.clone();
    let responding = async move { respond(&server, request).await };

    // Hyper drops this future if the client hangs up, and the call may be a change.
    let (status, body) = match host.run_to_end(responding).await {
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
