//! The `methods` and `paths` of a granted origin.
//!
//! Servers differ in how they read a path. One takes `%2F` for part of a name, and another for a
//! slash. Some take a backslash for a slash, merge slashes, or drop what follows a `;`. So a path
//! is read twice, in the most literal way and in the most lenient, and must be granted in both.

use alcove_core::resource::{Error, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use hyper::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::Url;

use super::entry::HttpEntry;

/// The headers that make a common server or proxy act on another method than the request's.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// The field of a query that does the same.
const METHOD_FIELD: &str = "_method";

/// The headers that make one act on another path.
const PATH_OVERRIDES: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// WebDAV's header for the other end of a move or a copy.
const DESTINATION: &str = "destination";

/// S3's header for the object that is copied, as `bucket/key`.
const COPY_SOURCE: &str = "x-amz-copy-source";

/// The escapes of what separates or climbs in a path, in lower case. Where one is left after
/// decoding, a proxy and its server could each decode once.
const SEPARATOR_ESCAPES: [&str; 3] = ["%2e", "%2f", "%5c"];

/// The requests that one entry grants at its origin.
pub(super) struct Bounds {
    methods: Option<Vec<Method>>,
    paths: Option<Paths>,
}

/// The globs of `paths`, read in each of the two ways.
struct Paths {
    literal: GlobSet,
    lenient: GlobSet,
}

impl Bounds {
    pub fn new(entry: &HttpEntry) -> Result<Self> {
        let methods = entry.methods.as_deref().map(parse_methods);
        let paths = entry.paths.as_deref().map(Paths::new);
        Ok(Self {
            methods: methods.transpose()?,
            paths: paths.transpose()?,
        })
    }

    pub fn allow(&self, method: &Method, url: &Url, headers: &HeaderMap) -> bool {
        // CGI reads an underscore in a header's name as it reads a hyphen.
        let has_any = |names: &[&str]| {
            let mut given = headers.keys().map(|name| name.as_str().replace('_', "-"));
            given.any(|name| names.contains(&name.as_str()))
        };

        if let Some(methods) = &self.methods {
            // PHP reads a dot or a space in a field's name as an underscore.
            let is_method = |name: &str| name.trim_start().replace(['.', ' '], "_") == METHOD_FIELD;
            let has_field = url.query_pairs().any(|(name, _)| is_method(&name));
            if !methods.contains(method) || has_any(&METHOD_OVERRIDES) || has_field {
                return false;
            }
        }
        let Some(paths) = &self.paths else {
            return true;
        };
        paths.allow(url.path())
            && !has_any(&PATH_OVERRIDES)
            && paths.allow_second_paths(url, headers)
    }
}

fn parse_methods(names: &[String]) -> Result<Vec<Method>> {
    let parse = |name: &String| {
        Method::from_bytes(name.to_ascii_uppercase().as_bytes())
            .map_err(|_| Error::invalid(format!("{name:?} in `methods` is not a method")))
    };
    names.iter().map(parse).collect()
}

impl Paths {
    fn new(patterns: &[String]) -> Result<Self> {
        Ok(Self {
            literal: compile(patterns, literal_reading)?,
            lenient: compile(patterns, lenient_reading)?,
        })
    }

    fn allow(&self, path: &str) -> bool {
        let is_in = |globs: &GlobSet, reading: Option<String>| {
            reading.is_some_and(|path| globs.is_match(path))
        };
        is_in(&self.literal, literal_reading(path)) && is_in(&self.lenient, lenient_reading(path))
    }

    /// A server may end the path in a header at a `?` or a `#`, or may take either as part of it.
    fn allow_in_header(&self, path: &str) -> bool {
        let before_query = path.split(['?', '#']).next().unwrap_or_default();
        self.allow(before_query) && self.allow(path)
    }

    /// Whether the paths that a request names in its headers are granted too.
    fn allow_second_paths(&self, url: &Url, headers: &HeaderMap) -> bool {
        let origin = url.origin().ascii_serialization();
        // The server gets a header as it is written, so it is not normalized here either.
        let allows_destination = |value: &str| {
            let path = value.strip_prefix(&origin).unwrap_or(value);
            path.starts_with('/') && !path.starts_with("//") && self.allow_in_header(path)
        };
        let allows_source = |value: &str| {
            let path = value.trim_start_matches('/');
            self.allow_in_header(&format!("/{path}"))
        };

        let mut destinations = headers.get_all(DESTINATION).iter();
        let mut sources = headers.get_all(COPY_SOURCE).iter();
        destinations.all(|value| value.to_str().is_ok_and(allows_destination))
            && sources.all(|value| value.to_str().is_ok_and(allows_source))
    }
}

fn compile(patterns: &[String], read: fn(&str) -> Option<String>) -> Result<GlobSet> {
    let mut globs = GlobSetBuilder::new();
    for pattern in patterns {
        let invalid = |why: &str| Error::invalid(format!("{pattern:?} in `paths` {why}"));
        let Some(text) = read(pattern).filter(|_| pattern.starts_with('/')) else {
            return Err(invalid(
                "must start with a slash, and have no . or .. in it",
            ));
        };

        // All that is below a folder takes in the folder itself.
        let folder = text.strip_suffix("/**");
        for text in [text.as_str()].into_iter().chain(folder) {
            let glob = GlobBuilder::new(text).literal_separator(true).build();
            globs.add(glob.map_err(|error| invalid(&format!("is no glob: {}", error.kind())))?);
        }
    }
    globs.build().map_err(Error::invalid)
}

/// Returns the path with each name decoded, but for the slashes in it.
fn literal_reading(path: &str) -> Option<String> {
    let decode = |name| Some(decoded(name)?.replace('/', "%2F"));
    let names: Option<Vec<_>> = path.split('/').map(decode).collect();
    Some(names?.join("/"))
}

/// Returns the path as a server reads it that forgives everything, or `None` if it could climb.
fn lenient_reading(path: &str) -> Option<String> {
    let path = decoded(path)?;
    let lower_case = path.to_ascii_lowercase();
    if SEPARATOR_ESCAPES.iter().any(|it| lower_case.contains(it)) {
        return None;
    }

    let mut reading = String::new();
    for name in path.split(['/', '\\']) {
        let name = name.split(';').next().unwrap_or_default();
        if name.is_empty() {
            continue;
        }
        // Windows drops the dots and the spaces at the end of a name.
        if name.trim_matches(['.', ' ']).is_empty() {
            return None;
        }
        reading.push('/');
        reading.push_str(name);
    }
    if reading.is_empty() || path.ends_with('/') {
        reading.push('/');
    }
    Some(reading)
}

/// Returns `None` for what is not UTF-8 or has a control character. A lax decoder reads a dot in
/// the one, and a server in C ends the path at a NUL.
fn decoded(text: &str) -> Option<String> {
    let text = percent_decode_str(text).decode_utf8().ok()?;
    (!text.contains(char::is_control)).then(|| text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(keys: &str) -> Result<Bounds> {
        let entry = toml::from_str(&format!("origin = 'https://a.example'\n{keys}"));
        Bounds::new(&entry.unwrap())
    }

    fn allows(keys: &str, method: Method, path: &str, header: &[(&'static str, &str)]) -> bool {
        let url = Url::parse(&format!("https://a.example{path}")).unwrap();
        let mut headers = HeaderMap::new();
        for (name, value) in header {
            headers.append(*name, value.parse().unwrap());
        }
        bounds(keys).unwrap().allow(&method, &url, &headers)
    }

    const ACME: &str = "paths = ['/repos/acme/**', '/repos/*/stars', '/projects/a%2Fb/**']";

    #[test]
    fn a_granted_path_passes_in_any_spelling() {
        for path in [
            "/repos/acme",
            "/repos/acme/",
            "/repos/acme/site?path=../../x",
            "/repos/%61cme/site",
            "/repos/other/../acme/site",
            "/repos/acme/site/branches/fix%2Fone",
            "/repos/acme/caf%C3%A9/.hidden;v=1",
            "/repos/acme/100%25",
            "/repos/other/stars",
            "/projects/a%2fb/issues",
        ] {
            assert!(allows(ACME, Method::GET, path, &[]), "{path}");
        }
    }

    #[test]
    fn a_path_that_any_server_would_read_as_another_is_refused() {
        for path in [
            "/",
            "/repos/acme-private",
            "/repos/ACME/site",
            "/repos/acme/../other",
            "/repos/acme/%2e%2E/other",
            "/repos/acme/..%2Fother",
            "/repos/acme/..%5Cother",
            "/repos/acme\\..\\other",
            "/repos/acme/..;/other",
            "/repos/acme/..%20/other",
            "/repos/acme/%252e%252e/other",
            "/repos/acme/%c0%ae%c0%ae/other",
            "/repos%2Facme/site",
            "/repos/a%2Fb/stars",
            "/repos//stars",
            "/repos/;/stars",
            "/repos/other%00/stars",
            "/projects/a/b/issues",
        ] {
            assert!(!allows(ACME, Method::GET, path, &[]), "{path}");
        }
    }

    #[test]
    fn a_path_in_a_header_is_judged_too() {
        let allows = |name, value| allows(ACME, Method::PUT, "/repos/acme/a", &[(name, value)]);

        assert!(allows(DESTINATION, "https://a.example/repos/acme/b"));
        assert!(allows(DESTINATION, "/repos/acme/b"));
        assert!(allows(COPY_SOURCE, "repos/acme/b?versionId=1"));

        assert!(!allows(DESTINATION, "https://a.example/repos/acme/../b"));
        assert!(!allows(DESTINATION, "https://b.example/repos/acme/b"));
        assert!(!allows(DESTINATION, "/repos/other?/stars"));
        assert!(!allows(DESTINATION, "/repos/acme/b#/../../other"));
        assert!(!allows(COPY_SOURCE, "/repos/other/b"));
        assert!(!allows("x-original-url", "/repos/acme/b"));
    }

    #[test]
    fn only_the_listed_methods_pass() {
        let only_get = "methods = ['get']";
        let as_delete = [("x-http-method-override", "DELETE")];

        assert!(allows(only_get, Method::GET, "/", &[]));
        assert!(!allows(only_get, Method::DELETE, "/", &[]));
        assert!(!allows(only_get, Method::GET, "/", &as_delete));
        assert!(!allows(only_get, Method::GET, "/?%5Fmethod=DELETE", &[]));
        assert!(!allows(only_get, Method::GET, "/?.method=DELETE", &[]));
        assert!(!allows(
            only_get,
            Method::GET,
            "/",
            &[("x_http_method", "PUT")]
        ));
        assert!(!allows("methods = []", Method::GET, "/", &[]));
    }

    #[test]
    fn a_malformed_bound_is_refused() {
        for keys in [
            "methods = ['GET POST']",
            "paths = ['repos/**']",
            "paths = ['/a/../b']",
            "paths = ['/a/[']",
        ] {
            assert!(bounds(keys).is_err(), "{keys}");
        }
    }
}
