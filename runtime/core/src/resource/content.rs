//! What a read, a listing and a resolve return, and the order of a listing.

use std::cmp::Ordering;
use std::time::SystemTime;

/// The bytes that an entry of a listing is taken to cost besides its name.
const ENTRY_OVERHEAD: usize = 80;

/// What a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Anything that is read rather than listed.
    File,
    /// Anything that is listed.
    Directory,
    /// A link, where links are not followed.
    Symlink,
}

impl Kind {
    /// Returns the name that the protocol uses.
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
        }
    }
}

/// The result of a read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Content {
    /// The whole resource.
    pub data: Vec<u8>,
    /// Its media type, where the store knows one.
    pub content_type: Option<String>,
}

impl Content {
    /// Returns the result of a read that found `data`.
    #[doc(hidden)]
    pub fn new(data: Vec<u8>, content_type: Option<String>) -> Self {
        Self { data, content_type }
    }
}

/// One name in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name, not percent-encoded.
    pub name: String,
    /// Whether it is a file or a directory. A link counts as its target.
    pub kind: Kind,
}

impl Entry {
    /// Returns the entry for `name`, which is not percent-encoded.
    #[doc(hidden)]
    pub fn new(name: String, kind: Kind) -> Self {
        Self { name, kind }
    }

    /// Returns the bytes to reserve for this entry. The name counts twice, since it is held both
    /// here and in the reply's JSON.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        2 * self.name.len() + ENTRY_OVERHEAD
    }
}

/// The result of a resolve: the facts about a resource, without its content.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metadata {
    /// The canonical URI.
    pub uri: String,
    /// What it is.
    pub kind: Kind,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// When its content last changed.
    pub modified: Option<SystemTime>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// Its media type, where the store knows one.
    pub content_type: Option<String>,
    /// Its version, which [`Write::if_match`](super::Write::if_match) compares against.
    pub etag: Option<String>,
    /// Whether it is a file that is marked as a program.
    pub executable: bool,
}

impl Metadata {
    /// Returns metadata that has none of the optional facts yet.
    #[doc(hidden)]
    pub fn new(uri: String, kind: Kind) -> Self {
        Self {
            uri,
            kind,
            size: None,
            modified: None,
            created: None,
            content_type: None,
            etag: None,
            executable: false,
        }
    }
}

/// The room in the disk or the quota that a resource counts against, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub used: u64,
    pub available: u64,
}

/// Sorts a listing: directories first, then by name without regard to ASCII case, then by bytes.
pub fn sort_entries(entries: &mut Vec<Entry>) {
    // The keys decide most comparisons, which then need not follow a pointer to either name.
    let mut keyed: Vec<_> = entries
        .drain(..)
        .map(|entry| (sort_key(&entry), entry))
        .collect();

    keyed.sort_unstable_by(|(key_a, a), (key_b, b)| {
        key_a.cmp(key_b).then_with(|| compare_names(a, b))
    });
    entries.extend(keyed.into_iter().map(|(_, entry)| entry));
}

/// Packs an entry's kind and the first 15 bytes of its lowercase name into a number that sorts as
/// they do.
fn sort_key(entry: &Entry) -> u128 {
    let mut key = [0; 16];
    key[0] = u8::from(entry.kind != Kind::Directory);
    for (slot, byte) in key[1..].iter_mut().zip(lowercase_name(entry)) {
        *slot = byte;
    }
    u128::from_be_bytes(key)
}

fn compare_names(a: &Entry, b: &Entry) -> Ordering {
    let ignoring_case = lowercase_name(a).cmp(lowercase_name(b));
    ignoring_case.then_with(|| a.name.cmp(&b.name))
}

fn lowercase_name(entry: &Entry) -> impl Iterator<Item = u8> {
    entry.name.bytes().map(|byte| byte.to_ascii_lowercase())
}
