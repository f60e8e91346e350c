use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::resource::{Error, Result};

/// Room for the longest path that Linux takes, with every byte escaped.
const MAX_URI: usize = 16 * 1024;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

/// A URI, decoded once and in one spelling, so that the gate and a store see the same thing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Uri {
    scheme: String,
    authority: String,
    /// Each segment with a `/` before it. Bytes, since a file's name need not be text.
    path: Vec<u8>,
    query: Option<String>,
}

impl Uri {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| Error::invalid(format!("{text:?} is not a usable URI: {why}"));
        if text.len() > MAX_URI {
            return Err(Error::invalid(format!(
                "a URI may be {MAX_URI} bytes long at most"
            )));
        }
        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if Self::is_scheme(scheme) => (scheme.to_ascii_lowercase(), rest),
            _ => ("file".to_owned(), text),
        };
        let is_file = scheme == "file";
        if is_file && !rest.starts_with('/') && (text.is_empty() || !rest.is_empty()) {
            return Err(Error::denied(format!(
                "{text:?} is a relative path; give an absolute one"
            )));
        }
        // Dropping either part would aim the call at another resource.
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
        let mut authority = percent_decode_str(authority)
            .decode_utf8()
            .map_err(|_| invalid("its authority is not UTF-8"))?
            .into_owned();
        if is_file && authority.eq_ignore_ascii_case("localhost") {
            authority.clear();
        } else if is_file && !authority.is_empty() {
            return Err(invalid(
                "it names another host; a local path is file:///path",
            ));
        } else if !authority.is_empty() && !Self::is_name(authority.as_bytes()) {
            return Err(invalid("its authority is not a name"));
        }
        let path = decode_path(segments).map_err(invalid)?;
        Ok(Self {
            scheme,
            authority,
            path,
            query,
        })
    }

    pub fn is_scheme(text: &str) -> bool {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b))
    }

    /// `file` and `ahp-*`, which neither a plugin nor a client can serve.
    pub fn is_reserved_scheme(scheme: &str) -> bool {
        let scheme = scheme.to_ascii_lowercase();
        scheme == "file" || scheme.starts_with("ahp-")
    }

    /// Whether `name` can be one segment.
    pub fn is_name(name: &[u8]) -> bool {
        !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
    }

    /// None if a part is not a name, and so could lead elsewhere.
    pub fn from_parts(scheme: &str, authority: &str, segments: &[String]) -> Option<Self> {
        let mut path = Vec::new();
        for segment in segments {
            Self::is_name(segment.as_bytes()).then_some(())?;
            path.push(b'/');
            path.extend_from_slice(segment.as_bytes());
        }
        let named = authority.is_empty() || Self::is_name(authority.as_bytes());
        (named && scheme.len() + authority.len() + path.len() <= MAX_URI).then(|| Self {
            scheme: scheme.to_ascii_lowercase(),
            authority: authority.to_owned(),
            path,
            query: None,
        })
    }

    /// The URI of an absolute path that holds no `..`.
    pub fn of_file(path: &Path) -> Self {
        let root = Self {
            scheme: "file".into(),
            authority: String::new(),
            path: Vec::new(),
            query: None,
        };
        root.join(path)
    }

    pub fn join(&self, relative: &Path) -> Self {
        let mut joined = Self {
            query: None,
            ..self.clone()
        };
        for part in relative
            .iter()
            .filter(|part| Self::is_name(part.as_bytes()))
        {
            joined.path.push(b'/');
            joined.path.extend_from_slice(part.as_bytes());
        }
        joined
    }

    /// In lower case.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    pub fn authority(&self) -> &str {
        &self.authority
    }

    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.path.split(|&b| b == b'/').skip(1)
    }

    /// The authority, if there is one, and then the segments.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let authority = Some(self.authority.as_bytes()).filter(|name| !name.is_empty());
        authority.into_iter().chain(self.segments())
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(if self.path.is_empty() {
            b"/"
        } else {
            &self.path
        }))
    }

    pub fn is_root(&self) -> bool {
        self.authority.is_empty() && self.path.is_empty()
    }

    /// Reads `x:/a` as `x://a`, as a scheme of records wants.
    pub fn promote_first_segment(&mut self) {
        let first = self.segments().next().filter(|_| self.authority.is_empty());
        if let Some(Ok(first)) = first.map(|name| String::from_utf8(name.to_vec())) {
            self.authority = first;
            self.path.drain(..=self.authority.len());
        }
    }

    /// The way from `root` down to this URI, joined by `/`; empty for `root` itself.
    pub fn relative_to(&self, root: &Self) -> Option<Vec<u8>> {
        let mut names = self.names();
        let inside =
            self.scheme == root.scheme && root.names().all(|name| names.next() == Some(name));
        inside.then(|| names.collect::<Vec<_>>().join(&b'/'))
    }

    /// Whether one of the two is the other, or holds it.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.names().zip(other.names()).all(|(a, b)| a == b)
    }

    /// `sent` if it differs from `canonical` only in what it escapes, since a client compares URIs as text.
    pub fn as_sent(canonical: String, sent: &str) -> String {
        let is_same = percent_decode_str(sent).eq(percent_decode_str(&canonical));
        if is_same { sent.to_owned() } else { canonical }
    }

    pub fn encode_path(path: &[u8]) -> impl Display {
        percent_encode(path, ESCAPED_IN_PATH)
    }
}

fn decode_path(segments: &str) -> Result<Vec<u8>, &'static str> {
    let mut path = Vec::with_capacity(segments.len() + 1);
    for segment in segments.split('/') {
        let start = path.len();
        path.push(b'/');
        path.extend(percent_decode_str(segment));
        match &path[start + 1..] {
            b"" | b"." => path.truncate(start),
            b".." => path.truncate(path[..start].iter().rposition(|&b| b == b'/').unwrap_or(0)),
            name if Uri::is_name(name) => {}
            _ => return Err("a name cannot hold a slash or a zero byte"),
        }
    }
    Ok(path)
}

impl Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = percent_encode(self.authority.as_bytes(), ESCAPED);
        write!(
            f,
            "{}://{authority}{}",
            self.scheme,
            Self::encode_path(&self.path)
        )?;
        if self.scheme == "file" && self.path.is_empty() {
            f.write_str("/")?;
        }
        self.query
            .iter()
            .try_for_each(|query| write!(f, "?{query}"))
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
            Uri::parse(uri)
                .unwrap()
                .relative_to(&Uri::parse(root).unwrap())
        };
        assert_eq!(below("x:///a/b/c", "x:///a"), Some(b"b/c".to_vec()));
        assert_eq!(below("x://a", "x://"), Some(b"a".to_vec()));
        assert_eq!(below("x:///ab", "x:///a"), None);
        assert_eq!(below("y:///a", "x:///a"), None);
    }
}
