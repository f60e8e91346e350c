//! The parsed URI that every operation receives, and its percent-encoded text form.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Error, Result};

/// Room for the text of most URIs, in bytes.
const USUAL_LENGTH: usize = 128;

/// A URI as the host parsed it for the grant check. Its parts are percent-decoded, and none is
/// `.` or `..` or holds a `/`.
///
/// `notes:///a/b` has no authority and two segments. `user://ana` has an authority and no segment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uri {
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) segments: Vec<String>,
    pub(crate) query: Option<String>,
}

impl Uri {
    /// Returns the root of a scheme, which is written `<scheme>://`.
    pub fn root(scheme: &str) -> Self {
        Self {
            scheme: scheme.to_owned(),
            authority: String::new(),
            segments: Vec::new(),
            query: None,
        }
    }

    /// Returns the scheme that this URI is served under, which the operator may have chosen.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// Returns the authority, or an empty string if there is none.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Returns the segments of the path, without the authority.
    pub fn segments(&self) -> &[String] {
        &self.segments
    }

    /// Returns the authority, if there is one, and the segments, joined by `/`.
    ///
    /// `x://a/b` and `x:///a/b` both give `a/b`, and the root gives an empty string.
    pub fn path(&self) -> String {
        let mut parts = Vec::with_capacity(self.segments.len() + 1);
        if !self.authority.is_empty() {
            parts.push(self.authority.as_str());
        }
        parts.extend(self.segments.iter().map(String::as_str));
        parts.join("/")
    }

    /// Returns the query as the client sent it, without the `?`.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// Returns this URI, or fails as "invalid" if it has a query.
    ///
    /// Call it wherever you take no query. Otherwise a write to `x:///why?.md` replaces `why`.
    pub fn refuse_query(&self) -> Result<&Self> {
        if self.query.is_some() {
            return Err(Error::invalid(format!(
                "{self} has a query: write ? as %3F in a name"
            )));
        }
        Ok(self)
    }

    /// Returns the query's names and values, percent-decoded. A name with no `=` has an empty
    /// value.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let query = self.query().unwrap_or_default();
        // VS Code escapes the separators too, so a query with no `=` is decoded before it is split.
        let query = if query.contains('=') {
            query.to_owned()
        } else {
            percent_decode(query)
        };

        let mut parameters = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            parameters.push((percent_decode(name), percent_decode(value)));
        }
        parameters
    }

    /// Returns whether this URI has neither an authority nor a segment.
    pub fn is_root(&self) -> bool {
        self.authority.is_empty() && self.segments.is_empty()
    }

    /// Returns this URI with the `/`-separated parts of `path` appended, and without its query.
    ///
    /// The parts are plain names. They are percent-encoded when the URI is displayed.
    pub fn join(&self, path: &str) -> Self {
        let mut joined = self.clone();
        joined.query = None;
        joined.segments.extend(split_path(path).map(str::to_owned));
        joined
    }

    /// Returns this URI with its authority replaced.
    pub fn with_authority(mut self, authority: &str) -> Self {
        self.authority = authority.to_owned();
        self
    }

    /// Returns it as a client would write it. Each call on another resource needs this, so it is
    /// built in one piece.
    pub(crate) fn to_text(&self) -> String {
        let mut text = String::with_capacity(USUAL_LENGTH);
        text.push_str(&self.scheme);
        text.push_str("://");
        push_encoded(&mut text, &self.authority, is_unreserved);
        for segment in &self.segments {
            text.push('/');
            push_encoded(&mut text, segment, is_unreserved);
        }
        if let Some(query) = &self.query {
            text.push('?');
            text.push_str(query);
        }
        text
    }
}

/// Parsing is for tests and for a URI in the config, since the host parses every URI that a
/// provider is called with. It fails as "invalid" if the text has no scheme.
impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once(':') else {
            return Err(Error::invalid(format!("{text} has no scheme")));
        };
        let (rest, query) = match rest.split_once('?') {
            Some((rest, query)) => (rest, Some(query.to_owned())),
            None => (rest, None),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };

        Ok(Self {
            scheme: scheme.to_owned(),
            authority: percent_decode(authority),
            segments: split_path(path).map(percent_decode).collect(),
            query,
        })
    }
}

impl Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

/// Returns the segments of `path` that are not empty.
fn split_path(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

/// Whether RFC 3986 lets `byte` stand for itself anywhere in a URI.
pub(crate) fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

/// Appends `text` to `encoded`, with every byte escaped that `is_kept` is false of.
pub(crate) fn push_encoded(encoded: &mut String, text: &str, is_kept: impl Fn(u8) -> bool) {
    for byte in text.bytes() {
        if is_kept(byte) {
            encoded.push(byte.into());
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
}

/// Decodes each `%XX` in `text`. Any other `%` is kept, and invalid UTF-8 becomes U+FFFD.
fn percent_decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match split_hex_byte(part) {
            Some((byte, rest)) => {
                bytes.push(byte);
                bytes.extend_from_slice(rest.as_bytes());
            }
            None => {
                bytes.push(b'%');
                bytes.extend_from_slice(part.as_bytes());
            }
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Parses the two hex digits at the start of `text`, and returns their value and what follows them.
fn split_hex_byte(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_at_checked(2)?;
    // `from_str_radix` alone would accept a leading `+`.
    if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let byte = u8::from_str_radix(digits, 16).ok()?;
    Some((byte, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Uri {
        text.parse().unwrap()
    }

    #[test]
    fn text_round_trips() {
        for text in [
            "x://",
            "x://a",
            "x:///a/b%20%C3%A9",
            "x://team%3Aweb/day?a=1",
        ] {
            assert_eq!(parse(text).to_string(), text);
        }
    }

    #[test]
    fn the_path_joins_the_authority_and_the_segments() {
        assert_eq!(parse("x://a/b%20c?d").path(), "a/b c");
        assert_eq!(parse("x:///a/b%20c").path(), "a/b c");
        assert_eq!(parse("x:").path(), "");
    }

    #[test]
    fn joined_names_are_escaped() {
        let joined = parse("x://team/a").join("50% #1?/%2E%2E");
        assert_eq!(joined.to_string(), "x://team/a/50%25%20%231%3F/%252E%252E");
    }

    #[test]
    fn parameters_are_read_in_either_spelling() {
        let expected = [
            ("a".to_owned(), "1 2".to_owned()),
            ("b".to_owned(), String::new()),
        ];
        assert_eq!(parse("x://p?a=1%202&b").parameters(), expected);
        assert_eq!(parse("x://p?a%3D1%202%26b").parameters(), expected);
    }
}
