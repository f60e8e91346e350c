//! The providers that are built into the binary.

use crate::resource::{Error, Result};

macro_rules! bundle {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!(env!("ALCOVE_GUESTS"), "/alcove_", $name, ".wasm")))),*]
    };
}

static COMPONENTS: [(&str, &[u8]); 8] = bundle!("mem", "zip", "computer", "home", "bot", "usage", "policy", "people");

pub(super) fn component(name: &str) -> Result<&'static [u8]> {
    COMPONENTS.iter().find(|(known, _)| *known == name).map(|(_, bytes)| *bytes).ok_or_else(|| {
        let names: Vec<_> = COMPONENTS.iter().map(|(name, _)| *name).collect();
        Error::not_found(format!("there is no such bundled provider: choose from {}", names.join(", ")))
    })
}

/// Whether a bundled provider serves `scheme`, which is in lower case.
pub(super) fn serves(scheme: &str) -> bool {
    crate::access::Table::from_scheme(scheme).is_some() || (scheme != "people" && component(scheme).is_ok())
}
