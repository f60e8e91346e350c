//! A complete response, and the ways to read it.

use super::url::{self, UrlParts};
use super::{find_header, link, status};
use crate::Result;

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
    /// | 429, and 403 or 503 with `Retry-After` | "try later" |
    /// | Any other | "other" |
    ///
    /// The message has only the origin and the status, since it reaches the client.
    pub fn error_for_status(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        Err(status::error(self.status, &self.headers).about(&self.origin()))
    }

    /// Parses the body as JSON. Fails as "other", naming the key that does not fit a `T`.
    #[cfg(feature = "json")]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        crate::json::parse(&self.body, "body")
            .map_err(|problem| crate::Error::other(format!("the {problem}")).about(&self.origin()))
    }

    pub(super) fn origin(&self) -> String {
        UrlParts::split(&self.url).origin()
    }
}
