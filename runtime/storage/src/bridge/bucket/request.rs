//! A request to a bucket before it is signed, and the bucket's whole answer.

use std::collections::BTreeMap;

use alcove_core::resource::{Condition, Result};
use bytes::Bytes;
use hyper::{HeaderMap, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::version::{missing_version, to_entity_tag, to_generation};
use super::{Bucket, Cloud};

/// The largest body of an answer that holds neither a file nor a listing.
pub(super) const MAX_XML_BODY: u64 = 64 * 1024;

/// What is escaped in a query. Servers disagree on what a `+` means there.
const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The header of GCS's one condition. Generation 0 stands for an object that is absent.
const IF_GENERATION_MATCH: &str = "x-goog-if-generation-match";

/// A request that can be sent again. Each attempt is signed anew.
#[derive(Clone)]
pub(super) struct Request {
    /// What an error calls it, such as "a delete".
    pub purpose: &'static str,
    pub method: Method,
    pub url: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
    /// The largest body that its answer may have.
    pub max_answer: u64,
}

impl Request {
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let value = utf8_percent_encode(value, QUERY_ESCAPES);
        self.url = format!("{}{separator}{name}={value}", self.url);
        self
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.to_owned(), value.into());
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    pub fn max_answer(mut self, bytes: u64) -> Self {
        self.max_answer = bytes;
        self
    }
}

/// A bucket's whole answer to a request that succeeded.
pub(super) struct Answer {
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        header_text(&self.headers, name)
    }

    /// Returns the text of the first element called `name`, with its entities as they are.
    pub fn element(&self, name: &str) -> Option<&str> {
        let xml = str::from_utf8(&self.body).ok()?;
        let (_, after_tag) = xml.split_once(&format!("<{name}>"))?;
        after_tag.split('<').next()
    }

    /// Returns the entity tag of what a request made, which S3 gives in the body if it has one.
    pub fn entity_tag(&self) -> Option<String> {
        match self.element("ETag") {
            Some(escaped) => Some(escaped.replace("&quot;", "\"").replace("&#34;", "\"")),
            None => self.header("etag").map(str::to_owned),
        }
    }
}

pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl Bucket {
    /// Begins a request about the object at `key`.
    pub(super) fn request(
        &self,
        purpose: &'static str,
        method: Method,
        key: &str,
    ) -> Result<Request> {
        Ok(self.request_at(purpose, method, Some(&self.path_of(key)?)))
    }

    /// Begins a request about `path` below the bucket's URL, or about the bucket itself.
    pub(super) fn request_at(
        &self,
        purpose: &'static str,
        method: Method,
        path: Option<&str>,
    ) -> Request {
        let url = match path {
            Some(path) => format!("{}/{path}", self.address.url),
            None => self.address.url.clone(),
        };
        Request {
            purpose,
            method,
            url,
            headers: BTreeMap::new(),
            body: Bytes::new(),
            max_answer: MAX_XML_BODY,
        }
    }

    /// Makes a request depend on `condition`.
    pub(super) fn with_condition(
        &self,
        request: Request,
        condition: &Condition,
    ) -> Result<Request> {
        Ok(match (condition, &self.cloud) {
            (Condition::Any, _) => request,
            (Condition::Absent, Cloud::Gcs) => request.header(IF_GENERATION_MATCH, "0"),
            (Condition::Absent, _) => request.header("if-none-match", "*"),
            (Condition::Matches(version), Cloud::Gcs) => {
                request.header(IF_GENERATION_MATCH, to_generation(version)?)
            }
            (Condition::Matches(version), _) => request.header("if-match", to_entity_tag(version)?),
        })
    }

    /// Returns the version of the object that a request made.
    pub(super) fn version_in(&self, answer: &Answer) -> Result<String> {
        let generation = answer.header("x-goog-generation");
        self.version_from(answer.entity_tag().as_deref(), generation)
            .ok_or_else(missing_version)
    }
}
