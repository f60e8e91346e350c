//! Changes to resources, and the feed by which a store reports them.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Caller, Uri};

/// What happened to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It appeared.
    Added,
    /// It changed. For the root of a watch, this can mean that changes were lost, so the reader
    /// should look at everything again.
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
    /// Returns the entry for one change.
    #[doc(hidden)]
    pub fn new(uri: String, kind: ChangeKind) -> Self {
        Self { uri, kind }
    }
}

/// A change as a store reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The resource that changed.
    pub uri: Uri,
    /// What happened to it.
    pub kind: ChangeKind,
    /// Whether the change also stands for resources below `uri` that get no change of their own. A
    /// watch's includes cannot hide such a change, since they might match one of those resources.
    pub covers_tree: bool,
}

impl Change {
    /// Returns a change to one resource.
    pub fn new(uri: Uri, kind: ChangeKind) -> Self {
        Self {
            uri,
            kind,
            covers_tree: false,
        }
    }

    /// Returns the change that a watch reports in place of those that it could not keep. It tells
    /// the reader to look at everything under `root` again.
    pub fn rescan(root: &Uri) -> Self {
        Self::new(root.clone(), ChangeKind::Updated)
    }
}

/// A store's side of a watch, for one reader. Dropping it releases the watch.
#[async_trait]
pub trait Feed: Send {
    /// Waits until there may be something to take. It must be safe to cancel.
    async fn ready(&mut self);

    /// Returns the changes since the last take that `reader` may see, oldest first.
    async fn take(&mut self, reader: &Caller) -> Vec<Change>;

    /// Tells the feed that its reader may not see changes at present, so it should keep none until
    /// the next take.
    fn withhold(&mut self);

    /// Whether the watched resource has gone for good, so that the watch should end.
    fn is_over(&self) -> bool {
        false
    }
}
