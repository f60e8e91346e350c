//! The URI of a resource, in canonical form.
//!
//! A URI is parsed once, where it enters the host. Its escapes are decoded and its `.` and `..`
//! segments are resolved there, so the code that checks grants and the store that serves the call
//! cannot take one text for two different resources.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Error, Result, Shape};

/// The longest URI, in bytes. It has room for the longest path that Linux takes, with every byte
/// escaped.
const MAX_URI: usize = 16 * 1024;

/// The bytes that are percent-encoded in a name: all but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The bytes that are percent-encoded in a path, where `/` separates the names.
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

/// A decoded URI of the form `scheme://authority/path?query`. It displays in canonical form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uri {
    scheme: String,
    authority: String,
    /// The decoded segments, each with a `/` before it, so the root's path is empty. It is bytes
    /// because a file's name need not be UTF-8.
    path: Vec<u8>,
    query: Option<String>,
}

impl Uri {
    /// Parses a URI. Text with no scheme is read as a `file:` URI, and must be an absolute path.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_URI {
            return Err(Error::invalid(format!(
                "a URI may be {MAX_URI} bytes long at most"
            )));
        }
        let invalid = |why: &str| Error::invalid(format!("{text:?} is not a usable URI: {why}"));

        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if Self::is_scheme(scheme) => (scheme.to_ascii_lowercase(), rest),
            _ => ("file".to_owned(), text),
        };

        let is_file = scheme == "file";
        // A bare `file:` names the root directory.
        let is_bare_scheme = rest.is_empty() && !text.is_empty();
        if is_file && !rest.starts_with('/') && !is_bare_scheme {
            return Err(Error::denied(format!(
                "{text:?} is a relative path; give an absolute one"
            )));
        }

        // No resource has a fragment, and no file has a query. Dropping either part would aim the
        // call at another resource.
        if rest.contains('#') || (is_file && rest.contains('?')) {
            return Err(invalid("write # as %23 and ? as %3F in a name"));
        }

        let (rest, query) = match rest.split_once('?') {
            Some((rest, query)) => (rest, Some(query.to_owned())),
            None => (rest, None),
        };
        let (authority, segments) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };

        let authority = decode_authority(&scheme, authority).map_err(invalid)?;
        let path = decode_path(segments).map_err(invalid)?;
        Ok(Self {
            scheme,
            authority,
            path,
            query,
        })
    }

    /// Whether `text` can be a scheme: a letter, and then letters, digits, `+`, `-` or `.`.
    pub fn is_scheme(text: &str) -> bool {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
        text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.bytes().all(is_allowed)
    }

    /// Whether `scheme` is `file` or `ahp-*`, which neither a plugin nor a client can serve.
    pub fn is_reserved_scheme(scheme: &str) -> bool {
        let scheme = scheme.to_ascii_lowercase();
        scheme == "file" || scheme.starts_with("ahp-")
    }

    /// Whether `name` can be one decoded segment. It must not be empty, `.` or `..`, nor hold a
    /// slash or a zero byte.
    pub fn is_name(name: &[u8]) -> bool {
        !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
    }

    /// Builds a URI from decoded parts. Returns `None` if it would be too long, or if a part is not
    /// [a name](Self::is_name) and so could lead elsewhere.
    pub fn from_parts(scheme: &str, authority: &str, segments: &[String]) -> Option<Self> {
        let mut path = Vec::new();
        for segment in segments {
            if !Self::is_name(segment.as_bytes()) {
                return None;
            }
            path.push(b'/');
            path.extend_from_slice(segment.as_bytes());
        }

        if !authority.is_empty() && !Self::is_name(authority.as_bytes()) {
            return None;
        }
        if scheme.len() + authority.len() + path.len() > MAX_URI {
            return None;
        }

        Some(Self {
            scheme: scheme.to_ascii_lowercase(),
            authority: authority.to_owned(),
            path,
            query: None,
        })
    }

    /// Returns the `file:` URI of an absolute path, which must hold no `..`.
    pub fn of_file(path: &Path) -> Self {
        let root = Self {
            scheme: "file".into(),
            authority: String::new(),
            path: Vec::new(),
            query: None,
        };
        root.join(path)
    }

    /// Returns the URI of `relative` below this one, without the query.
    ///
    /// A component that is not a name, such as `..` or a leading `/`, is skipped, so the result is
    /// never outside this URI.
    pub fn join(&self, relative: &Path) -> Self {
        let room = self.path.len() + 1 + relative.as_os_str().len();
        let mut joined = Self {
            scheme: self.scheme.clone(),
            authority: self.authority.clone(),
            path: Vec::with_capacity(room),
            query: None,
        };
        joined.path.extend_from_slice(&self.path);

        for component in relative {
            let name = component.as_bytes();
            if Self::is_name(name) {
                joined.path.push(b'/');
                joined.path.extend_from_slice(name);
            }
        }
        joined
    }

    /// Returns the URI of the entry `name` in this folder, in a scheme of this shape.
    pub fn child(&self, name: &str, shape: Shape) -> Self {
        let mut child = self.join(Path::new(name));
        if shape == Shape::Records {
            child.promote_first_segment();
        }
        child
    }

    /// Returns the folder that holds this, without the query, or `None` for the scheme's root.
    pub fn parent(&self) -> Option<Self> {
        let mut parent = self.clone();
        parent.query = None;
        match self.path.iter().rposition(|&byte| byte == b'/') {
            Some(last_slash) => parent.path.truncate(last_slash),
            None if self.is_root() => return None,
            None => parent.authority.clear(),
        }
        Some(parent)
    }

    /// Whether the two differ at most in their queries, and in whether the first name is written
    /// as the authority.
    pub fn has_names_of(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.names().eq(other.names())
    }

    /// Returns the scheme, in lower case.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// Returns the decoded authority, which is empty if there is none.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// Returns the text after the `?` as it was given, with its escapes still in it.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// Returns the decoded segments of the path.
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.path.split(|&byte| byte == b'/').skip(1)
    }

    /// Returns the authority, if there is one, and then the segments.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let authority = match self.authority.as_bytes() {
            b"" => None,
            name => Some(name),
        };
        authority.into_iter().chain(self.segments())
    }

    /// Returns the number of bytes in the decoded authority and path.
    pub fn length_of_names(&self) -> usize {
        self.authority.len() + self.path.len()
    }

    /// Returns the decoded path as an absolute filesystem path. The authority is no part of it.
    pub fn as_path(&self) -> &Path {
        if self.path.is_empty() {
            return Path::new("/");
        }
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// Whether this is the root of its scheme, with neither an authority nor a path.
    pub fn is_root(&self) -> bool {
        self.authority.is_empty() && self.path.is_empty()
    }

    /// Turns `x:/a` into `x://a`, since a scheme of records names each record by the authority.
    ///
    /// Nothing changes if there is an authority already, or if the first segment is not UTF-8.
    pub fn promote_first_segment(&mut self) {
        if !self.authority.is_empty() {
            return;
        }
        let Some(first) = self.segments().next() else {
            return;
        };
        let Ok(first) = str::from_utf8(first) else {
            return;
        };

        self.authority = first.to_owned();
        // The segment's leading `/` goes with it.
        self.path.drain(..1 + self.authority.len());
    }

    /// Returns the names from `root` down to this URI, joined by `/`, or `None` if this URI is
    /// outside `root`. The result is empty for `root` itself.
    pub fn relative_to(&self, root: &Self) -> Option<Vec<u8>> {
        if self.scheme != root.scheme {
            return None;
        }

        let mut names = self.names();
        for root_name in root.names() {
            if names.next() != Some(root_name) {
                return None;
            }
        }

        let below_root: Vec<_> = names.collect();
        Some(below_root.join(&b'/'))
    }

    /// Whether the two name the same resource, or one is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.names().zip(other.names()).all(|(a, b)| a == b)
    }

    /// Returns `sent` if it differs from `canonical` only in what it escapes, and otherwise
    /// `canonical`. A client compares URIs as text, so it should get its own spelling back.
    pub fn as_sent(canonical: String, sent: &str) -> String {
        let is_same = percent_decode_str(sent).eq(percent_decode_str(&canonical));
        if is_same { sent.to_owned() } else { canonical }
    }

    /// Percent-encodes a decoded path as the canonical form does, and leaves its slashes alone.
    pub fn encode_path(path: &[u8]) -> impl Display {
        percent_encode(path, ESCAPED_IN_PATH)
    }
}

