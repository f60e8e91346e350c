//! All schemes as one tree of paths, for the programs that know only files and folders.
//!
//! | URI | Path |
//! |---|---|
//! | `home:///notes/a.md` | `/home/notes/a.md` |
//! | `home://web/plan.md` | `/home@web/plan.md` |
//! | `home://web@acme/` | `/home@web@acme` |
//! | `bot://ada`, in a scheme of records | `/bot/ada` |
//!
//! The folder `/` is the top, and has no URI. Each name in it is a root: a scheme, or a scheme and
//! an authority. No scheme holds an `@`, so the first one divides the two.

use std::borrow::Cow;
use std::fmt::{self, Display};

use percent_encoding::percent_decode_str;

use super::{Error, Result, Shape, Uri};

/// A path in the tree, in canonical form. It displays percent-encoded, with no slash at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespacePath {
    /// The decoded names, each with a `/` before it, so the top's path is empty. It is bytes
    /// because a file's name need not be UTF-8.
    path: Vec<u8>,
}

impl NamespacePath {
    /// Parses the path of a URL. Each name is decoded before it is examined, so an escaped `..` is
    /// resolved like a plain one, and an escaped slash is refused.
    pub fn parse(encoded: &str) -> Result<Self> {
        let mut path = Self {
            path: Vec::with_capacity(encoded.len()),
        };
        for name in encoded.split('/') {
            path.push(&Cow::from(percent_decode_str(name)))?;
        }
        Ok(path)
    }

    /// Parses a path that has no escapes.
    pub fn from_bytes(decoded: &[u8]) -> Result<Self> {
        let mut path = Self::default();
        for name in decoded.split(|&byte| byte == b'/') {
            path.push(name)?;
        }
        Ok(path)
    }

    /// Returns the name, in the top folder, of the root that holds `uri` in a scheme of trees.
    pub fn root_name(uri: &Uri) -> String {
        match uri.authority() {
            "" => uri.scheme().to_owned(),
            authority => format!("{}@{authority}", uri.scheme()),
        }
    }

    /// Returns the URI at this path, or `None` if it is the top or its root can be no scheme.
    /// `shape_of` says how a scheme is laid out.
    pub fn to_uri(&self, shape_of: impl FnOnce(&str) -> Shape) -> Result<Option<Uri>> {
        let Some(Ok(root)) = self.names().next().map(str::from_utf8) else {
            return Ok(None);
        };
        let (scheme, authority) = match root.split_once('@') {
            Some((_, "")) => return Ok(None),
            Some(parts) => parts,
            None => (root, ""),
        };
        if !Uri::is_scheme(scheme) {
            return Ok(None);
        }

        let authority = Uri::encode_path(authority.as_bytes());
        let below_root = Uri::encode_path(&self.path[1 + root.len()..]);
        let mut uri = Uri::parse(&format!("{scheme}://{authority}{below_root}"))?;
        if shape_of(uri.scheme()) == Shape::Records {
            uri.promote_first_segment();
        }
        Ok(Some(uri))
    }

    /// Whether this is the folder that holds the roots.
    pub fn is_top(&self) -> bool {
        self.path.is_empty()
    }

    /// Whether this is a name in the top folder.
    pub fn is_root(&self) -> bool {
        self.names().count() == 1
    }

    /// Returns the folder that holds this. The top is its own parent.
    pub fn parent(&self) -> Self {
        let mut parent = self.clone();
        parent.pop();
        parent
    }

    /// Returns the path of the decoded `name` in this folder.
    pub fn join(&self, name: &[u8]) -> Result<Self> {
        let mut joined = self.clone();
        joined.push(name)?;
        Ok(joined)
    }

    /// Returns the last name, which is empty for the top.
    pub fn name(&self) -> &[u8] {
        self.names().last().unwrap_or_default()
    }

    /// Returns the decoded path, which is empty for the top.
    pub fn as_bytes(&self) -> &[u8] {
        &self.path
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.path.split(|&byte| byte == b'/').skip(1)
    }

    fn push(&mut self, name: &[u8]) -> Result<()> {
        match name {
            b"" | b"." => {}
            b".." if self.is_top() => return Err(Error::invalid("the path leads above the top")),
            b".." => self.pop(),
            _ if Uri::is_name(name) => {
                self.path.push(b'/');
                self.path.extend_from_slice(name);
            }
            _ => return Err(Error::invalid("a name cannot hold a slash or a zero byte")),
        }
        Ok(())
    }

    fn pop(&mut self) {
        let last_slash = self.path.iter().rposition(|&byte| byte == b'/');
        self.path.truncate(last_slash.unwrap_or(0));
    }

    /// Percent-encodes a name or a path. An `@` stays, since people read and type the roots.
    pub fn encode(decoded: &[u8]) -> impl Display {
        fmt::from_fn(move |f| {
            for (index, part) in decoded.split(|&byte| byte == b'@').enumerate() {
                if index > 0 {
                    f.write_str("@")?;
                }
                Uri::encode_path(part).fmt(f)?;
            }
            Ok(())
        })
    }
}

impl Display for NamespacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::encode(&self.path).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uri_at(path: &str) -> Result<Option<String>> {
        let shape_of = |scheme: &str| match scheme {
            "bot" => Shape::Records,
            _ => Shape::Tree,
        };
        let uri = NamespacePath::parse(path)?.to_uri(shape_of)?;
        Ok(uri.map(|uri| uri.to_string()))
    }

    #[test]
    fn a_path_names_a_uri() {
        for (path, uri) in [
            ("/home/notes/a.md", "home:///notes/a.md"),
            ("/home@web/plan.md", "home://web/plan.md"),
            ("/home%40web/a@b", "home://web/a%40b"),
            ("/home@web@acme/", "home://web%40acme"),
            ("/bot/ada", "bot://ada"),
            ("/bot/", "bot://"),
            ("/file", "file:///"),
            (
                "/file/caf%E9/a%3Fb%23c+%2520",
                "file:///caf%E9/a%3Fb%23c%2B%2520",
            ),
            ("/mem//a/./b/%2E%2e/c", "mem:///a/c"),
            ("/home@web/../mem/a", "mem:///a"),
        ] {
            assert_eq!(uri_at(path).unwrap().as_deref(), Some(uri), "{path}");
        }
    }

    #[test]
    fn the_top_and_a_name_that_is_no_scheme_have_no_uri() {
        for path in ["", "/", "/mem/..", "/.DS_Store", "/home@", "/%FF/a", "/a:b"] {
            assert_eq!(uri_at(path).unwrap(), None, "{path}");
        }
    }

    #[test]
    fn a_path_that_could_lead_elsewhere_is_refused() {
        for path in [
            "/..",
            "/mem/../../a",
            "/mem/a%2Fb",
            "/mem/a%00",
            "/home@../a",
        ] {
            assert!(uri_at(path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_path_displays_as_it_is_parsed() {
        let text = "/home@web/caf%E9/a%20b";
        assert_eq!(NamespacePath::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_root_is_named_by_its_scheme_and_authority() {
        let name = |uri| NamespacePath::root_name(&Uri::parse(uri).unwrap());
        assert_eq!(name("mem:///a"), "mem");
        assert_eq!(name("home://web@acme/a"), "home@web@acme");
    }
}
