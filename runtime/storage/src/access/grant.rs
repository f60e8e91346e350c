//! Grants, and the built-in roles that are made of them.

use std::fmt::{self, Display};

use alcove_core::access::{HOME_SCHEME, team_of};
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Operation, Operations, Result, Uri};

use super::model::UsersFile;

/// A role that exists without being in the users file.
pub(super) struct BuiltInRole {
    pub name: &'static str,
    pub grants: &'static [&'static str],
}

/// The built-in roles. Their subjects other than `file` are for an agent host that shares the
/// users file.
pub(super) const BUILT_IN_ROLES: &[BuiltInRole] = &[
    BuiltInRole {
        name: "admin",
        grants: &["*:*"],
    },
    BuiltInRole {
        name: "member",
        grants: &[
            "file:read",
            "file:write",
            "session:read",
            "session:write",
            "terminal:read",
            "terminal:write",
            "proxy:read",
            "proxy:write",
            "trust:read",
            "trust:write",
        ],
    },
    BuiltInRole {
        name: "guest",
        grants: &["session:read", "automation:read"],
    },
];

pub(super) fn built_in_role(name: &str) -> Option<&'static BuiltInRole> {
    BUILT_IN_ROLES.iter().find(|role| role.name == name)
}

/// Whether a built-in role names `subject`. A scheme of that name would be open to everybody who
/// has the role.
pub fn is_built_in_subject(subject: &str) -> bool {
    BUILT_IN_ROLES
        .iter()
        .flat_map(|role| role.grants)
        .any(|grant| grant.split(':').next() == Some(subject))
}

/// A permission, written `<subject>:<operation>` or `<scheme>:<operation>:<the rest of a URI>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grant {
    /// What the grant is for, which is usually a scheme, or `*` for everything.
    pub subject: String,
    /// One operation, the group `read` or `write`, or `*` for all.
    pub operation: String,
    /// The resource that it is for, with all below it. A grant with none is for the whole subject.
    pub root: Option<Uri>,
}

impl Grant {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| Error::invalid(format!("{text:?} is not a grant: {why}"));

        let Some((subject, operation)) = text.split_once(':') else {
            return Err(invalid("write <subject>:<operation>, such as file:read"));
        };
        let (operation, path) = match operation.split_once(':') {
            Some((operation, path)) => (operation, Some(path)),
            None => (operation, None),
        };
        if subject.is_empty() || subject.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(invalid("its subject is empty or holds white space"));
        }
        if !is_operation_of(subject, operation) {
            return Err(invalid(
                "its operation is not *, read, write or one that the subject has",
            ));
        }

        let root = path.map(|path| parse_root(subject, operation, path));
        Ok(Self {
            subject: subject.to_owned(),
            operation: operation.to_owned(),
            root: root.transpose().map_err(|why| invalid(&why))?,
        })
    }

    /// Returns those of the host's operations that it allows.
    pub fn operations(&self) -> Operations {
        Operations::from_name(&self.operation).unwrap_or_default()
    }

    /// Says so if its path leads through a symbolic link. A file is judged by its real path, so
    /// such a grant gives nothing. This blocks.
    pub fn leads_through_link(&self) -> Option<String> {
        let root = self.root.as_ref().filter(|root| root.scheme() == "file")?;
        let real = real_path(root.as_path());
        (real != root.as_path())
            .then(|| format!("{self} leads through a link: grant the real path, {real:?}"))
    }

    /// Says why a grant that is well formed may not be what its writer meant. This blocks.
    pub fn doubt(&self, file: &UsersFile) -> Option<String> {
        if self.operations().is_empty() {
            return Some(format!(
                "{self} names no operation of Alcove's, so it means something only to a plugin or \
                 another host that asks for it"
            ));
        }

        // Any subject may be a plugin's scheme, so only a near miss is doubted.
        let subject = self.subject.to_ascii_lowercase();
        let is_near = |scheme: &&str| strsim::osa_distance(&subject, scheme) == 1;
        if let Some(scheme) = ["file", HOME_SCHEME].into_iter().find(is_near) {
            return Some(format!("in {self}, {subject} may be a typo of {scheme}"));
        }

        if let Some((team, _)) = self.root.as_ref().and_then(team_of)
            && !team.is_empty()
            && !file.has_team_named(team)
        {
            return Some(format!("{self} gives nothing yet: there is no team {team}"));
        }
        self.leads_through_link()
    }

    /// Whether this grant allows all that `subject:operation` does. Either half of that may be a
    /// wildcard, and the operation may be a group.
    pub fn covers(&self, subject: &str, operation: &str) -> bool {
        self.root.is_none() && self.covers_subject(subject) && self.covers_operation(operation)
    }

    fn covers_subject(&self, subject: &str) -> bool {
        self.subject == "*" || self.subject.eq_ignore_ascii_case(subject)
    }

    fn covers_operation(&self, operation: &str) -> bool {
        if self.operation == "*" || self.operation == operation {
            return true;
        }
        match Operation::from_name(operation) {
            Some(operation) => operation.group().as_str() == self.operation,
            None => false,
        }
    }
}

