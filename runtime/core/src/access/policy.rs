//! The `policy:` rows that deny resources, compiled for the gate.

use std::collections::HashMap;
use std::time::SystemTime;

use percent_encoding::percent_decode_str;

use super::globs::{Pattern, PatternSet};
use super::{Caller, HOME_SCHEME, Identity, Naming};
use crate::resource::{Error, Operations, Result, Uri};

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
    patterns: Vec<(String, Pattern)>,
}

impl PolicyScope {
    fn includes(&self, caller: &Caller) -> bool {
        let memberships = caller.person().map_or(&[][..], Identity::memberships);
        let mut memberships = memberships
            .iter()
            .map(|membership| membership.split_once(':').unwrap_or((membership, "")));

        match self {
            Self::All => true,
            Self::User(id) => caller.id() == Some(id),
            Self::Team(team) => memberships.any(|(held_team, _)| held_team == team),
            Self::Project { team, project } => memberships.any(|(held_team, held_project)| {
                held_team == team && (held_project == project || held_project == "*")
            }),
        }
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

    fn binds(&self, caller: &Caller) -> bool {
        self.scope.includes(caller)
            && self.from.is_none_or(|from| from <= SystemTime::now())
            && self.until.is_none_or(|until| SystemTime::now() <= until)
    }
}

/// Returns the scheme of a pattern, and a pattern for the spellings of the URIs that it matches.
fn parse_pattern(text: &str) -> Result<(String, Pattern)> {
    let invalid = |why: &str| Error::invalid(format!("{text:?} is not a pattern of URIs: {why}"));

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
    if scheme == "file" && !authority.is_empty() {
        return Err(invalid("a local path is file:///path"));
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

/// All of a host's policies at one moment.
#[derive(Default)]
pub struct Policies {
    policies: Vec<Policy>,
    by_scheme: HashMap<String, SchemePatterns>,
}

/// The patterns of every policy on one scheme.
#[derive(Default)]
struct SchemePatterns {
    /// Each pattern, with the index of its policy.
    patterns: Vec<(usize, Pattern)>,
    set: PatternSet,
}

impl Policies {
    /// Compiles the policies, which takes a while.
    pub fn new(policies: Vec<Policy>) -> Result<Self> {
        let mut by_scheme = HashMap::<String, SchemePatterns>::new();
        for (index, policy) in policies.iter().enumerate() {
            for (scheme, pattern) in &policy.patterns {
                let of_scheme = by_scheme.entry(scheme.clone()).or_default();
                of_scheme.patterns.push((index, pattern.clone()));
            }
        }
        for of_scheme in by_scheme.values_mut() {
            of_scheme.set = PatternSet::new(of_scheme.patterns.iter().map(|(_, glob)| glob))?;
        }
        Ok(Self {
            policies,
            by_scheme,
        })
    }

    /// Returns the operations that are denied to `caller` on `uri`.
    pub(super) fn denied_on(&self, caller: &Caller, uri: &Uri, naming: Naming) -> Operations {
        let mut denied = Operations::default();
        let Some(of_scheme) = self.by_scheme.get(uri.scheme()) else {
            return denied;
        };
        for spelling in naming.possible_spellings(uri) {
            for index in of_scheme.set.covering(&spelling.to_bytes()) {
                let (policy, _) = of_scheme.patterns[index];
                denied |= self.denied_by(policy, caller);
            }
        }
        denied
    }

    /// Returns the operations that could be denied to `caller` below `uri`, and not on it.
    pub(super) fn denied_below(&self, caller: &Caller, uri: &Uri, naming: Naming) -> Operations {
        let mut denied = Operations::default();
        for spelling in naming.possible_spellings(uri) {
            let folder = spelling.to_bytes();
            for (policy, pattern) in self.patterns_of(uri.scheme()) {
                if pattern.may_match_below(&folder) {
                    denied |= self.denied_by(*policy, caller);
                }
            }
        }
        denied
    }

    /// Whether any of `operations` is denied to `caller` anywhere in `scheme`.
    pub(super) fn deny_any(&self, caller: &Caller, scheme: &str, operations: Operations) -> bool {
        let mut policies = self.patterns_of(scheme).iter();
        policies.any(|(policy, _)| self.denied_by(*policy, caller).overlaps(operations))
    }

    fn patterns_of(&self, scheme: &str) -> &[(usize, Pattern)] {
        self.by_scheme
            .get(scheme)
            .map_or(&[], |of_scheme| &of_scheme.patterns)
    }

    fn denied_by(&self, index: usize, caller: &Caller) -> Operations {
        let policy = &self.policies[index];
        if policy.binds(caller) {
            policy.operations
        } else {
            Operations::default()
        }
    }
}
