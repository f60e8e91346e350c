//! Paths in the tree. They are `/`-separated with no slash at either end, and the root's is empty.

use alcove_guest::{Error, Result};

/// The longest path. Every node stores its full path.
const MAX_PATH_BYTES: usize = 4096;

/// The most names in a path. One mkdir creates a node for each of them.
const MAX_DEPTH: usize = 256;

/// Fails as "invalid" if `path` is too long or too deep to be stored.
pub fn check_limits(path: &str) -> Result<()> {
    if path.len() > MAX_PATH_BYTES || path.split('/').count() > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "a path may be {MAX_PATH_BYTES} bytes long and {MAX_DEPTH} names deep at most"
        )));
    }
    Ok(())
}

/// Returns the directory that holds `path`. The root is its own parent.
pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((parent, _name)) => parent,
        None => "",
    }
}
