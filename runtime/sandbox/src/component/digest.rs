//! A component's digest, and the pin that the config can hold it to.

use alcove_core::resource::{Error, Result};
use sha2::{Digest, Sha256};

/// Returns the SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Refuses a component whose `digest` is not the pinned one. The pin may start with `sha256:`.
pub fn check_pin(pin: &str, digest: &str) -> Result<()> {
    let pinned = pin.trim_start_matches("sha256:");
    if pinned.eq_ignore_ascii_case(digest) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "its sha256 is {digest}, not {pin}: fetch it again, or change the pin"
    )))
}
