//! The rules that bind one caller, as plain data.

use std::path::PathBuf;

use super::store::StoreKind;
use crate::support::*;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The grants of the person Ana. With none, the caller is the operator or a token of theirs.
    pub grants: Vec<Grant>,
    /// Each token is made by the one before it, and the caller holds the last.
    pub tokens: Vec<Token>,
    pub policies: Vec<Policy>,
}

impl Rules {
    pub fn is_for_person(&self) -> bool {
        !self.grants.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Grant {
    /// An operation, a group or `*`.
    pub operation: &'static str,
    /// It is `None` for a grant of the whole scheme.
    pub path: Option<PathBuf>,
}

impl Grant {
    /// Returns the grant as the users file has it.
    pub fn to_text(&self, store: StoreKind) -> String {
        let whole = format!("{}:{}", store.scheme(), self.operation);
        match (&self.path, store.team()) {
            (None, _) => whole,
            (Some(path), None) => format!("{whole}:{}", path.display()),
            (Some(path), Some(team)) => format!("{whole}://{team}{}", path.display()),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Token {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hide: Vec<String>,
}

impl Token {
    /// Returns the parameters of `alcove/createToken`.
    pub fn to_params(&self, store: StoreKind) -> Value {
        let mut params = json!({ "name": "agent", "hide": self.hide });
        for (key, roots) in [("read", &self.read), ("write", &self.write)] {
            if !roots.is_empty() {
                params[key] = roots.iter().map(|root| store.uri(root)).collect();
            }
        }
        params
    }
}

/// A row that denies.
#[derive(Clone, Debug)]
pub struct Policy {
    pub scope: &'static str,
    /// A path with globs in it.
    pub glob: PathBuf,
    /// An operation, a group or `*`.
    pub operation: &'static str,
}

impl Policy {
    pub fn to_row(&self, store: StoreKind) -> Value {
        let mut matched = json!({ "uri": [store.uri(&self.glob)] });
        if self.operation != "*" {
            matched["operation"] = json!([self.operation]);
        }
        json!({ "scope": self.scope, "kind": "resource", "effect": "deny", "match": matched })
    }
}
