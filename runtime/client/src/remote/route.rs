//! The way to `/v1/content`, the HTTP route through which an Alcove streams.

use std::time::Duration;

use alcove_core::content_headers::ROUTE_HEADER;
use alcove_core::resource::{Error, ErrorKind, Reason, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use reqwest::header::HeaderValue;
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{CONNECT_TIMEOUT, from_refusal, with_reason_in};
use crate::endpoint::token_in_query;

/// How long a host that still answers on its WebSocket may keep a transfer waiting. It is long,
/// since the host may itself be waiting for a bucket.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// The most bytes of an error's body that are read. The host's own messages are far shorter.
const MAX_ERROR_BYTES: usize = 64 * 1024;

/// Returns the HTTP URL of `path` beside a host's WebSocket, and so below any prefix of that.
pub(crate) fn http_url(websocket: &Url, path: &str) -> String {
    let mut base = websocket.clone();
    base.set_query(None);
    base.set_fragment(None);

    // `ws://` becomes `http://`, and `wss://` becomes `https://`.
    let after_ws = base.as_str().trim_start_matches("ws");
    format!("http{}{path}", after_ws.trim_end_matches('/'))
}

/// Returns a client that, like the WebSocket, takes the token to the host and nowhere else.
pub(crate) fn http_client(websocket: &Url) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_user_timeout(STALL_TIMEOUT);
    if websocket.scheme() == "ws" {
        // Loading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(Error::from_source)
}

/// A host's content route, which has been seen to answer.
#[derive(Clone)]
pub(super) struct Route {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
    /// Cancelled once the host's WebSocket has ended.
    closed: CancellationToken,
}

impl Route {
    /// Returns the route beside `websocket`, or `None` if something else answers in its place.
    pub async fn find(websocket: &Url, closed: CancellationToken) -> Option<Self> {
        // A name and a password would become a second `Authorization` header.
        let mut anonymous = websocket.clone();
        anonymous.set_username("").ok()?;
        anonymous.set_password(None).ok()?;

        let route = Self {
            http: http_client(websocket).ok()?,
            url: http_url(&anonymous, "/v1/content"),
            token: token_in_query(websocket),
            closed,
        };

        // The route refuses a request that names no resource, but does so with its header.
        let probe = route.authorize(route.http.head(&route.url));
        let response = route.send(probe.timeout(CONNECT_TIMEOUT)).await.ok()?;

        // A proxy may strip the token or change `Host`, which makes the route of no use.
        let is_shut = matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        );
        (response.headers().contains_key(ROUTE_HEADER) && !is_shut).then_some(route)
    }

    /// Starts a request for the resource `uri`.
    pub fn request(&self, method: Method, uri: &str) -> RequestBuilder {
        let uri = utf8_percent_encode(uri, NON_ALPHANUMERIC);
        self.authorize(self.http.request(method, format!("{}?uri={uri}", self.url)))
    }

    fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Sends a request, and returns the head of the response, whatever its status.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.while_connected(request.send()).await
    }

    /// Waits for a step of a transfer, unless the WebSocket shows that the host has gone.
    pub async fn while_connected<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        let error = tokio::select! {
            biased;
            result = step => match result {
                Ok(value) => return Ok(value),
                Err(error) => Error::from_source(error.without_url()),
            },
            () = self.closed.cancelled() => Error::failed("it has gone"),
        };
        Err(error.context("the connection to the host failed"))
    }

    /// Returns a response that is the route's own success, and the error of any other.
    pub async fn check(&self, mut response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() && response.headers().contains_key(ROUTE_HEADER) {
            return Ok(response);
        }

        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = self.while_connected(response.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = body["error"]["code"].as_i64().map(i32::try_from);

        let error = match (code, body["error"]["message"].as_str()) {
            (Some(Ok(code)), Some(message)) => {
                with_reason_in(&body["error"]["data"], from_refusal(code, message))
            }
            _ if status == StatusCode::PRECONDITION_FAILED => {
                from_refusal(ErrorKind::Conflict.code(), "it has changed")
            }
            _ => Error::failed(format!("the host, or a proxy before it, answered {status}")),
        };
        Err(match status {
            StatusCode::SERVICE_UNAVAILABLE => {
                let header = response.headers().get(reqwest::header::RETRY_AFTER);
                let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
                let error = error.with_retry_after(seconds.map(std::time::Duration::from_secs));
                error.with_reason(Reason::Busy)
            }
            StatusCode::PAYLOAD_TOO_LARGE => error.with_reason(Reason::TooLarge),
            _ => error,
        })
    }
}

/// Returns the etag in a header. A proxy that compresses makes it weak, and it is then of no use.
pub(super) fn unquote_etag(header: &HeaderValue) -> Option<String> {
    let escaped = header.as_bytes().strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    Some(percent_decode(escaped).decode_utf8().ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use alcove_core::content_headers::entity_tag;

    use super::*;

    #[test]
    fn a_route_is_below_the_prefix_and_has_no_token() {
        let url = Url::parse("wss://example.org/a/b/?tkn=secret#c").unwrap();
        assert_eq!(http_url(&url, "/v1/x"), "https://example.org/a/b/v1/x");
    }

    #[test]
    fn any_etag_passes_through_a_header() {
        let etag = "\"a, é\" 100%\n";
        let header = HeaderValue::from_str(&entity_tag(etag)).unwrap();
        assert_eq!(unquote_etag(&header).unwrap(), etag);
    }
}
