use std::time::SystemTime;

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
    #[doc(hidden)]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
        }
    }
}

/// What a read gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Content {
    /// The whole resource.
    pub data: Vec<u8>,
    /// Its media type, where the store knows one.
    pub content_type: Option<String>,
}

impl Content {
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
    /// A file or a directory; a link counts as its target.
    pub kind: Kind,
}

impl Entry {
    #[doc(hidden)]
    pub fn new(name: String, kind: Kind) -> Self {
        Self { name, kind }
    }

    /// What it costs to hold this entry and its JSON.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        2 * self.name.len() + 80
    }
}

/// What a resolve gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metadata {
    /// The canonical URI.
    pub uri: String,
    /// What it is.
    pub kind: Kind,
    /// In bytes.
    pub size: Option<u64>,
    /// When its content last changed.
    pub modified: Option<SystemTime>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// Its media type, where the store knows one.
    pub content_type: Option<String>,
    /// What [`Write::if_match`](super::Write::if_match) compares against.
    pub etag: Option<String>,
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
        }
    }
}

/// Directories first, then by name without regard to ASCII case, then by bytes.
pub fn sort_entries(entries: &mut Vec<Entry>) {
    fn folded(entry: &Entry) -> impl Iterator<Item = u8> {
        entry.name.bytes().map(|byte| byte.to_ascii_lowercase())
    }
    // Most comparisons are settled by one number, without a visit to either name.
    let rank = |entry: &Entry| {
        let mut head = [0; 16];
        head[0] = u8::from(entry.kind != Kind::Directory);
        head[1..]
            .iter_mut()
            .zip(folded(entry))
            .for_each(|(slot, byte)| *slot = byte);
        u128::from_be_bytes(head)
    };
    let mut ranked: Vec<_> = entries
        .drain(..)
        .map(|entry| (rank(&entry), entry))
        .collect();
    ranked.sort_unstable_by(|(rank_a, a), (rank_b, b)| {
        rank_a
            .cmp(rank_b)
            .then_with(|| folded(a).cmp(folded(b)))
            .then_with(|| a.name.cmp(&b.name))
    });
    entries.extend(ranked.into_iter().map(|(_, entry)| entry));
}
