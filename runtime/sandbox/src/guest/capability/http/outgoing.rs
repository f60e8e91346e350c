//! A guest's request, whichever import it came by.

use std::time::Duration;

use alcove_core::resource::{ByteStream, Error, Result, stream_of};
use alcove_core::units::Size;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt};
use hyper::header::{CONTENT_LENGTH, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use reqwest::{Client, RequestBuilder};
use tokio::time::timeout;
use url::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

/// The most bytes in one set of headers. Each of a guest's handles can be such a set, which no
/// memory limit sees.
pub(super) const MAX_HEADER_BYTES: usize = 32 * 1024;

/// The bytes that a header is taken to cost besides its text, so that empty ones are not free.
const HEADER_OVERHEAD: usize = 32;

/// A body of up to this size is gathered before it is sent. It then has a known length, which
/// strict servers need, and it can be signed and sent again.
pub(super) const MAX_GATHERED_BODY: Size = Size::mib(1);

/// Gathering ends at a pause this long. The guest may be waiting for the answer before it goes on.
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Payload,
}

/// The body of a request.
pub(super) enum Payload {
    Whole(Bytes),
    /// The guest is still writing it.
    Streamed(ByteStream),
}

impl Outgoing {
    /// Checks the parts of a request that came by the import `streams`. Its body is empty.
    pub fn from_parts(method: Method, url: &str, headers: &[(String, String)]) -> Result<Self> {
        check_head_size(url, headers)?;
        Ok(Self {
            method,
            url: Url::parse(url).map_err(|error| Error::invalid(format!("bad URL: {error}")))?,
            headers: lift_headers(headers)?,
            body: Payload::Whole(Bytes::new()),
        })
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Makes the body a whole one, if it ends soon enough.
    pub async fn gather_body(&mut self) -> Result<()> {
        let empty = Payload::Whole(Bytes::new());
        let mut body = match std::mem::replace(&mut self.body, empty) {
            Payload::Streamed(body) if self.may_have_body() => body,
            Payload::Streamed(_) => return Ok(()),
            whole => {
                self.body = whole;
                return Ok(());
            }
        };

        let mut gathered = BytesMut::new();
        while gathered.len() <= MAX_GATHERED_BODY.bytes()
            && let Ok(next) = timeout(MAX_PAUSE, body.try_next()).await
        {
            let Some(chunk) = next? else {
                self.headers.insert(CONTENT_LENGTH, gathered.len().into());
                self.body = Payload::Whole(gathered.freeze());
                return Ok(());
            };
            gathered.extend_from_slice(&chunk);
        }
        self.body = Payload::Streamed(stream_of(gathered.freeze()).chain(body).boxed());
        Ok(())
    }

    /// A GET or a HEAD has one only if the guest announced its length.
    fn may_have_body(&self) -> bool {
        let is_read = self.method == Method::GET || self.method == Method::HEAD;
        !is_read || self.headers.contains_key(CONTENT_LENGTH)
    }

    /// Returns a copy to send a second time, unless the body can be sent only once.
    pub fn try_clone(&self) -> Option<Self> {
        let Payload::Whole(bytes) = &self.body else {
            return None;
        };
        Some(Self {
            method: self.method.clone(),
            url: self.url.clone(),
            headers: self.headers.clone(),
            body: Payload::Whole(bytes.clone()),
        })
    }

    pub fn into_builder(self, client: &Client) -> RequestBuilder {
        let builder = client.request(self.method, self.url).headers(self.headers);
        match self.body {
            Payload::Whole(bytes) => builder.body(bytes),
            Payload::Streamed(body) => builder.body(reqwest::Body::wrap_stream(body)),
        }
    }
}

fn check_head_size(url: &str, headers: &[(String, String)]) -> Result<()> {
    let cost = |(name, value): &(String, String)| name.len() + value.len() + HEADER_OVERHEAD;
    if url.len() + headers.iter().map(cost).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Error::invalid(format!(
            "a request's URL and headers may have {MAX_HEADER_BYTES} bytes"
        )));
    }
    Ok(())
}

fn lift_headers(headers: &[(String, String)]) -> Result<HeaderMap> {
    let mut lifted = HeaderMap::new();
    for (text, value) in headers {
        let refusal = || Error::invalid(format!("the header {text:?} is malformed or forbidden"));
        let name = HeaderName::try_from(text).map_err(|_| refusal())?;
        let value = HeaderValue::try_from(value).map_err(|_| refusal())?;

        // The server would take the start of the next request for the body that a length promises.
        if DEFAULT_FORBIDDEN_HEADERS.contains(&name) || name == CONTENT_LENGTH {
            return Err(refusal());
        }
        lifted.append(name, value);
    }
    Ok(lifted)
}
