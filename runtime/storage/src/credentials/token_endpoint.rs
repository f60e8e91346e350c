//! One request to the token endpoint of an OAuth server, as in RFC 6749.

use std::time::Duration;

use alcove_core::resource::{Error, Reason};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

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

/// A request for a token, in exchange for a refresh token or in the client's own right.
pub(crate) struct TokenRequest<'a> {
    pub url: &'a str,
    pub timeout: Duration,
    pub refresh_token: Option<&'a str>,
    pub client_id: Option<&'a str>,
    pub client_secret: Option<&'a str>,
    pub scope: Option<&'a str>,
}

impl TokenRequest<'_> {
    /// A server takes the client's secret in the form or as Basic, and many refuse both at once. So
    /// the second way is tried if the first is not accepted, which uses up no refresh token.
    pub async fn send(&self, http: &Client) -> Result<TokenResponse, TokenError> {
        let post = || http.post(self.url).timeout(self.timeout);

        let mut form = match self.refresh_token {
            Some(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token)],
            None => vec![("grant_type", "client_credentials")],
        };
        form.extend(self.scope.map(|scope| ("scope", scope)));

        let mut with_client = form.clone();
        with_client.extend(self.client_id.map(|id| ("client_id", id)));
        with_client.extend(self.client_secret.map(|secret| ("client_secret", secret)));
        let outcome = request_token(post().form(&with_client)).await;

        if let Err(TokenError::Rejected { status, code }) = outcome
            && (status == StatusCode::UNAUTHORIZED || code == Some("invalid_client"))
            && let Some((id, secret)) = self.client_id.zip(self.client_secret)
        {
            // RFC 6749, section 2.3.1, has both halves encoded as in a form.
            let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            let request = post().basic_auth(encoded(id), Some(encoded(secret)));
            return request_token(request.form(&form)).await;
        }
        outcome
    }
}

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
    /// The keys that the issuer of a credential for S3 gives in place of a token.
    #[cfg(feature = "files-bridge")]
    #[serde(flatten)]
    pub keys: Option<IssuedKeys>,
}

/// Temporary keys for S3.
#[cfg(feature = "files-bridge")]
#[derive(Deserialize)]
pub(crate) struct IssuedKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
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
