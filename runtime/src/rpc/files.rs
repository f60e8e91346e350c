//! `POST /v1/files`: the files bridge for a sandbox that is not a component.

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Result};
use alcove_core::sync::{Reserved, blocking};
use alcove_storage::bridge::HomeRequest;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::response::Response;

use super::Server;
use super::body::receive;
use super::http::{json_error, json_response, status_of};

pub(super) async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    let host = server.host.clone();
    let responding = async move { respond(&server, request).await };

    // Hyper drops this future if the client hangs up, and the call may be a change.
    match host.run_to_end(responding).await {
        Ok(json) => json_response(Bytes::from_owner(json)),
        Err(error) => json_error(status_of(&error), &error),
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
    let receiving = async {
        tokio::select! {
            received = receive(body, &call.budget, host.limits(), None) => received,
            ended = host.token_ended(&who) => Err(ended),
        }
    };
    let Reserved {
        value: json,
        reservation: _reservation,
    } = host.unless_stopping(receiving).await??;
    let request = blocking(move || HomeRequest::parse(&json)).await?;
    Ok(host.perform_on_home(&call, request).await?.json)
}