/// Decodes and checks an authority. The error says why it cannot be used.
fn decode_authority(scheme: &str, encoded: &str) -> Result<String, &'static str> {
    let Ok(authority) = percent_decode_str(encoded).decode_utf8() else {
        return Err("its authority is not UTF-8");
    };
    if authority.is_empty() {
        return Ok(String::new());
    }

    if scheme == "file" {
        if authority.eq_ignore_ascii_case("localhost") {
            return Ok(String::new());
        }
        return Err("it names another host; a local path is file:///path");
    }

    if !Uri::is_name(authority.as_bytes()) {
        return Err("its authority is not a name");
    }
    Ok(authority.into_owned())
}

/// Decodes a path, and resolves its empty, `.` and `..` segments. A `..` at the root is dropped.
///
/// Each segment is decoded before it is examined, so an escaped `..` is resolved like a plain one.
fn decode_path(segments: &str) -> Result<Vec<u8>, &'static str> {
    let mut path = Vec::with_capacity(segments.len() + 1);
    for segment in segments.split('/') {
        let start = path.len();
        path.push(b'/');
        path.extend(percent_decode_str(segment));

        match &path[start + 1..] {
            b"" | b"." => path.truncate(start),
            b".." => {
                let previous_start = path[..start].iter().rposition(|&byte| byte == b'/');
                path.truncate(previous_start.unwrap_or(0));
            }
            name if Uri::is_name(name) => {}
            _ => return Err("a name cannot hold a slash or a zero byte"),
        }
    }
    Ok(path)
}

