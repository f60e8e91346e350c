//! The types of a watch: what it covers, and the changes that it reports.

use std::time::Duration;

use crate::Uri;

/// What happened to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// The resource was created.
    Added,
    /// The resource's content changed.
    Updated,
    /// The resource was removed.
    Deleted,
}

/// A change to one resource, which a provider [announces](crate::announce) or reports from a poll.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The resource that changed.
    pub uri: Uri,
    /// What happened to it.
    pub kind: ChangeKind,
    /// A note for the provider's own [`narrow`](crate::Watch::narrow), such as the owner of what
    /// was deleted. No client sees it.
    pub note: Option<String>,
}

impl Change {
    /// Creates a change of any kind, with no note.
    pub fn new(uri: Uri, kind: ChangeKind) -> Self {
        Self {
            uri,
            kind,
            note: None,
        }
    }

    /// Creates a change that says that `uri` was created.
    pub fn added(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Added)
    }

    /// Creates a change that says that `uri` has new content.
    pub fn updated(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Updated)
    }

    /// Creates a change that says that `uri` was removed.
    pub fn deleted(uri: &Uri) -> Self {
        Self::new(uri.clone(), ChangeKind::Deleted)
    }

    /// Sets the [`note`](Self::note).
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.note = Some(note.into());
        self
    }
}

/// The resources that a watch covers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The watched URI.
    pub root: Uri,
    /// Whether the watch covers all descendants of the root, and not only its children.
    pub recursive: bool,
}

impl Scope {
    /// Creates a scope for a test. A running provider gets its scopes from the host.
    pub fn new(root: Uri, recursive: bool) -> Self {
        Self { root, recursive }
    }
}

/// The result of a poll. The default reports no change and asks for no further poll.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The changes since the previous poll. Include only those that the reader may see.
    pub changes: Vec<Change>,
    /// State of the provider's choosing, which the host passes to the next poll.
    pub cursor: Vec<u8>,
    /// How long the host should wait before it polls again. Leave it `None` if every change is
    /// announced.
    pub poll_again: Option<Duration>,
}
