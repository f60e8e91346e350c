//! A small HTTP client, for the origins that the operator grants under `allow.http`.
//!
//! The host attaches any credential itself, and follows no redirect. A native test has no host, so
//! there every request fails as "unsupported".
//!
//! ```no_run
//! let response = alcove_guest::http::Request::get("https://api.example.com/v1/status").send()?;
//! assert_eq!(response.status, 200);
//! # Ok::<(), alcove_guest::Error>(())
//! ```

mod streaming;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::streams::{InputStream, StreamError};

use crate::abi::HAS_HOST;
use crate::{Error, Result};

/// The most bytes that WASI accepts in one `blocking_write_and_flush`.
const WRITE_CHUNK_BYTES: usize = 4096;

/// The number of bytes that each read of a response body asks for.
const READ_CHUNK_BYTES: u64 = 64 * 1024;

/// A request that has not been sent yet.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

/// A complete response, whatever its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code, such as 200.
    pub status: u16,
    /// The name and value of each header. Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The complete body.
    pub body: Vec<u8>,
}

impl Request {
    /// Creates a request with a method such as `POST`. It has no headers and an empty body.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Creates a `GET` request.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Sets the body, which is empty by default.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sends the request and waits for the complete response. A status such as 404 is no error.
    ///
    /// Fails as "denied" if the origin is not granted, and as "invalid" if the URL holds a login or
    /// the request is malformed. A broken connection or an exceeded limit is "other".
    pub fn send(self) -> Result<Response> {
        let url = self.check_url()?;
        let Some(request) = self.to_outgoing(&url) else {
            return Err(Error::invalid(format!(
                "cannot make a request of {}: check its URL and headers",
                url.origin()
            )));
        };

        let body = request.body().map_err(|()| interrupted())?;
        let pending = outgoing_handler::handle(request, None).map_err(|code| url.error(code))?;
        write_body(body, &self.body);

        pending.subscribe().block();
        match pending.get() {
            Some(Ok(Ok(response))) => read_response(&response, &url),
            Some(Ok(Err(code))) => Err(url.error(code)),
            Some(Err(())) | None => Err(interrupted()),
        }
    }

    /// Returns the pieces of the URL, or fails if no request can be sent to it.
    fn check_url(&self) -> Result<UrlParts<'_>> {
        if !HAS_HOST {
            return Err(Error::unsupported("HTTP needs the host"));
        }

        let url = UrlParts::split(&self.url);
        if url.authority.contains('@') {
            return Err(Error::invalid(format!(
                "a URL of {} cannot hold a login: use bearer_file",
                url.origin()
            )));
        }
        Ok(url)
    }

    /// Builds the WASI request, or returns `None` if its method, URL or headers are not valid.
    fn to_outgoing(&self, url: &UrlParts) -> Option<OutgoingRequest> {
        let mut headers = self.headers.clone();
        if !self.body.is_empty() {
            let length = self.body.len().to_string();
            headers.push(("content-length".to_owned(), length.into()));
        }
        let request = OutgoingRequest::new(Fields::from_list(&headers).ok()?);

        let scheme = match url.scheme {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            _ => return None,
        };
        let method = Method::Other(self.method.clone());
        let path = url.path_and_query;
        let absolute_path = format!("/{}", path.strip_prefix('/').unwrap_or(path));

        request.set_method(&method).ok()?;
        request.set_scheme(Some(&scheme)).ok()?;
        request.set_authority(Some(url.authority)).ok()?;
        request.set_path_with_query(Some(&absolute_path)).ok()?;
        Some(request)
    }
}

/// A URL in the pieces that WASI takes. A piece that the URL lacks is empty.
struct UrlParts<'a> {
    scheme: &'a str,
    authority: &'a str,
    path_and_query: &'a str,
}

impl<'a> UrlParts<'a> {
    fn split(url: &'a str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let authority_end = rest.find(['/', '?']).unwrap_or(rest.len());
        let (authority, path_and_query) = rest.split_at(authority_end);
        Self {
            scheme,
            authority,
            path_and_query,
        }
    }

    /// Returns the scheme, host and port. An error shows no more of the URL than this, because
    /// errors reach clients and the rest may hold a secret.
    fn origin(&self) -> String {
        let host_and_port = self.authority.rsplit('@').next().unwrap_or_default();
        format!("{}://{host_and_port}", self.scheme)
    }

    /// Returns the error for a request to this URL that failed with `code`.
    fn error(&self, code: ErrorCode) -> Error {
        let origin = self.origin();
        match code {
            ErrorCode::HttpRequestDenied => {
                Error::denied(format!("{origin} is not granted (allow.http)"))
            }
            ErrorCode::DestinationIpProhibited => {
                Error::denied(format!("{origin} is at a private address (allow.http)"))
            }
            ErrorCode::HttpResponseBodySize(_) | ErrorCode::HttpRequestBodySize(_) => Error::other(
                format!("{origin}: the body is too large (limits.http_body)"),
            ),
            ErrorCode::ConnectionLimitReached => Error::other(format!(
                "{origin}: too many requests are under way (limits.http_requests)"
            )),
            ErrorCode::InternalError(Some(cause)) => Error::other(format!("{origin}: {cause}")),
            other => Error::other(format!("{origin}: {other}")),
        }
    }
}

/// Sends `data` as a request's body. Failures are ignored here, since the response gives the cause.
fn write_body(body: OutgoingBody, data: &[u8]) {
    if let Ok(stream) = body.write() {
        for chunk in data.chunks(WRITE_CHUNK_BYTES) {
            if stream.blocking_write_and_flush(chunk).is_err() {
                break;
            }
        }
    }
    let _ = OutgoingBody::finish(body, None);
}

fn read_response(response: &IncomingResponse, url: &UrlParts) -> Result<Response> {
    let entries = response.headers().entries();
    let headers = entries
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
        .collect();

    let incoming = response.consume().map_err(|()| interrupted())?;
    let stream = incoming.stream().map_err(|()| interrupted())?;
    let body = read_to_end(&stream).map_err(|code| url.error(code))?;

    Ok(Response {
        status: response.status(),
        headers,
        body,
    })
}

fn read_to_end(stream: &InputStream) -> Result<Vec<u8>, ErrorCode> {
    let mut data = Vec::new();
    loop {
        match stream.blocking_read(READ_CHUNK_BYTES) {
            Ok(chunk) => data.extend(chunk),
            Err(StreamError::Closed) => return Ok(data),
            Err(StreamError::LastOperationFailed(error)) => {
                // Wasmtime gives no `http_error_code` for a body's error, only its text.
                let cause = error.to_debug_string();
                if cause.contains("body size") {
                    return Err(ErrorCode::HttpResponseBodySize(None));
                }
                return Err(ErrorCode::InternalError(Some(cause)));
            }
        }
    }
}

/// Returns the error for a failure that WASI reports without a cause.
fn interrupted() -> Error {
    Error::other("the HTTP exchange broke off")
}