impl Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = percent_encode(self.authority.as_bytes(), ESCAPED);
        let path = Self::encode_path(&self.path);
        write!(f, "{}://{authority}{path}", self.scheme)?;

        if self.scheme == "file" && self.path.is_empty() {
            f.write_str("/")?;
        }
        if let Some(query) = &self.query {
            write!(f, "?{query}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ErrorKind::{Denied, Invalid};

    #[test]
    fn every_spelling_has_one_form() {
        for (given, form) in [
            ("file:/a/b", "file:///a/b"),
            ("FILE://LocalHost/a//b/", "file:///a/b"),
            ("/a/./c/../b", "file:///a/b"),
            ("/a:b", "file:///a%3Ab"),
            ("file:", "file:///"),
            ("file:///../%2e%2E/a", "file:///a"),
            ("file:///a+b%2520%E9", "file:///a%2Bb%2520%E9"),
            ("x:", "x://"),
            ("x:///", "x://"),
            ("X://a/", "x://a"),
            ("x://a/../b", "x://a/b"),
            (
                "usage://team:web/range?from=1&a=%20",
                "usage://team%3Aweb/range?from=1&a=%20",
            ),
        ] {
            let uri = Uri::parse(given).unwrap();
            assert_eq!(uri.to_string(), form);
            assert_eq!(Uri::parse(form).unwrap(), uri);
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (given, kind) in [
            ("", Denied),
            ("a/b", Denied),
            ("file:a", Denied),
            ("file://tmp/f", Invalid),
            ("file:///a#b", Invalid),
            ("file:///a?b", Invalid),
            ("file:///a%2Fb", Invalid),
            ("file:///a%00", Invalid),
            ("x://../a", Invalid),
            ("x://a%2Fb", Invalid),
            ("x://%FF", Invalid),
        ] {
            assert_eq!(Uri::parse(given).unwrap_err().kind(), kind, "{given}");
        }
    }

    #[test]
    fn containment_goes_by_whole_names() {
        let below = |uri, root| {
            let uri = Uri::parse(uri).unwrap();
            let root = Uri::parse(root).unwrap();
            uri.relative_to(&root)
        };
        assert_eq!(below("x:///a/b/c", "x:///a"), Some(b"b/c".to_vec()));
        assert_eq!(below("x://a", "x://"), Some(b"a".to_vec()));
        assert_eq!(below("x:///ab", "x:///a"), None);
        assert_eq!(below("y:///a", "x:///a"), None);
    }
}
