//! Taking URLs apart and resolving references.
//!
//! The host parses each URL in full, and decides what is granted. A complete parser here would add
//! the tables of international names to every provider.

use crate::uri::{is_unreserved, push_encoded};

/// A URL in the pieces that WASI takes. A piece that the URL lacks is empty.
pub struct UrlParts<'a> {
    pub scheme: &'a str,
    pub authority: &'a str,
    pub path_and_query: &'a str,
}

impl<'a> UrlParts<'a> {
    pub fn split(url: &'a str) -> Self {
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
    pub fn origin(&self) -> String {
        let host_and_port = self.authority.rsplit('@').next().unwrap_or_default();
        format!("{}://{host_and_port}", self.scheme)
    }

    /// Returns whether the two certainly have one origin.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.host().eq_ignore_ascii_case(other.host())
    }

    /// Returns the authority without a port that goes without saying.
    fn host(&self) -> &str {
        let default_port = if self.scheme == "https" {
            ":443"
        } else {
            ":80"
        };
        let stripped = self.authority.strip_suffix(default_port);
        stripped.unwrap_or(self.authority)
    }
}

/// Returns the absolute URL that `reference` stands for in a response from `base`. The host
/// resolves any `.` and `..` in it.
pub fn resolve(base: &str, reference: &str) -> String {
    let reference = reference.trim().split('#').next().unwrap_or_default();
    // Some servers send a space or other text as it is.
    let reference = encode_unless(reference, |byte| byte.is_ascii_graphic());

    if let Some((scheme, rest)) = reference.split_once(':')
        && !scheme.contains(['/', '?'])
    {
        return format!("{}:{rest}", scheme.to_ascii_lowercase());
    }

    let parts = UrlParts::split(base);
    let origin = parts.origin();
    let path = parts.path_and_query.split('?').next().unwrap_or_default();
    match reference.as_bytes() {
        [] => base.to_owned(),
        [b'/', b'/', ..] => format!("{}:{reference}", parts.scheme),
        [b'/', ..] => format!("{origin}{reference}"),
        [b'?', ..] => format!("{origin}{path}{reference}"),
        _ => {
            let (directory, _) = path.rsplit_once('/').unwrap_or_default();
            format!("{origin}{directory}/{reference}")
        }
    }
}

/// Returns `text` with every byte escaped but the unreserved characters of RFC 3986.
pub fn percent_encode(text: &str) -> String {
    encode_unless(text, is_unreserved)
}

fn encode_unless(text: &str, is_kept: fn(u8) -> bool) -> String {
    let mut encoded = String::with_capacity(text.len());
    push_encoded(&mut encoded, text, is_kept);
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_reference_is_resolved() {
        for (reference, expected) in [
            ("HTTP://other/x#part", "http://other/x"),
            ("//other/x", "https://other/x"),
            ("/x?to=http://y", "https://host:8/x?to=http://y"),
            ("?page=2", "https://host:8/a/b?page=2"),
            ("c d/é%20", "https://host:8/a/c%20d/%C3%A9%20"),
            ("../c", "https://host:8/a/../c"),
            ("", "https://host:8/a/b?q=/r"),
        ] {
            assert_eq!(resolve("https://host:8/a/b?q=/r", reference), expected);
        }
        assert_eq!(resolve("http://host", "x"), "http://host/x");
    }

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let is_same = |url| UrlParts::split(url).has_origin_of(&UrlParts::split("https://host/a"));
        assert!(is_same("https://HOST:443?b"));
        for other in [
            "http://host",
            "https://host:80",
            "https://host.evil",
            "https://host@evil",
        ] {
            assert!(!is_same(other), "{other}");
        }
    }
}
