use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub uri: Uri,
    pub kind: ChangeKind,
    /// It stands for things below it that get no entry of their own, so includes cannot hide it.
    pub covers_tree: bool,
}

impl Change {
    pub fn new(uri: Uri, kind: ChangeKind) -> Self {
        Self { uri, kind, covers_tree: false }
    }

    /// What a watch says in place of changes that it could not keep: look again.
    pub fn rescan(root: &Uri) -> Self {
        Self::new(root.clone(), ChangeKind::Updated)
    }
}

/// A store's side of a watch, for one reader. Dropping it releases the watch.
#[async_trait]
pub(crate) trait Feed: Send {
    /// Waits until there may be something to take. Must be safe to cancel.
    async fn stirred(&mut self);
    /// The changes since the last take that `reader` may see, oldest first.
    async fn take(&mut self, reader: &Caller) -> Vec<Change>;

    /// Whether what it watched has gone for good.
    fn is_over(&self) -> bool {
        false
    }
}

/// Where changes wait for a feed, within a bound.
pub(crate) struct Inbox<T> {
    waiting: Mutex<Waiting<T>>,
    stirred: Notify,
}

struct Waiting<T> {
    items: Vec<T>,
    weight: usize,
    lost: bool,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        let waiting = Waiting { items: Vec::new(), weight: 0, lost: false };
        Self { waiting: Mutex::new(waiting), stirred: Notify::new() }
    }
}

impl<T> Inbox<T> {
    const MAX_WEIGHT: usize = 8 << 20;
    /// Counted for every item, so that empty ones are not free.
    const ITEM_WEIGHT: usize = 96;

    pub fn push(&self, item: T, bytes: usize) {
        let mut waiting = self.waiting.lock();
        waiting.weight += bytes + Self::ITEM_WEIGHT;
        if waiting.weight > Self::MAX_WEIGHT {
            waiting.lost = true;
        } else {
            waiting.items.push(item);
        }
        self.stirred.notify_one();
    }

    /// Records that something changed which nobody can name.
    pub fn lose(&self) {
        self.waiting.lock().lost = true;
        self.stirred.notify_one();
    }

    pub async fn stirred(&self) {
        while self.is_empty() {
            self.stirred.notified().await;
        }
    }

    fn is_empty(&self) -> bool {
        let waiting = self.waiting.lock();
        waiting.items.is_empty() && !waiting.lost
    }

    /// What has come, and whether anything was lost.
    pub fn take(&self) -> (Vec<T>, bool) {
        let mut waiting = self.waiting.lock();
        waiting.weight = 0;
        (std::mem::take(&mut waiting.items), std::mem::take(&mut waiting.lost))
    }
}
