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

/// Returns `a`, `a/b` and `a/b/c` for the path `a/b/c`.
pub fn ancestors_and_self(path: &str) -> impl Iterator<Item = &str> {
    let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
    ancestors.chain([path])
}

/// Returns whether `path` is `ancestor` or is inside it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    match path.strip_prefix(ancestor) {
        Some(rest) => ancestor.is_empty() || rest.is_empty() || rest.starts_with('/'),
        None => false,
    }
}
