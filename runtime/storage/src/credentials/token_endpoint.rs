//! One request to the token endpoint of an OAuth server, as in RFC 6749.

use alcove_core::resource::{Error, Reason};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::is_header_safe;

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

/// The answer to a request that was not refused. Its refresh token may have been rotated even if
/// the rest cannot be used.
#[derive(Default, Deserialize)]
pub(crate) struct TokenResponse {
    #[serde(default)]
    pub access_token: String,
    #[serde(default, deserialize_with = "number_or_its_text")]
    pub expires_in: Option<u64>,
    /// It is present if the server has rotated the refresh token.
    pub refresh_token: Option<String>,
    /// The bytes that may still be stored, which only the issuer of a bucket's credential gives.
    #[cfg(feature = "files-bridge")]
    pub headroom_bytes: Option<u64>,
}

impl TokenResponse {
    pub fn has_usable_token(&self) -> bool {
        let token = &self.access_token;
        self.expires_in != Some(0) && !token.is_empty() && is_header_safe(token)
    }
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

/// Sends `request`, which has its form and its timeout already.
pub(crate) async fn request_token(request: RequestBuilder) -> Result<TokenResponse, TokenError> {
    // Without the header, GitHub answers with a form.
    let request = request.header(ACCEPT, "application/json");
    let response = request.send().await.map_err(send_failed)?;
    let status = response.status();
    let body = read_body(response).await.unwrap_or_default();

    match status {
        StatusCode::OK => Ok(parse_token(&body)),
        StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED => {
            let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
            let code = ERROR_CODES.into_iter().find(|&it| refusal["error"] == it);
            Err(TokenError::Rejected { status, code })
        }
        _ => Err(TokenError::Failed(Error::failed(status))),
    }
}

async fn read_body(response: Response) -> Option<Bytes> {
    let body = hyper::Response::from(response).into_body();
    let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
    Some(collected.ok()?.to_bytes())
}

fn parse_token(body: &[u8]) -> TokenResponse {
    let mut parsed: TokenResponse = serde_json::from_slice(body).unwrap_or_default();
    // Some servers say with an empty one that they have not rotated it.
    parsed.refresh_token.take_if(|token| token.is_empty());
    parsed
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
