//! A place in which a caller may work.

use serde::{Deserialize, Serialize};

use super::Uri;

/// A resource that a caller reaches, with all that is below it. This is also its form on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub uri: String,
    /// Whether the caller's rules, or the scheme, rule out every change. A team may rule out more.
    pub read_only: bool,
}

impl Place {
    pub fn new(uri: &Uri, read_only: bool) -> Self {
        Self {
            uri: uri.to_string(),
            read_only,
        }
    }
}
