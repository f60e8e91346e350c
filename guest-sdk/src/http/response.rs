//! A complete response, and the ways to read it.

use super::url::{self, UrlParts};
use super::{find_header, link, metadata_of, status};
use crate::{Content, Metadata, Result};

/// The most characters of a server's own words in an error.
const MAX_CAUSE_CHARS: usize = 200;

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
    /// The URL that gave this response, after any redirects.
    pub(super) url: String,
}

impl Response {
    /// Creates a response with no headers and an empty body, for
    /// [`testing::serve_http`](crate::testing::serve_http).
    pub fn new(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
            url: String::new(),
        }
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers
            .push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// Sets the body.
    pub fn with_body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Returns the value of the first header that is called `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// Returns the absolute URL that a `Link` header gives for a relation such as `next`.
    pub fn link(&self, relation: &str) -> Option<String> {
        let mut headers = self.headers.iter().filter(|(name, _)| name == "link");
        let target = headers.find_map(|(_, value)| link::find(value, relation))?;
        Some(url::resolve(&self.url, target))
    }

    /// Returns this response if its status is from 200 to 299, and otherwise the matching error.
    ///
    /// | Status | Fails as |
    /// |---|---|
    /// | 400, 422 | "invalid" |
    /// | 401, 403 | "denied" |
    /// | 404, 410 | "not found" |
    /// | 405, 501 | "unsupported" |
    /// | 409, 412 | "conflict" |
    /// | 429, 403 or 503 with `Retry-After`, 403 with `X-RateLimit-Remaining: 0` | "try later" |
    /// | Any other | "other" |
    ///
    /// The message has only the origin and the status, since it reaches the client.
    pub fn error_for_status(self) -> Result<Self> {
        self.error_for_status_with(|_| None)
    }

    /// Does what [`error_for_status`](Self::error_for_status) does, and ends the message with the
    /// first 200 characters of what `cause` finds in the response.
    pub fn error_for_status_with(self, cause: impl Fn(&Self) -> Option<String>) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let mut error = status::error(self.status, &self.headers).context(self.origin());
        if let Some(cause) = cause(&self) {
            error.message.push_str(": ");
            error.message.extend(cause.chars().take(MAX_CAUSE_CHARS));
        }
        Err(error)
    }

    /// Returns the size, time, etag and media type that the headers give, as for a `HEAD`.
    pub fn metadata(&self) -> Metadata {
        metadata_of(&self.headers)
    }

    /// Returns the body with its media type, as the answer to a read.
    pub fn into_content(self) -> Content {
        Content {
            content_type: self.header("content-type").map(str::to_owned),
            data: self.body,
        }
    }

    /// Parses the body as JSON. Fails as "other", naming the key that does not fit a `T`.
    #[cfg(feature = "json")]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        crate::json::parse(&self.body, "body")
            .map_err(|problem| crate::Error::other(format!("the {problem}")).context(self.origin()))
    }

    pub(super) fn origin(&self) -> String {
        UrlParts::split(&self.url).origin()
    }
}
