//! `POST /v1/files`: the files bridge for a sandbox that is not a component.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;

use super::Server;
use alcove_core::resource::{Error, ErrorKind, Limits, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use alcove_storage::bridge::serve_caller;

pub(super) async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    // In a task of its own: a write lands, and must be audited, even if its client hangs up.
    let answering = server
        .host
        .0
        .tasks
        .clone()
        .spawn(async move { answer(&server, request).await });
    let (status, body) = match answering.await.map_err(Error::failed).flatten() {
        Ok(answer) => (StatusCode::OK, Bytes::from_owner(Paid(answer))),
        Err(error) => {
            let status = match error.kind() {
                ErrorKind::SignIn => StatusCode::UNAUTHORIZED,
                ErrorKind::Denied => StatusCode::FORBIDDEN,
                ErrorKind::NotFound => StatusCode::NOT_FOUND,
                ErrorKind::Exists | ErrorKind::Conflict => StatusCode::CONFLICT,
                ErrorKind::Invalid => StatusCode::BAD_REQUEST,
                ErrorKind::Unsupported => StatusCode::NOT_IMPLEMENTED,
                ErrorKind::Failed => StatusCode::SERVICE_UNAVAILABLE,
            };
            (
                status,
                json!({ "error": { "code": error.kind().code(), "message": error.to_string() } })
                    .to_string()
                    .into(),
            )
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Holds its reservation until the last byte is sent.
struct Paid(Reserved<Vec<u8>>);

impl AsRef<[u8]> for Paid {
    fn as_ref(&self) -> &[u8] {
        &self.0.value
    }
}

async fn answer(server: &Server, request: Request) -> Result<Reserved<Vec<u8>>> {
    let (host, (request, body)) = (&server.host, request.into_parts());
    let who = server
        .identify(&request)
        .await
        .map_err(|(_, why)| Error::sign_in(why.trim_end()))?;
    let caller = host
        .caller_for(&who, "connect", &request.uri.path())
        .await?;
    let homes = host
        .homes()
        .ok_or_else(|| Error::unsupported("this host keeps no Homes"))?;
    let (budget, limits) = (host.0.budget.for_connection(&who), host.limits());
    let call = receive(body, &budget, limits).await?;
    let (asked, answer) = serve_caller(homes, &caller, &budget, call.value.into()).await;
    let code = answer.as_ref().err().map_or(0, |error| error.kind().code());
    asked
        .into_iter()
        .for_each(|(act, uris)| host.audit(&caller, act.as_str(), act.changes(), &uris, code));
    answer
}

async fn receive(
    body: Body,
    budget: &ConnectionBudget,
    limits: &Limits,
) -> Result<Reserved<Vec<u8>>> {
    let (mut pieces, mut call) = (
        body.into_data_stream(),
        Reserved {
            value: Vec::new(),
            reservation: Reservation::default(),
        },
    );
    let stalled = |_| {
        Error::failed(format!(
            "no more of the call arrived for {} (limits.stall)",
            limits.stall
        ))
    };
    while let Some(piece) = tokio::time::timeout(limits.stall.0, pieces.next())
        .await
        .map_err(stalled)?
    {
        let piece = piece.map_err(Error::invalid)?;
        if call.value.len() + piece.len() > limits.message.bytes() {
            return Err(Error::invalid(format!(
                "the call is too large: the limit is {} (limits.message)",
                limits.message
            )));
        }
        call.reservation.merge(budget.try_reserve(piece.len())?);
        call.value.extend_from_slice(&piece);
    }
    Ok(call)
}
