//! How a resource is asked for by a plugin, and how it is granted in the config.

use std::fmt::{self, Display};
use std::sync::Arc;

use alcove_core::access::{Narrowing, Roots};
use alcove_core::fs::real_path;
use alcove_core::resource::{Caller, Error, Group, Operation, Operations, Result, Uri};
use serde::{Deserialize, Serialize};

use crate::guest::permission::{Permission, Word};

/// `resource:URI` asks to read that resource and all below it, and `resource:config.KEY` the one
/// that the operator gives as that key.
pub(super) const RESOURCE: Word = Word::with_argument("resource").or_config_key().of_files();

/// `resource-write:URI` asks to change them too.
pub(super) const RESOURCE_WRITE: Word = Word::with_argument("resource-write")
    .or_config_key()
    .of_files();

/// An entry of `allow.resources`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResourceEntry {
    pub uri: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub write: bool,
}

/// What the `uri` of an entry names.
pub(super) enum Root {
    /// All of a scheme. Of `home:`, that is more than `home:///`, which leaves out the teams.
    Scheme(String),
    Tree(Uri),
}

impl ResourceEntry {
    pub(super) fn granting(permission: &Permission) -> Self {
        Self {
            uri: permission.argument.clone(),
            write: permission.word == RESOURCE_WRITE,
        }
    }

    /// Returns what it grants, unless it is malformed.
    pub(super) fn permission(&self) -> Option<Permission> {
        let word = if self.write { RESOURCE_WRITE } else { RESOURCE };
        Some(Permission::new(
            word,
            Root::parse(&self.uri).ok()?.to_string(),
        ))
    }

    /// Whether `narrowing` leaves all that this entry would grant.
    pub(super) fn is_within(&self, narrowing: Arc<Narrowing>) -> bool {
        let operation = if self.write {
            Operation::Put
        } else {
            Operation::Get
        };
        let plugin = Caller::operator().through("", narrowing);
        match Root::parse(&self.uri) {
            Ok(Root::Scheme(scheme)) => plugin.access().allows_everywhere(operation, &scheme),
            Ok(Root::Tree(uri)) => plugin.access().allows(operation, &uri),
            Err(_) => false,
        }
    }
}

impl Root {
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some((scheme, "")) if Uri::is_scheme(scheme) => {
                Ok(Self::Scheme(scheme.to_ascii_lowercase()))
            }
            Some((scheme, rest)) if Uri::is_scheme(scheme) && !rest.contains(['?', '*']) => {
                Uri::parse(text).map(Self::Tree)
            }
            _ => Err(Error::invalid(format!(
                "{text:?} is not a URI such as home: or home:///archives, with no query or glob"
            ))),
        }
    }
}

impl Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scheme(scheme) => write!(f, "{scheme}:"),
            Self::Tree(uri) => uri.fmt(f),
        }
    }
}

/// Returns what `entries` cut a caller down to, or `None` if there are none.
pub(super) fn narrowing_of(entries: &[ResourceEntry]) -> Result<Option<Arc<Narrowing>>> {
    let mut roots = Roots::default();
    for entry in entries {
        let mut operations = Operations::all();
        if !entry.write {
            operations = operations.in_group(Group::Read);
        }

        match Root::parse(&entry.uri)? {
            Root::Scheme(scheme) => roots.insert_scheme(&scheme, operations),
            Root::Tree(uri) => {
                roots.insert(&uri, operations);
                // `file:` judges real paths, and the operator may have named a link.
                if uri.scheme() == "file" {
                    roots.insert(&Uri::of_file(&real_path(uri.as_path())), operations);
                }
            }
        }
    }
    Ok(Narrowing::to_roots(roots).map(Arc::new))
}
