//! How a browser signs in and out, and how its requests are known.

use alcove_core::resource::{Error, Result};
use alcove_core::sync::Reserved;
use alcove_core::units::Size;
use alcove_storage::access::Who;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::{Shared, small_json};
use crate::host::{BrowserSession, Credentials, LINK_LIFETIME};
use crate::rpc::Server;
use crate::rpc::body::receive;
use crate::rpc::credentials::bearer_token;
use crate::rpc::transfer::Requester;
use crate::rpc::transfer::status::Refusal;

/// The largest body that is read before its sender is known. It has room for the longest URI, with
/// every byte escaped.
const MAX_STRANGERS_BODY: Size = Size::kib(56);

/// What a browser signs in with.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Proof {
    Token(String),
    Link(String),
}

impl Server {
    /// Returns the browser whose secret is the request's bearer token.
    pub(super) async fn browser(&self, request: &Parts) -> Result<(BrowserSession, Requester)> {
        let secret = bearer_token(request).unwrap_or_default();
        self.browser_with(secret, request).await
    }

    pub(super) async fn browser_with(
        &self,
        secret: &str,
        request: &Parts,
    ) -> Result<(BrowserSession, Requester)> {
        let session = self.host.browser_session(secret, request.uri.path())?;
        let requester = self.requester_as(session.who.clone(), request).await?;
        Ok((session, requester))
    }

    /// Reads a body that says who sent it.
    pub(super) async fn receive_from_stranger(&self, body: Body) -> Result<Reserved<Vec<u8>>> {
        let budget = self.host.budget_for(&Who::Nobody);
        receive(body, &budget, self.host.limits(), Some(MAX_STRANGERS_BODY)).await
    }
}

/// Answers `alcovectl console`. It takes a token, and no session's secret.
pub(super) async fn create_link(
    State(server): Shared,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let who = server.identify(&head).await?;
    let link = server.host.create_console_link(&who).await?;
    let seconds = LINK_LIFETIME.as_secs();
    Ok(small_json(&json!({ "link": link, "seconds": seconds })))
}

pub(super) async fn begin(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let body = server.receive_from_stranger(body).await?;
    // The parser's own message could quote the token.
    let proof = serde_json::from_slice(&body.value)
        .map_err(|_| Error::invalid("a sign-in is JSON with a `token` or a `link`"))?;

    let who = match proof {
        Proof::Link(link) => server.host.use_console_link(&link)?,
        Proof::Token(token) => {
            let credentials = Credentials {
                token: Some(&token),
                is_from_web_page: true,
                is_to_foreign_name: false,
            };
            server.connect(credentials, &head).await?
        }
    };
    let secret = server.host.begin_browser_session(&who).await?;
    Ok(small_json(&json!({ "secret": secret })))
}

/// Tells the page who it is signed in as, or by a refusal that it no longer is.
pub(super) async fn describe(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let (session, requester) = server.browser(&head).await?;
    let token = session.who.token().map(|token| token.record());
    Ok(small_json(&json!({
        "person": requester.call.caller.to_string(),
        "token": token.map(|record| json!({ "id": record.id, "name": record.name })),
    })))
}

/// Signs out. That works even while the gate would refuse the session, as it does while the users
/// file is damaged.
pub(super) async fn end(State(server): Shared, request: Request) -> Result<StatusCode, Refusal> {
    let (head, _) = request.into_parts();
    let secret = bearer_token(&head).unwrap_or_default();
    let session = server.host.browser_session(secret, head.uri.path())?;
    server.host.end_browser_session(&session);
    Ok(StatusCode::NO_CONTENT)
}
