use std::fmt::{self, Display};

use alcove_core::resource::{Error, Operation, Result, Uri};

const BUILT_IN_ROLES: [(&str, &[&str]); 3] = [
    ("admin", &["*:*"]),
    (
        "member",
        &[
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
    ),
    ("guest", &["session:read", "automation:read"]),
];

pub(super) fn built_in_role(name: &str) -> Option<&'static [&'static str]> {
    BUILT_IN_ROLES
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, grants)| *grants)
}

pub(super) fn built_in_roles<'a>() -> impl Iterator<Item = &'a str> {
    BUILT_IN_ROLES.iter().map(|(name, _)| *name)
}

/// Whether a built-in role names `subject`, so that a scheme of that name would be open to its holders.
pub fn is_built_in_subject(subject: &str) -> bool {
    BUILT_IN_ROLES
        .iter()
        .flat_map(|(_, grants)| *grants)
        .any(|grant| grant.split(':').next() == Some(subject))
}

/// `<subject>:<operation>`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grant {
    pub subject: String,
    pub operation: String,
}

impl Grant {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| Error::invalid(format!("{text:?} is not a grant: {why}"));
        let (subject, operation) = text
            .split_once(':')
            .ok_or_else(|| invalid("write <subject>:<operation>, such as file:read"))?;
        if subject.is_empty() || subject.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(invalid("its subject is empty or holds white space"));
        }
        let is_word = operation.starts_with(|c: char| c.is_ascii_lowercase())
            && operation.bytes().all(|b| b.is_ascii_alphabetic());
        let is_known = matches!(operation, "*" | "read" | "write")
            || Operation::from_name(operation).is_some();
        if !is_known && (!is_word || Uri::is_reserved_scheme(subject)) {
            return Err(invalid(
                "its operation is not *, read, write or one that the subject has",
            ));
        }
        Ok(Self {
            subject: subject.to_owned(),
            operation: operation.to_owned(),
        })
    }

    /// Whether it amounts to `subject:operation`, either half of which may be a wildcard or a group.
    pub fn covers(&self, subject: &str, operation: &str) -> bool {
        let in_group = || {
            Operation::from_name(operation)
                .is_some_and(|known| known.group().as_str() == self.operation)
        };
        (self.subject == "*" || self.subject.eq_ignore_ascii_case(subject))
            && (self.operation == "*" || self.operation == operation || in_group())
    }
}

impl Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.subject, self.operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_only_what_is_no_wider() {
        let covers =
            |held, subject, operation| Grant::parse(held).unwrap().covers(subject, operation);
        assert!(
            covers("x:read", "X", "list")
                && covers("*:put", "x", "put")
                && covers("x:*", "x", "write")
        );
        assert!(
            !covers("x:get", "x", "read")
                && !covers("x:*", "*", "get")
                && !covers("x:write", "x", "*")
        );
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
            "file:fetch",
        ] {
            assert!(Grant::parse(text).is_err(), "{text}");
        }
    }
}