/// Parses the last part of a grant by path. The error says why it cannot be one.
fn parse_root(scheme: &str, operation: &str, path: &str) -> Result<Uri, String> {
    if !Uri::is_scheme(scheme) || Operations::from_name(operation).is_none() {
        return Err("with a path, it needs a scheme and one of the host's operations".into());
    }
    if !path.starts_with('/') {
        return Err("its path must begin with /, as in file:read:/srv/site".into());
    }
    // Whoever writes one means a glob, and would be given a folder of that very name.
    if path.contains(['*', '?']) {
        return Err("its path takes no glob and no query; write * as %2A and ? as %3F".into());
    }
    Uri::parse(&format!("{scheme}:{path}")).map_err(|error| error.to_string())
}

/// Whether a grant for `subject` may name `operation`.
///
/// A reserved scheme and `home` have only the operations that the host knows. Any other subject may
/// have its own, each a word of letters that starts in lower case.
fn is_operation_of(subject: &str, operation: &str) -> bool {
    if Operations::from_name(operation).is_some() {
        return true;
    }
    let is_word = operation.starts_with(|c: char| c.is_ascii_lowercase())
        && operation.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_word && !Uri::is_reserved_scheme(subject) && !subject.eq_ignore_ascii_case(HOME_SCHEME)
}

impl Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.subject, self.operation)?;
        let Some(root) = &self.root else {
            return Ok(());
        };

        let uri = root.to_string();
        let (_, rest) = uri.split_once("://").unwrap_or_default();
        match root.authority() {
            "" if rest.is_empty() => f.write_str(":/"),
            "" => write!(f, ":{rest}"),
            _ => write!(f, "://{rest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(held: &str, subject: &str, operation: &str) -> bool {
        Grant::parse(held).unwrap().covers(subject, operation)
    }

    #[test]
    fn a_grant_covers_only_what_is_no_wider() {
        assert!(covers("x:read", "X", "list"));
        assert!(covers("*:put", "x", "put"));
        assert!(covers("x:*", "x", "write"));

        assert!(!covers("x:get", "x", "read"));
        assert!(!covers("x:*", "*", "get"));
        assert!(!covers("x:write", "x", "*"));
    }

    #[test]
    fn a_grant_by_path_has_one_form_and_covers_no_whole_scheme() {
        for (given, form) in [
            ("file:read:///srv/a b/", "file:read:/srv/a%20b"),
            ("home:write://web/notes", "home:write://web/notes"),
            ("home:*:/", "home:*:/"),
        ] {
            assert_eq!(Grant::parse(given).unwrap().to_string(), form);
        }
        assert!(!covers("file:read:/srv", "file", "get"));
    }

    #[test]
    fn a_malformed_grant_is_refused() {
        for text in [
            "",
            "file",
            ":get",
            "x:",
            "a b:get",
            "x:get:more",
            "x:Get",
            "*:read:/a",
            "x:frob:/a",
            "file:read:",
            "file:read:/srv/*",
            "file:read://host/a",
            "file:fetch",
            "home:wirte",
        ] {
            assert!(Grant::parse(text).is_err(), "{text}");
        }
    }
}
