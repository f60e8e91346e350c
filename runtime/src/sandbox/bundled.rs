//! The providers that are built into the binary.

use crate::resource::{Error, Result};

macro_rules! bundle {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!(env!("ALCOVE_GUESTS"), "/alcove_", $name, ".wasm")))),*]
    };
}

static COMPONENTS: [(&str, &[u8]); 8] = bundle!(
    "mem", "zip", "computer", "home", "bot", "usage", "policy", "people"
);

pub(super) fn component(name: &str) -> Result<&'static [u8]> {
    COMPONENTS
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, bytes)| *bytes)
        .ok_or_else(|| {
            let names: Vec<_> = COMPONENTS.iter().map(|(name, _)| *name).collect();
            Error::not_found(format!(
                "there is no such bundled provider: choose from {}",
                names.join(", ")
            ))
        })
}

/// Whether a bundled provider has `scheme`, which is in lower case. The list never grows, or a plugin
/// that declares the new name would no longer load.
pub(crate) fn is_bundled_scheme(scheme: &str) -> bool {
    [
        "mem", "zip", "computer", "home", "bot", "usage", "policy", "user", "team", "project",
        "role",
    ]
    .contains(&scheme)
}
