//! One `policy:` row that denies resources.

use std::ops::AddAssign;
use std::path::PathBuf;
use std::time::SystemTime;

use percent_encoding::percent_decode_str;

use super::HOME_SCHEME;
use super::globs::Pattern;
use crate::resource::{Error, Operations, Result, Uri};

/// The longest pattern, in bytes. It is far below what could fail to compile.
const MAX_PATTERN_BYTES: usize = 1024;

/// Whom a policy binds. It binds their tokens too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyScope {
    /// Every person, and every token that the operator made.
    All,
    User(String),
    Team(String),
    Project {
        team: String,
        project: String,
    },
}

/// One row, which denies some operations on all that its patterns match and on all below that.
#[derive(Clone)]
pub struct Policy {
    pub scope: PolicyScope,
    pub operations: Operations,
    /// The first moment at which it binds.
    pub from: Option<SystemTime>,
    /// The last moment at which it binds.
    pub until: Option<SystemTime>,
    /// Each pattern, with its scheme.
    pub(super) patterns: Vec<(String, Pattern)>,
}

/// What patterns take to compile and to match.
#[derive(Clone, Copy, Debug, Default)]
pub struct PatternCost {
    pub patterns: usize,
    pub bytes: usize,
    /// The wildcards and alternatives, of which the costly ones count as several.
    pub wildcards: usize,
}

impl AddAssign for PatternCost {
    fn add_assign(&mut self, other: Self) {
        self.patterns += other.patterns;
        self.bytes += other.bytes;
        self.wildcards += other.wildcards;
    }
}

impl Policy {
    /// Returns a policy that denies every operation at all times, on URIs with globs in them such
    /// as `file:///**/.env`. It fails for a pattern that is malformed or could never match.
    pub fn new(scope: PolicyScope, uri_patterns: &[String]) -> Result<Self> {
        let patterns: Result<_> = uri_patterns
            .iter()
            .map(|text| parse_pattern(text))
            .collect();
        Ok(Self {
            scope,
            operations: Operations::all(),
            from: None,
            until: None,
            patterns: patterns?,
        })
    }

    pub fn cost(&self) -> PatternCost {
        let mut cost = PatternCost::default();
        for (_, pattern) in &self.patterns {
            cost.patterns += 1;
            cost.bytes += pattern.text().len();
            cost.wildcards += pattern.wildcard_cost();
        }
        cost
    }

    /// Returns the path that each `file:` pattern begins with, up to its first wildcard.
    pub fn plain_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.file_patterns().map(plain_path)
    }

    /// Returns the scheme of each pattern.
    pub fn schemes(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|(scheme, _)| scheme.as_str())
    }

    /// Returns the name of each team whose folder a pattern is in, unless a wildcard stands for it.
    pub fn team_names(&self) -> impl Iterator<Item = &str> {
        let patterns = self.patterns.iter();
        patterns
            .filter(|(scheme, _)| scheme == HOME_SCHEME)
            .filter_map(|(_, pattern)| pattern.prefix().first()?.split('@').next())
            .filter(|name| !name.is_empty())
    }

    fn file_patterns(&self) -> impl Iterator<Item = &Pattern> {
        let of_files = self.patterns.iter().filter(|(scheme, _)| scheme == "file");
        of_files.map(|(_, pattern)| pattern)
    }
}

fn plain_path(pattern: &Pattern) -> PathBuf {
    let mut path = PathBuf::from("/");
    path.extend(pattern.prefix());
    path
}

/// Returns the scheme of a pattern, and a pattern for the spellings of the URIs that it matches.
fn parse_pattern(text: &str) -> Result<(String, Pattern)> {
    let invalid = |why: &str| Error::invalid(format!("{text:?} is not a pattern of URIs: {why}"));

    if text.len() > MAX_PATTERN_BYTES {
        return Err(invalid(&format!(
            "it is longer than {MAX_PATTERN_BYTES} bytes"
        )));
    }
    if text.trim() != text {
        return Err(invalid("it begins or ends with a space"));
    }
    let Some((scheme, rest)) = text
        .split_once(':')
        .filter(|(name, _)| Uri::is_scheme(name))
    else {
        return Err(invalid("begin with a scheme, as in file:///**/.env"));
    };
    let scheme = scheme.to_ascii_lowercase();
    let Ok(rest) = percent_decode_str(rest).decode_utf8() else {
        return Err(invalid("it is not UTF-8"));
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", &*rest),
    };
    let is_relative = !rest.is_empty() && !rest.starts_with('/');
    if scheme == "file" && (is_relative || !authority.is_empty()) {
        return Err(invalid("a local path is file:///path"));
    }
    if scheme == "file" && path.trim_start_matches('/').starts_with("~/") {
        return Err(invalid("write out the home directory in place of ~"));
    }
    // Only the operator names a Home by its owner, as in `home://user:ana/`, and no row binds them.
    if scheme == HOME_SCHEME && authority.contains(':') {
        return Err(invalid(
            "a team's folder is home://TEAM/, and the Home of whoever is in the scope is home:///",
        ));
    }

    let mut spelled = String::new();
    let mut names: Vec<_> = path.split('/').collect();
    if scheme == HOME_SCHEME {
        spelled.push_str(authority);
    } else {
        names.insert(0, authority);
    }
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        if !Uri::is_name(name.as_bytes()) {
            return Err(invalid("no URI has . or .. or a zero byte as a name"));
        }
        spelled.push('/');
        spelled.push_str(name);
    }
    Ok((scheme, Pattern::parse(&spelled)?))
}
