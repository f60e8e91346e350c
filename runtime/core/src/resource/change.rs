//! Changes to resources, and the feed by which a store reports them.

use async_trait::async_trait;
use serde::Deserialize;

use super::{Caller, Uri};

/// What happened to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It appeared.
    Added,
    /// It changed. Of a watch's root, this means that changes were lost: look again.
    Updated,
    /// It is gone.
    Deleted,
}

/// One entry of a watch's batch.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Changed {
    /// The resource's URI, spelled under the watch's root as that was given.
    pub uri: String,
    /// What happened to it.
    #[serde(rename = "type")]
    pub kind: ChangeKind,
}

impl Changed {
    #[doc(hidden)]
    pub fn new(uri: String, kind: ChangeKind) -> Self {
        Self { uri, kind }
    }
}

/// A change as a store reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub uri: Uri,
    pub kind: ChangeKind,
    /// It stands for things below it that get no entry of their own, so includes cannot hide it.
    pub covers_tree: bool,
}

impl Change {
    pub fn new(uri: Uri, kind: ChangeKind) -> Self {
        Self {
            uri,
            kind,
            covers_tree: false,
        }
    }

    /// What a watch says in place of changes that it could not keep: look again.
    pub fn rescan(root: &Uri) -> Self {
        Self::new(root.clone(), ChangeKind::Updated)
    }
}

/// A store's side of a watch, for one reader. Dropping it releases the watch.
#[async_trait]
pub trait Feed: Send {
    /// Waits until there may be something to take. Must be safe to cancel.
    async fn ready(&mut self);
    /// The changes since the last take that `reader` may see, oldest first.
    async fn take(&mut self, reader: &Caller) -> Vec<Change>;

    /// Its reader may not see changes for now, so it should keep none until the next take.
    fn withhold(&mut self);

    /// Whether what it watched has gone for good.
    fn is_over(&self) -> bool {
        false
    }
}
