//! Building a request, and sending it as it is.

use super::exchange::Exchange;
use super::url::{UrlParts, percent_encode};
use super::{Response, find_header, mock};
use crate::abi::HAS_HOST;
use crate::{Condition, Content, Error, Result};

/// A request that has not been sent yet.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: String,
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
    /// The first mistake in building it. Sending reports it, so that no other step can fail.
    mistake: Option<Error>,
}

impl Request {
    /// Creates a request with a method such as `POST`. It has no headers and an empty body.
    ///
    /// `url` is taken as it is. Add whatever needs escaping with [`path`](Self::path),
    /// [`segment`](Self::segment) and [`query`](Self::query).
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.to_owned(),
            url: url.to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
            mistake: None,
        }
    }

    /// Creates a `GET` request.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// Appends each `/`-separated name of `path` as a [`segment`](Self::segment). A slash at its
    /// end is kept.
    pub fn path(mut self, path: &str) -> Self {
        for name in path.split('/').filter(|name| !name.is_empty()) {
            self = self.segment(name);
        }
        if path.ends_with('/') {
            self.append_to_path("");
        }
        self
    }

    /// Appends one name to the URL's path, and escapes all of it, even a slash.
    ///
    /// A name that is empty, `.` or `..` would lead to some other resource, so the request then
    /// fails as "invalid".
    pub fn segment(mut self, name: &str) -> Self {
        if matches!(name, "" | "." | "..") {
            let mistake = Error::invalid(format!("{name:?} cannot be a name in a URL"));
            self.mistake.get_or_insert(mistake);
        }
        self.append_to_path(&percent_encode(name));
        self
    }

    fn append_to_path(&mut self, escaped: &str) {
        let path_end = self.url.find('?').unwrap_or(self.url.len());
        let (before, query) = self.url.split_at(path_end);
        let before = before.strip_suffix('/').unwrap_or(before);
        self.url = format!("{before}/{escaped}{query}");
    }

    /// Appends a parameter to the URL's query, and escapes its name and its value.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let name = percent_encode(name);
        let value = percent_encode(&value.to_string());
        self.url += &format!("{separator}{name}={value}");
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body, which is empty by default.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the body to `content`, and `Content-Type` to its media type if it has one.
    pub fn content(mut self, content: Content) -> Self {
        if let Some(content_type) = &content.content_type {
            self = self.header("content-type", content_type);
        }
        self.body(content.data)
    }

    /// Adds the header that asks the server to make a write only if `condition` holds. Not every
    /// server heeds it.
    pub fn on_condition(self, condition: &Condition) -> Self {
        match condition {
            Condition::Any => self,
            Condition::Absent => self.header("if-none-match", "*"),
            Condition::Matches(etag) => self.header("if-match", etag),
        }
    }

    /// Sets the body to `value` as JSON, and `Content-Type` unless it is set. If `value` has no
    /// form in JSON, the request fails as "invalid".
    #[cfg(feature = "json")]
    pub fn json(mut self, value: &(impl serde::Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => self.body = body,
            Err(cause) => {
                let mistake = Error::invalid(format!("a request's body is not JSON: {cause}"));
                self.mistake.get_or_insert(mistake);
            }
        }
        if self.header_value("content-type").is_some() {
            return self;
        }
        self.header("content-type", "application/json")
    }

    /// Returns the method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Returns the URL, with all that was appended to it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns the value of the first header that is called `name`, in any case.
    pub fn header_value(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// Returns the body.
    pub fn body_bytes(&self) -> &[u8] {
        &self.body
    }

    /// Sends the request and waits for the complete response. A status such as 404 is no error,
    /// and no redirect is followed.
    ///
    /// Fails as "denied" if the origin is not granted, and as "invalid" if the URL holds a login or
    /// the request is malformed. A broken connection or an exceeded limit is "other". In a native
    /// test that serves no HTTP, it fails as "unsupported".
    pub fn send(self) -> Result<Response> {
        self.send_once()
    }

    pub(super) fn send_once(&self) -> Result<Response> {
        self.check()?;
        if !HAS_HOST {
            return mock::answer(self);
        }

        let mut exchange = Exchange::start(self)?;
        loop {
            match exchange.advance(self) {
                Some(outcome) => return outcome.map_err(|failure| failure.into_error(self)),
                None => exchange.subscribe().block(),
            }
        }
    }

    /// Fails if the request must not be sent.
    pub(super) fn check(&self) -> Result<()> {
        mock::require_server()?;
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }

        let url = UrlParts::split(&self.url);
        if url.authority.contains('@') {
            return Err(Error::invalid(format!(
                "a URL of {} cannot hold a login: give the host the credential, under allow.http",
                url.origin()
            )));
        }
        Ok(())
    }
}
