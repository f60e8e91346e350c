//! The kinds of work that a worker does.

/// One step of a worker, which takes one request or a few.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    /// Creates a file that is too large for one chunk, and so passes as a stream.
    CreateLarge,
    Replace,
    /// Replaces a file while holding a WebDAV lock on it.
    ReplaceLocked,
    Append,
    Move,
    Delete,
    Read,
    /// Reads a member of the archive in the person's Home, through `zip:`.
    ReadArchive,
    List,
    Search,
    /// Begins to replace a file, and hangs up part way.
    AbandonUpload,
    /// Begins a long search, and does not take its results.
    AbandonSearch,
}

impl Action {
    /// The actions that every way in offers.
    pub const COMMON: [Self; 7] = [
        Self::Create,
        Self::Replace,
        Self::Move,
        Self::Delete,
        Self::Read,
        Self::ReadArchive,
        Self::List,
    ];
}
