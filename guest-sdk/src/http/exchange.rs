//! One request and its response, over `wasi:http`.
//!
//! An exchange never waits for the host to take its request. The host may be holding that back
//! until another exchange of the same instance has been read.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, IncomingResponse, Method, OutgoingBody,
    OutgoingRequest, Scheme,
};
use wasip2::io::poll::Pollable;
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use super::url::UrlParts;
use super::{Request, Response};
use crate::{Error, Result};

/// The number of bytes that each read of a response body asks for.
const READ_CHUNK_BYTES: u64 = 64 * 1024;

/// A request that is under way. Each method takes the [`Request`] that it was started with.
pub struct Exchange {
    /// It is `None` once the whole body has been sent.
    upload: Option<Upload>,
    response: FutureIncomingResponse,
}

/// The body of a request, while it is being sent.
struct Upload {
    // WASI traps unless the stream is dropped before its body, so the order of these two matters.
    stream: OutputStream,
    body: OutgoingBody,
    sent_bytes: usize,
}

/// Why an exchange gave no response.
pub enum Failure {
    Code(ErrorCode),
    /// WASI gave no cause.
    Interrupted,
}

impl Exchange {
    pub fn start(request: &Request) -> Result<Self> {
        let url = UrlParts::split(&request.url);
        let Some(outgoing) = to_outgoing(request, &url) else {
            return Err(Error::invalid(format!(
                "cannot make a request of {}: check its URL and headers",
                url.origin()
            )));
        };

        let interrupted = |()| Failure::Interrupted.into_error(request);
        let body = outgoing.body().map_err(interrupted)?;
        let response = outgoing_handler::handle(outgoing, None)
            .map_err(|code| Failure::Code(code).into_error(request))?;
        let upload = Upload {
            stream: body.write().map_err(interrupted)?,
            body,
            sent_bytes: 0,
        };
        Ok(Self {
            upload: Some(upload),
            response,
        })
    }

    /// Returns what becomes ready when [`advance`](Self::advance) can do more. Drop it before that.
    pub fn subscribe(&self) -> Pollable {
        match &self.upload {
            Some(upload) => upload.stream.subscribe(),
            None => self.response.subscribe(),
        }
    }

    /// Sends as much as the host takes, and reads the whole response if its head has arrived.
    pub fn advance(&mut self, request: &Request) -> Option<Result<Response, Failure>> {
        // A failure to send is ignored here, since the response gives the cause.
        let is_over = |upload: &mut Upload| upload.send(&request.body).unwrap_or(true);
        if let Some(Upload { stream, body, .. }) = self.upload.take_if(is_over) {
            drop(stream);
            let _ = OutgoingBody::finish(body, None);
        }
        if self.upload.is_some() {
            return None;
        }

        Some(match self.response.get()? {
            Ok(Ok(response)) => read_response(&response, request),
            Ok(Err(code)) => Err(Failure::Code(code)),
            Err(()) => Err(Failure::Interrupted),
        })
    }
}

impl Upload {
    /// Writes what the stream has room for, and returns whether all of `data` has been taken.
    fn send(&mut self, data: &[u8]) -> Result<bool, StreamError> {
        loop {
            // After a flush there is no room until the flush is complete.
            let room = usize::try_from(self.stream.check_write()?).unwrap_or(usize::MAX);
            let rest = &data[self.sent_bytes..];
            if room == 0 || rest.is_empty() {
                return Ok(room > 0);
            }

            let chunk = &rest[..room.min(rest.len())];
            self.stream.write(chunk)?;
            self.sent_bytes += chunk.len();
            if self.sent_bytes == data.len() {
                self.stream.flush()?;
            }
        }
    }
}

impl Failure {
    /// Returns whether the host sent nothing, because this instance has too many requests open.
    pub fn is_too_many(&self) -> bool {
        matches!(self, Self::Code(ErrorCode::ConnectionLimitReached))
    }

    pub fn into_error(self, request: &Request) -> Error {
        let Self::Code(code) = self else {
            return Error::other("the HTTP exchange broke off");
        };
        let origin = UrlParts::split(&request.url).origin();
        match code {
            ErrorCode::HttpRequestDenied => {
                Error::denied(format!("the host denied a request to {origin}"))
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

/// Builds the WASI request, or returns `None` if its method, URL or headers are not valid.
fn to_outgoing(request: &Request, url: &UrlParts) -> Option<OutgoingRequest> {
    let mut headers = Vec::new();
    for (name, value) in &request.headers {
        headers.push((name.clone(), value.clone().into_bytes()));
    }
    if !request.body.is_empty() {
        let length = request.body.len().to_string();
        headers.push(("content-length".to_owned(), length.into()));
    }
    let outgoing = OutgoingRequest::new(Fields::from_list(&headers).ok()?);

    let scheme = match url.scheme {
        "http" => Scheme::Http,
        "https" => Scheme::Https,
        _ => return None,
    };
    let method = Method::Other(request.method.clone());
    let path = url.path_and_query;
    let absolute_path = format!("/{}", path.strip_prefix('/').unwrap_or(path));

    outgoing.set_method(&method).ok()?;
    outgoing.set_scheme(Some(&scheme)).ok()?;
    outgoing.set_authority(Some(url.authority)).ok()?;
    outgoing.set_path_with_query(Some(&absolute_path)).ok()?;
    Some(outgoing)
}

fn read_response(response: &IncomingResponse, request: &Request) -> Result<Response, Failure> {
    let entries = response.headers().entries();
    let headers = entries
        .into_iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned()))
        .collect();

    let incoming = response.consume().map_err(|()| Failure::Interrupted)?;
    let stream = incoming.stream().map_err(|()| Failure::Interrupted)?;
    let body = read_to_end(&stream).map_err(Failure::Code)?;

    Ok(Response {
        status: response.status(),
        headers,
        body,
        url: request.url.clone(),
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
