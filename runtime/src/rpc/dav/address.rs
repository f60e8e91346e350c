//! From the URLs of a request to paths and URIs, and from paths back to URLs.

use alcove_core::resource::{Error, NamespacePath, Result, Uri};
use axum::extract::{FromRequestParts, NestedPath, RawPathParams};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, header};
use percent_encoding::percent_decode_str;

use super::Dav;
use super::refusal::{DavResult, Refusal};
use crate::rpc::credentials::header_text;

/// Where the top is, below wherever the host's router is.
pub(super) const ROUTE: &str = "/dav";

/// The header in which a reverse proxy names what it has taken off the start of the path.
const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

/// Returns the path of the top as the client sees it. That has the prefix that a proxy has taken
/// off, and then the one that an embedder has nested the router under.
pub(super) async fn base_of(head: &mut Parts) -> Result<String> {
    // It is parsed and spelt out again, so that it can only be a path on this server.
    let forwarded = NamespacePath::parse(header_text(head, &FORWARDED_PREFIX))?;
    let nested = head.extensions.get::<NestedPath>();
    let nested = nested.map_or("", |nested| nested.as_str().trim_end_matches('/'));
    let mut base = format!("{forwarded}{nested}{ROUTE}");

    // Axum gives the prefix as it was declared, so a capture has to be filled in.
    if base.contains('{') {
        let captures = RawPathParams::from_request_parts(head, &()).await;
        for (name, value) in &captures.map_err(Error::invalid)? {
            let value = NamespacePath::encode(value.as_bytes()).to_string();
            base = base.replace(&format!("{{{name}}}"), &value);
        }
    }
    Ok(base)
}

/// Returns the path that the request is aimed at. Axum has taken any prefix off its URL.
pub(super) fn path_of(head: &Parts) -> Result<NamespacePath> {
    NamespacePath::parse(head.uri.path().strip_prefix(ROUTE).unwrap_or_default())
}

impl Dav {
    /// Returns the URI at `path`, or `None` for the top. A root that nothing serves is not found,
    /// which is what a client expects when it looks for `.DS_Store` or `desktop.ini`.
    pub(super) fn uri_at(&self, path: &NamespacePath) -> Result<Option<Uri>> {
        if path.is_top() {
            return Ok(None);
        }
        match path.to_uri(|scheme| self.host().shape(scheme))? {
            Some(uri) if self.host().serves(&uri) => Ok(Some(uri)),
            _ => Err(Error::not_found(format!(
                "{path} is in no scheme that this host serves"
            ))),
        }
    }

    /// Returns the URI of a name that is to be made, replaced or removed.
    pub(super) fn uri_to_change(&self, path: &NamespacePath) -> DavResult<Uri> {
        let refusal = || Refusal::forbidden("the top holds the schemes, and cannot be changed");
        if path.is_root() {
            return Err(refusal());
        }
        self.uri_at(path)?.ok_or_else(refusal)
    }

    /// Returns the URL of `path`, from its first slash and with none at its end.
    pub(super) fn href(&self, path: &NamespacePath) -> String {
        format!("{}{path}", self.base)
    }

    /// Returns the path that a URL in a header names, or `None` if it is outside this tree.
    pub(super) fn path_at(&self, url: &str) -> DavResult<Option<NamespacePath>> {
        // Dropping either part would aim the request at another resource.
        if url.contains(['?', '#']) {
            return Err(Refusal::bad_request(
                "write # as %23 and ? as %3F in a name",
            ));
        }

        let mut rest = url;
        if !url.starts_with('/') {
            let Some((_scheme, after_scheme)) = url.split_once("://") else {
                return Err(Refusal::bad_request("a URL in a header must be absolute"));
            };
            let authority_end = after_scheme.find('/').unwrap_or(after_scheme.len());
            let (authority, path) = after_scheme.split_at(authority_end);
            if !self.is_this_server(authority) {
                return Ok(None);
            }
            rest = path;
        }

        let mut names = rest.split('/');
        for base_name in self.base.split('/') {
            let name = names.next().unwrap_or_default();
            if !percent_decode_str(name).eq(percent_decode_str(base_name)) {
                return Ok(None);
            }
        }
        let below_base = names.collect::<Vec<_>>().join("/");
        Ok(Some(NamespacePath::parse(&below_base)?))
    }

    /// Whether the request was sent to `authority`. A proxy may leave the port out, or put the
    /// client's `Host` in another header.
    fn is_this_server(&self, authority: &str) -> bool {
        let Ok(named) = authority.parse::<Authority>() else {
            return false;
        };
        [header::HOST.as_str(), "x-forwarded-host"]
            .into_iter()
            .filter_map(|name| Authority::try_from(self.head.headers.get(name)?.as_bytes()).ok())
            .any(|own| {
                let ports = own.port_u16().zip(named.port_u16());
                own.host().eq_ignore_ascii_case(named.host()) && ports.is_none_or(|(a, b)| a == b)
            })
    }
}
