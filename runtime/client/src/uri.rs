//! Builds the URIs that the client sends.
//!
//! These functions work on text and parse nothing, so a host gets a URI as its user spelled it.

use std::ffi::OsStr;
use std::path::Path;

use alcove_core::resource::Uri;

/// Returns the URI of the entry `name` in the listing of `parent`.
///
/// Under a root that ends in `//`, the name becomes the authority. Pass the parent through
/// [`as_directory`] first to make it a path segment.
pub(crate) fn child_uri(parent: &str, name: impl AsRef<OsStr>) -> String {
    let separator = if parent.ends_with('/') { "" } else { "/" };
    let name = Uri::encode_path(name.as_ref().as_encoded_bytes());
    format!("{parent}{separator}{name}")
}

/// Returns a directory's URI in the form whose children are path segments.
///
/// A name that is put straight after `home://` would name a team, so that becomes `home:///`. A
/// scheme of records accepts this form too.
pub(crate) fn as_directory(uri: &str) -> String {
    if uri.ends_with("://") {
        format!("{uri}/")
    } else {
        uri.to_owned()
    }
}

/// Returns the `file:` URI of an absolute path.
pub(crate) fn file_uri(path: &Path) -> String {
    let path = Uri::encode_path(path.as_os_str().as_encoded_bytes());
    format!("file://{path}")
}
