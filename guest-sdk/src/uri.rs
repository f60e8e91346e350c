use std::fmt::{self, Display, Write};
use std::str::FromStr;

use crate::{Error, Result};

/// A URI as the host parsed it for the grant check. Its parts are percent-decoded, and none is
/// `.` or `..` or holds a `/`.
///
/// `notes:///a/b` has no authority and two segments; `user://ana` has an authority and none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uri {
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) segments: Vec<String>,
    pub(crate) query: Option<String>,
}

impl Uri {
    /// `<scheme>://`
    pub fn root(scheme: &str) -> Self {
        Self {
            scheme: scheme.to_owned(),
            authority: String::new(),
            segments: Vec::new(),
            query: None,
        }
    }

    /// The scheme that this URI is served under, which the operator may have chosen.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// Empty where there is none.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The parts of the path.
    pub fn segments(&self) -> &[String] {
        &self.segments
    }

    /// The authority, if there is one, and the segments, joined by `/`. So `x://a/b` and `x:///a/b`
    /// both give `a/b`, and the root gives an empty string.
    pub fn path(&self) -> String {
        let authority = Some(&self.authority).filter(|authority| !authority.is_empty());
        authority
            .into_iter()
            .chain(&self.segments)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// As sent, without the `?`.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// This URI, or "invalid" if it has a query. Use it where you take none: or else a write to
    /// `x:///why?.md` replaces `why`.
    pub fn refuse_query(&self) -> Result<&Self> {
        match self.query {
            Some(_) => Err(Error::invalid(format!(
                "{self} has a query: write ? as %3F in a name"
            ))),
            None => Ok(self),
        }
    }

    /// The query's names and values, percent-decoded.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let query = self.query().unwrap_or_default();
        // VS Code escapes the separators too.
        let query = if query.contains('=') {
            query.to_owned()
        } else {
            decoded(query)
        };
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        pairs
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(a, b)| (decoded(a), decoded(b)))
            .collect()
    }

    /// Whether it has neither an authority nor a segment.
    pub fn is_root(&self) -> bool {
        self.authority.is_empty() && self.segments.is_empty()
    }

    /// This URI with the `/`-separated parts of `path` added, and no query.
    pub fn join(&self, path: &str) -> Self {
        let mut joined = Self {
            query: None,
            ..self.clone()
        };
        joined.segments.extend(
            path.split('/')
                .filter(|part| !part.is_empty())
                .map(str::to_owned),
        );
        joined
    }

    /// This URI with another authority.
    pub fn with_authority(self, authority: &str) -> Self {
        Self {
            authority: authority.to_owned(),
            ..self
        }
    }
}

fn decoded(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let digits = part
            .get(..2)
            .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// For tests: in service, the host has parsed every URI already.
impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text
            .split_once(':')
            .ok_or_else(|| Error::invalid(format!("{text} has no scheme")))?;
        let (rest, query) = rest
            .split_once('?')
            .map_or((rest, None), |(rest, query)| (rest, Some(query.to_owned())));
        let (authority, path) = rest.strip_prefix("//").map_or(("", rest), |rest| {
            rest.split_once('/').unwrap_or((rest, ""))
        });
        let segments = path
            .split('/')
            .filter(|part| !part.is_empty())
            .map(decoded)
            .collect();
        Ok(Self {
            scheme: scheme.to_owned(),
            authority: decoded(authority),
            segments,
            query,
        })
    }
}

impl Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:/", self.scheme)?;
        for part in [&self.authority].into_iter().chain(&self.segments) {
            f.write_char('/')?;
            for byte in part.bytes() {
                if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                    f.write_char(byte.into())?;
                } else {
                    write!(f, "%{byte:02X}")?;
                }
            }
        }
        self.query
            .iter()
            .try_for_each(|query| write!(f, "?{query}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips() {
        for text in [
            "x://",
            "x://a",
            "x:///a/b%20%C3%A9",
            "x://team%3Aweb/day?a=1",
        ] {
            assert_eq!(text.parse::<Uri>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn parameters_are_read_in_either_spelling() {
        let wanted = [
            ("a".to_owned(), "1 2".to_owned()),
            ("b".to_owned(), String::new()),
        ];
        assert_eq!(
            "x://p?a=1%202&b".parse::<Uri>().unwrap().parameters(),
            wanted
        );
        assert_eq!(
            "x://p?a%3D1%202%26b".parse::<Uri>().unwrap().parameters(),
            wanted
        );
    }
}
