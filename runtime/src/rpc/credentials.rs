//! The credentials in an HTTP request, and the signs that a web page made it.

use std::borrow::Cow;
use std::net::IpAddr;

use alcove_core::resource::Result;
use alcove_storage::access::Who;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, header};
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use percent_encoding::percent_decode_str;

use super::Server;
use crate::host::Credentials;

/// The header in which a browser says whose page caused a request.
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

impl Server {
    /// Signs in whoever made the request.
    pub(super) async fn identify(&self, request: &Parts) -> Result<Who> {
        let token = presented_token(request);
        let credentials = Credentials {
            token: token.as_deref().filter(|token| !token.is_empty()),
            is_from_web_page: request.headers.contains_key(header::ORIGIN),
            is_to_foreign_name: false,
        };
        self.connect(credentials, request).await
    }

    /// Signs in whoever made a request that a plain GET can make, and so a page's link or image.
    ///
    /// A browser sends no `Origin` with those, so two more headers are looked at. The token may
    /// also be the password of Basic, which is all that a file manager can send.
    pub(super) async fn identify_for_content(&self, request: &Parts) -> Result<Who> {
        let token = presented_token(request).or_else(|| basic_password(request));
        let has_origin = request.headers.contains_key(header::ORIGIN);
        let credentials = Credentials {
            token: token.as_deref().filter(|token| !token.is_empty()),
            is_from_web_page: has_origin || is_from_other_site(request),
            is_to_foreign_name: !is_local_name(header_text(request, &header::HOST)),
        };
        self.connect(credentials, request).await
    }

    pub(super) async fn connect(
        &self,
        credentials: Credentials<'_>,
        request: &Parts,
    ) -> Result<Who> {
        self.host
            .connect(credentials, self.operator_token, request.uri.path())
            .await
    }
}

/// Whether a browser says that a page of another origin caused the request.
pub(super) fn is_from_other_site(request: &Parts) -> bool {
    let site = header_text(request, &FETCH_SITE);
    !matches!(site, "" | "none" | "same-origin")
}

/// Returns the token in the URL's `tkn`, or else the bearer token.
fn presented_token(request: &Parts) -> Option<Cow<'_, str>> {
    let query = request.uri.query().unwrap_or_default();
    if let Some(token) = query.split('&').find_map(|pair| pair.strip_prefix("tkn=")) {
        return Some(percent_decode_str(token).decode_utf8_lossy());
    }
    bearer_token(request).map(Cow::from)
}

pub(super) fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = header_text(request, &header::AUTHORIZATION).split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn basic_password(request: &Parts) -> Option<Cow<'_, str>> {
    let basic = request.headers.typed_get::<Authorization<Basic>>()?;
    Some(basic.password().to_owned().into())
}

/// Whether a `Host` header is an address or `localhost`, which nobody's DNS can point elsewhere.
/// A browser always sends the header, so an empty one passes too.
fn is_local_name(host_header: &str) -> bool {
    let Ok(authority) = host_header.parse::<Authority>() else {
        return host_header.is_empty();
    };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
}

/// A header that is missing, or is not UTF-8, reads as empty.
pub(super) fn header_text<'a>(request: &'a Parts, name: &HeaderName) -> &'a str {
    let Some(value) = request.headers.get(name) else {
        return "";
    };
    std::str::from_utf8(value.as_bytes()).unwrap_or_default()
}
