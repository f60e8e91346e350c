//! A root that is a directory of another scheme. In each function, `top` is its URI.

use super::leads_out_error;
use crate::streaming::PAGE_ENTRIES;
use crate::{Entry, Metadata, Result, Uri, resources};

/// A resource within the root.
pub struct Found {
    /// The path that leads to it by way of no link.
    pub path: String,
    pub metadata: Metadata,
}

/// Resolves `path`, and fails as "denied" if a link leads out of the root.
pub fn find(top: &Uri, path: &str, follow_links: bool) -> Result<Found> {
    let info = resources::resolve(&top.join(path), follow_links)?;

    let mut below = path_below(top, &info.uri);
    if below.is_none() {
        // The root may itself be behind a link.
        let canonical_top = resources::resolve(top, /* follow_links */ true)?.uri;
        below = path_below(&canonical_top, &info.uri);
    }
    Ok(Found {
        path: below.ok_or_else(|| leads_out_error(path))?,
        metadata: info.metadata,
    })
}

/// Lists in pages, because only a page tells a link from what it leads to.
pub fn list(top: &Uri, path: &str) -> Result<Vec<Entry>> {
    let directory = top.join(&find(top, path, /* follow_links */ true)?.path);

    let mut entries = Vec::new();
    let mut cursor = None;
    loop {
        let page = resources::list_page(&directory, cursor.as_deref(), PAGE_ENTRIES)?;
        for entry in page.entries {
            entries.push(Entry::new(entry.name, entry.metadata.kind));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(entries);
        }
    }
}

/// Returns the path from `top` to `uri`, or `None` if `uri` is outside it.
fn path_below(top: &Uri, uri: &Uri) -> Option<String> {
    if !top.scheme().eq_ignore_ascii_case(uri.scheme()) {
        return None;
    }
    crate::tree::path_below(&top.path(), &uri.path()).map(str::to_owned)
}
