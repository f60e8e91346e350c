use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
pub(crate) trait Feed: Send {
    /// Waits until there may be something to take. Must be safe to cancel.
    async fn stirred(&mut self);
    /// The changes since the last take that `reader` may see, oldest first.
    async fn take(&mut self, reader: &Caller) -> Vec<Change>;

    /// Its reader may not see changes for now, so it should keep none until the next take.
    fn withhold(&mut self);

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
    is_withheld: bool,
}

/// The weight of what waits in all inboxes of this process.
static TOTAL_WEIGHT: AtomicUsize = AtomicUsize::new(0);

impl<T> Waiting<T> {
    fn take_items(&mut self) -> Vec<T> {
        TOTAL_WEIGHT.fetch_sub(std::mem::take(&mut self.weight), Relaxed);
        std::mem::take(&mut self.items)
    }
}

impl<T> Drop for Waiting<T> {
    fn drop(&mut self) {
        self.take_items();
    }
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        let waiting = Waiting {
            items: Vec::new(),
            weight: 0,
            lost: false,
            is_withheld: false,
        };
        Self {
            waiting: Mutex::new(waiting),
            stirred: Notify::new(),
        }
    }
}

impl<T> Inbox<T> {
    const MAX_WEIGHT: usize = 8 << 20;
    const MAX_TOTAL_WEIGHT: usize = 64 << 20;
    /// An inbox may hold this much however full the others are, so that busy watches do not blind quiet ones.
    const ASSURED_WEIGHT: usize = 16 << 10;
    /// Counted for every item, so that empty ones are not free.
    const ITEM_WEIGHT: usize = 96;

    pub fn push(&self, item: T, bytes: usize) {
        let mut waiting = self.waiting.lock();
        let weight = bytes + Self::ITEM_WEIGHT;
        let is_crowded = TOTAL_WEIGHT.load(Relaxed) > Self::MAX_TOTAL_WEIGHT;
        let limit = if is_crowded {
            Self::ASSURED_WEIGHT
        } else {
            Self::MAX_WEIGHT
        };
        if waiting.is_withheld || waiting.weight + weight > limit {
            waiting.lost = true;
        } else {
            waiting.items.push(item);
            waiting.weight += weight;
            TOTAL_WEIGHT.fetch_add(weight, Relaxed);
        }
        self.stirred.notify_one();
    }

    /// Drops what waits, and all that comes before the next take.
    pub fn withhold(&self) {
        let mut waiting = self.waiting.lock();
        waiting.take_items();
        waiting.lost = true;
        waiting.is_withheld = true;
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
        waiting.is_withheld = false;
        (waiting.take_items(), std::mem::take(&mut waiting.lost))
    }
}
