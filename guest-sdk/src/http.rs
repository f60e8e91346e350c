//! Requests to the origins that the operator grants under `allow.http`.
//!
//! The host attaches any credential itself, and follows no redirect. This needs a host, so it
//! does not work in a native test.
//!
//! ```no_run
//! let response = alcove_guest::http::Request::get("https://api.example.com/v1/status").send()?;
//! assert_eq!(response.status, 200);
//! # Ok::<(), alcove_guest::Error>(())
//! ```

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::streams::StreamError;

use crate::abi::IN_HOST;
use crate::{Error, Result};

/// A request that has not been sent.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

/// A whole response, whatever its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    /// All of the body.
    pub body: Vec<u8>,
}

impl Request {
    /// A request with a method such as `POST`.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// A `GET`.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    /// Sends it and waits for the whole response. An origin that is not granted is "denied".
    pub fn send(self) -> Result<Response> {
        if !IN_HOST {
            return Err(Error::unsupported("HTTP needs the host"));
        }
        if self.parts().1.contains('@') {
            return Err(Error::invalid(format!(
                "a URL of {} cannot hold a login: use bearer_file",
                self.origin()
            )));
        }
        let unfit = || {
            Error::invalid(format!(
                "cannot make a request of {}: check its URL and headers",
                self.origin()
            ))
        };
        let request = self.outgoing().ok_or_else(unfit)?;
        let body = request.body().map_err(|()| lost())?;
        let pending = outgoing_handler::handle(request, None).map_err(|code| self.failure(code))?;
        // Where sending fails, the response says why.
        if let Ok(stream) = body.write() {
            let _ = self
                .body
                .chunks(4096)
                .try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
        }
        let _ = OutgoingBody::finish(body, None);
        pending.subscribe().block();
        let response = pending.get().and_then(Result::ok).ok_or_else(lost)?;
        self.receive(&response.map_err(|code| self.failure(code))?)
    }

    /// Its scheme, authority, and path with query.
    fn parts(&self) -> (&str, &str, &str) {
        let (scheme, rest) = self.url.split_once("://").unwrap_or(("", &self.url));
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        (scheme, authority, path)
    }

    /// Errors reach clients, and the rest of a URL may hold a secret.
    fn origin(&self) -> String {
        let (scheme, authority, _) = self.parts();
        format!(
            "{scheme}://{}",
            authority.rsplit('@').next().unwrap_or_default()
        )
    }

    fn outgoing(&self) -> Option<OutgoingRequest> {
        let (scheme, authority, path) = self.parts();
        let mut headers = self.headers.clone();
        if !self.body.is_empty() {
            headers.push((
                "content-length".to_owned(),
                self.body.len().to_string().into(),
            ));
        }
        let request = OutgoingRequest::new(Fields::from_list(&headers).ok()?);
        let scheme = match scheme {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            _ => return None,
        };
        request
            .set_method(&Method::Other(self.method.clone()))
            .ok()?;
        request.set_scheme(Some(&scheme)).ok()?;
        request.set_authority(Some(authority)).ok()?;
        request
            .set_path_with_query(Some(&format!(
                "/{}",
                path.strip_prefix('/').unwrap_or(path)
            )))
            .ok()?;
        Some(request)
    }

    fn receive(&self, response: &IncomingResponse) -> Result<Response> {
        let text =
            |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into_owned());
        let headers = response.headers().entries().into_iter().map(text).collect();
        let incoming = response.consume().map_err(|()| lost())?;
        let stream = incoming.stream().map_err(|()| lost())?;
        let mut body = Vec::new();
        loop {
            match stream.blocking_read(64 * 1024) {
                Ok(chunk) => body.extend(chunk),
                Err(StreamError::Closed) => {
                    return Ok(Response {
                        status: response.status(),
                        headers,
                        body,
                    });
                }
                Err(StreamError::LastOperationFailed(error)) => {
                    // Wasmtime gives no `http_error_code` for a body's error, only its text.
                    return Err(self.failure(match error.to_debug_string() {
                        cause if cause.contains("body size") => {
                            ErrorCode::HttpResponseBodySize(None)
                        }
                        cause => ErrorCode::InternalError(Some(cause)),
                    }));
                }
            }
        }
    }

    fn failure(&self, code: ErrorCode) -> Error {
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

fn lost() -> Error {
    Error::other("the HTTP exchange broke off")
}
