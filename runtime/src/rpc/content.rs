//! `/v1/content?uri=...`: the content of any resource as a stream, for clients that know its URI.

use std::sync::Arc;

use alcove_core::content_headers::ROUTE_HEADER;
use alcove_core::resource::{Error, Result, Uri};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;

use super::Server;
use super::http::json_error;
use super::transfer::status::{Refusal, retry_after};
use super::transfer::{Requester, SAME_ORIGIN_ONLY, download, upload};
use crate::host::Host;

/// Every answer has this header, so that a client can tell it from that of a proxy in between.
const MARKER: HeaderName = HeaderName::from_static(ROUTE_HEADER);

pub(super) async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    let mut response = respond(&server, request).await.into_response();
    let headers = response.headers_mut();
    headers.insert(MARKER, HeaderValue::from_static("1"));
    response
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let json = json_error(self.status, &self.error);
        let retry_after = retry_after(self.error.retry_after());
        ([SAME_ORIGIN_ONLY], challenge, retry_after, json).into_response()
    }
}

async fn respond(server: &Server, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let requester = server.requester(&head).await?;
    transfer(&requester, &head, body).await
}

/// Answers a GET, a HEAD or a PUT of the resource that the query's `uri` names.
pub(super) async fn transfer(
    requester: &Requester,
    head: &Parts,
    body: Body,
) -> Result<Response, Refusal> {
    let uri = uri_in_query(&requester.host, head)?;
    if head.method == Method::PUT {
        upload::receive(requester, &uri, head, body).await
    } else {
        download::respond(requester, &uri, head).await
    }
}

pub(super) fn uri_in_query(host: &Host, request: &Parts) -> Result<Uri> {
    let query = request.uri.query().unwrap_or_default();
    let Some(encoded) = query.split('&').find_map(|pair| pair.strip_prefix("uri=")) else {
        return Err(Error::invalid("the query lacks `uri`"));
    };
    // As in any form, a space may be sent as `+`, and a plus sign is then `%2B`.
    let encoded = encoded.replace('+', " ");
    let text = percent_decode_str(&encoded).decode_utf8();
    host.parse_uri(&text.map_err(|_| Error::invalid("`uri` is not UTF-8"))?)
}
