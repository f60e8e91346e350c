//! Listings that come in pages, with the details of each entry.

use std::time::SystemTime;

use super::{Entry, Kind};

/// The most entries in one page.
pub const MAX_PAGE_ENTRIES: usize = 4096;

/// The longest cursor, in bytes. It has room for a name, or for a bucket's own token.
pub const MAX_CURSOR: usize = 8 * 1024;

/// The bytes that an entry's details are taken to cost, besides its etag and its media type.
const DETAILS_OVERHEAD: usize = 240;

/// Which page of a directory to list.
#[derive(Clone, Debug)]
pub struct PageRequest {
    /// The [`Page::next`] of the page before, or `None` for the first page. It comes from a client,
    /// so a store must not trust it.
    pub cursor: Option<String>,
    /// The most entries to return. It is between 1 and [`MAX_PAGE_ENTRIES`].
    pub limit: usize,
}

impl PageRequest {
    /// Returns the request for a page of the largest size.
    pub fn at(cursor: Option<String>) -> Self {
        Self {
            cursor,
            limit: MAX_PAGE_ENTRIES,
        }
    }
}

/// Some entries of a directory, in no particular order.
///
/// An entry that is there from the first page to the last is in exactly one of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// They may be few, or none, even though more follow.
    pub entries: Vec<DetailedEntry>,
    /// The cursor that gives the next page, or `None` if this is the last.
    pub next: Option<String>,
}

impl Page {
    /// Returns a page of `entries`, which `next` follows.
    #[doc(hidden)]
    pub fn new(entries: Vec<DetailedEntry>, next: Option<String>) -> Self {
        Self { entries, next }
    }
}

/// One name in a listing, with what a resolve would say of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DetailedEntry {
    /// The name, not percent-encoded.
    pub name: String,
    /// Whether it is a file or a directory. A link counts as its target, here and below.
    pub kind: Kind,
    /// Whether it is a link.
    pub is_link: bool,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// When its content last changed.
    pub modified: Option<SystemTime>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// Its media type.
    pub content_type: Option<String>,
    /// Its version.
    pub etag: Option<String>,
    /// Whether it is a file that is marked as a program.
    pub executable: bool,
}

impl DetailedEntry {
    /// Returns the entry for `name`, with none of its details yet.
    #[doc(hidden)]
    pub fn new(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            is_link: false,
            size: None,
            modified: None,
            created: None,
            content_type: None,
            etag: None,
            executable: false,
        }
    }

    /// Returns the bytes to reserve for this entry, which is held both here and in the reply.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        let etag_length = self.etag.as_ref().map_or(0, String::len);
        let type_length = self.content_type.as_ref().map_or(0, String::len);
        2 * (self.name.len() + etag_length + type_length) + DETAILS_OVERHEAD
    }
}

#[doc(hidden)]
impl From<Entry> for DetailedEntry {
    fn from(entry: Entry) -> Self {
        Self::new(entry.name, entry.kind)
    }
}
