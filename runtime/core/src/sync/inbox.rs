//! A bounded queue that drops what does not fit, and tells its reader so.
//!
//! Changes wait here between the store that reports them and the feed that hands them on. A writer
//! never waits for a slow reader. The reader learns that items were lost, and can look again.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The most bytes in one inbox, which bounds what one slow reader costs.
const MAX_BYTES: usize = 8 << 20;

/// Once all inboxes together hold more than this, each is limited to [`ASSURED_BYTES`]. That
/// bounds what many slow readers cost.
const MAX_TOTAL_BYTES: usize = 64 << 20;

/// An inbox may hold this much however full the others are, so that busy watches do not make quiet
/// ones lose their changes.
const ASSURED_BYTES: usize = 16 << 10;

/// The bytes that are counted for every item on top of its size, so that empty ones are not free.
const ITEM_OVERHEAD: usize = 96;

/// The bytes that are counted in all inboxes of this process.
static TOTAL_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A queue with any number of writers and one reader, which is bounded in bytes.
pub struct Inbox<T> {
    queue: Mutex<Queue<T>>,
    ready: Notify,
}

/// What a reader took from an [`Inbox`].
pub struct Taken<T> {
    /// The items, oldest first.
    pub items: Vec<T>,
    /// Whether any item was dropped since the last take.
    pub lost: bool,
}

struct Queue<T> {
    items: Vec<T>,
    /// This queue's part of [`TOTAL_BYTES`].
    bytes: usize,
    /// Whether any item was dropped since the last take.
    lost: bool,
    /// Whether every item is to be dropped until the next take.
    is_withheld: bool,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        let queue = Queue {
            items: Vec::new(),
            bytes: 0,
            lost: false,
            is_withheld: false,
        };
        Self {
            queue: Mutex::new(queue),
            ready: Notify::new(),
        }
    }
}

impl<T> Inbox<T> {
    /// Adds an item whose size is `bytes`, or records its loss if it does not fit.
    pub fn push(&self, item: T, bytes: usize) {
        let mut queue = self.queue.lock();
        let cost = bytes + ITEM_OVERHEAD;
        let limit = if TOTAL_BYTES.load(Ordering::Relaxed) > MAX_TOTAL_BYTES {
            ASSURED_BYTES
        } else {
            MAX_BYTES
        };

        if queue.is_withheld || queue.bytes + cost > limit {
            queue.lost = true;
        } else {
            queue.items.push(item);
            queue.bytes += cost;
            TOTAL_BYTES.fetch_add(cost, Ordering::Relaxed);
        }
        self.ready.notify_one();
    }

    /// Drops the queued items, and all that arrive before the next take, which reports the loss.
    pub fn withhold(&self) {
        let mut queue = self.queue.lock();
        queue.take_items();
        queue.lost = true;
        queue.is_withheld = true;
    }

    /// Records a loss, for a writer that knows that something changed but cannot say what.
    pub fn mark_lost(&self) {
        self.queue.lock().lost = true;
        self.ready.notify_one();
    }

    /// Waits until there is an item or a loss to take. It is safe to cancel.
    pub async fn ready(&self) {
        while !self.has_something_to_take() {
            self.ready.notified().await;
        }
    }

    fn has_something_to_take(&self) -> bool {
        let queue = self.queue.lock();
        !queue.items.is_empty() || queue.lost
    }

    /// Empties the inbox, and ends the effect of [`Self::withhold`].
    pub fn take(&self) -> Taken<T> {
        let mut queue = self.queue.lock();
        queue.is_withheld = false;
        Taken {
            items: queue.take_items(),
            lost: mem::take(&mut queue.lost),
        }
    }
}

impl<T> Queue<T> {
    /// Removes the items, and takes their bytes off the total.
    fn take_items(&mut self) -> Vec<T> {
        TOTAL_BYTES.fetch_sub(self.bytes, Ordering::Relaxed);
        self.bytes = 0;
        mem::take(&mut self.items)
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        self.take_items();
    }
}
