//! `POST /v1/files`: the files bridge for a sandbox that is not a component.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;

use super::Server;
use crate::bridge::serve_caller;
use crate::resource::{Allowance, Charged, Error, ErrorKind, Lease, Limits, Result};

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

/// Holds its lease until the last byte is sent.
struct Paid(Charged<Vec<u8>>);

impl AsRef<[u8]> for Paid {
    fn as_ref(&self) -> &[u8] {
        &self.0.value
    }
}

async fn answer(server: &Server, request: Request) -> Result<Charged<Vec<u8>>> {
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
    let (allowance, limits) = (host.0.budget.allowance(&who), host.limits());
    let call = receive(body, &allowance, limits).await?;
    let (asked, answer) = serve_caller(homes, &caller, &allowance, call.value.into()).await;
    let code = answer.as_ref().err().map_or(0, |error| error.kind().code());
    asked
        .into_iter()
        .for_each(|(act, uris)| host.audit(&caller, act.word(), act.changes(), &uris, code));
    answer
}

async fn receive(body: Body, allowance: &Allowance, limits: &Limits) -> Result<Charged<Vec<u8>>> {
    let (mut pieces, mut call) = (
        body.into_data_stream(),
        Charged {
            value: Vec::new(),
            lease: Lease::default(),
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
        call.lease.absorb(allowance.try_take(piece.len())?);
        call.value.extend_from_slice(&piece);
    }
    Ok(call)
}
