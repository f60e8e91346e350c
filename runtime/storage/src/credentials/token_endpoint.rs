//! One request to the token endpoint of an OAuth server, as in RFC 6749.

use std::time::Duration;

use alcove_core::resource::{Error, Reason};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::is_header_safe;

/// The longest that a request may take. Calls wait for it when the token is about to expire.
const TIMEOUT: Duration = Duration::from_secs(8);

/// The largest response that is read. It holds only a few tokens and numbers.
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

/// The error codes of RFC 6749, section 5.2. No other word of a refusal is passed on, since the
/// server may quote the secret that it refused.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// The answer to a request that was granted.
#[derive(Deserialize)]
pub(crate) struct TokenResponse {
    pub access_token: String,
    #[serde(default, deserialize_with = "number_or_its_text")]
    pub expires_in: Option<u64>,
    /// It is present if the server has rotated the refresh token.
    pub refresh_token: Option<String>,
    /// The bytes that may still be stored, which only the issuer of a bucket's credential gives.
    #[cfg(feature = "files-bridge")]
    pub headroom_bytes: Option<u64>,
}

/// Why a request got no token.
pub(crate) enum TokenError {
    /// The server holds the request or its secrets to be wrong.
    Rejected {
        status: StatusCode,
        code: Option<&'static str>,
    },
    /// Anything else, which may pass by itself.
    Failed(Error),
}

/// Sends `request`, which has its form already.
pub(crate) async fn request_token(request: RequestBuilder) -> Result<TokenResponse, TokenError> {
    // Without the header, GitHub answers with a form.
    let request = request.header(ACCEPT, "application/json").timeout(TIMEOUT);
    let response = request.send().await.map_err(send_failed)?;
    let status = response.status();
    let body = read_body(response).await.unwrap_or_default();

    match status {
        StatusCode::OK => parse_token(&body).ok_or_else(unusable_answer),
        StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED => {
            let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
            let code = ERROR_CODES.into_iter().find(|&it| refusal["error"] == it);
            Err(TokenError::Rejected { status, code })
        }
        _ => Err(TokenError::Failed(Error::failed(status))),
    }
}

pub(crate) fn unusable_answer() -> TokenError {
    let cause = "its answer has no usable access_token and expires_in";
    TokenError::Failed(Error::failed(cause))
}

async fn read_body(response: Response) -> Option<Bytes> {
    let body = hyper::Response::from(response).into_body();
    let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
    Some(collected.ok()?.to_bytes())
}

/// Returns `None` unless the body holds a token that can be used.
fn parse_token(body: &[u8]) -> Option<TokenResponse> {
    let mut parsed: TokenResponse = serde_json::from_slice(body).ok()?;
    // Some servers say with an empty one that they have not rotated it.
    parsed.refresh_token.take_if(|token| token.is_empty());

    let token = &parsed.access_token;
    let is_usable = parsed.expires_in != Some(0) && !token.is_empty() && is_header_safe(token);
    is_usable.then_some(parsed)
}

/// Entra's first version gives `expires_in` as a string.
fn number_or_its_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text.parse().ok(),
        other => other.as_u64(),
    })
}

/// Returns the error for a request that got no response. It omits the URL, which may be secret.
fn send_failed(error: reqwest::Error) -> TokenError {
    let is_timeout = error.is_timeout();
    let mut failure = Error::from_source(error.without_url());
    if is_timeout {
        failure = failure.with_reason(Reason::TimedOut);
    }
    TokenError::Failed(failure)
}
