//! A page of a listing, and the room in a store.

use crate::Metadata;

/// Some entries of a directory, in any order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The entries. There may be few, or none, even though more follow.
    pub entries: Vec<PageEntry>,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

impl Page {
    /// Creates a page with a cursor of the provider's choosing.
    pub fn new(entries: Vec<PageEntry>, next: Option<String>) -> Self {
        Self { entries, next }
    }

    /// Takes the first `limit` of `entries`, and makes the last name the cursor if more follow.
    ///
    /// Pass the entries whose names come after the request's cursor, in order of name.
    pub fn take(entries: impl IntoIterator<Item = PageEntry>, limit: usize) -> Self {
        let mut rest = entries.into_iter();
        let entries: Vec<_> = rest.by_ref().take(limit).collect();
        let next = rest.next().and(entries.last());
        let next = next.map(|last| last.name.clone());
        Self { entries, next }
    }

    /// Does what [`take`](Self::take) does, given all of a directory's entries in any order, and the
    /// request's cursor.
    pub fn after(
        entries: impl IntoIterator<Item = PageEntry>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Self {
        let is_later = |entry: &PageEntry| Some(entry.name.as_str()) > cursor;
        let mut later: Vec<_> = entries.into_iter().filter(is_later).collect();
        later.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Self::take(later, limit)
    }
}

/// One entry of a [`Page`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageEntry {
    /// The name within the directory. It is not percent-encoded.
    pub name: String,
    /// What a resolve would say. The host uses all of it but the canonical URI.
    pub metadata: Metadata,
}

impl PageEntry {
    /// Creates an entry.
    pub fn new(name: impl Into<String>, metadata: Metadata) -> Self {
        Self {
            name: name.into(),
            metadata,
        }
    }
}

/// How much room a store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Space {
    /// The bytes that are stored.
    pub used: u64,
    /// The bytes that may still be written.
    pub available: u64,
}

impl Space {
    /// Creates the report of a store that holds `used` bytes, and has room for `available` more.
    pub fn new(used: u64, available: u64) -> Self {
        Self { used, available }
    }
}
