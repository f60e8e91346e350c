use std::time::Duration;

use crate::Uri;

/// What happened to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It appeared.
    Added,
    /// Its content changed.
    Updated,
    /// It is gone.
    Deleted,
}

/// One change, to [`announce`](crate::announce) or to report from a poll.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// What changed.
    pub uri: Uri,
    /// How.
    pub kind: ChangeKind,
    /// For your own [`narrow`](crate::Watch::narrow), such as the owner of what was deleted. No
    /// client sees it.
    pub note: Option<String>,
}

impl Change {
    /// A change of any kind.
    pub fn new(uri: Uri, kind: ChangeKind) -> Self {
        Self {
            uri,
            kind,
            note: None,
        }
    }

    /// `uri` appeared.
    pub fn added(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Added)
    }

    /// The content of `uri` changed.
    pub fn updated(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Updated)
    }

    /// `uri` is gone.
    pub fn deleted(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Deleted)
    }

    /// The same, with a note.
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }
}

/// What a watch is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The watched URI.
    pub root: Uri,
    /// Whether it reaches past the root's own children.
    pub recursive: bool,
}

impl Scope {
    /// For tests: in service, the host makes it.
    pub fn new(root: Uri, recursive: bool) -> Self {
        Self { root, recursive }
    }
}

/// What a poll found. The default finds nothing and asks for no further poll.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Only those that the reader may see.
    pub changes: Vec<Change>,
    /// Handed back at the next poll.
    pub cursor: Vec<u8>,
    /// `None` where every change is announced.
    pub poll_again: Option<Duration>,
}
