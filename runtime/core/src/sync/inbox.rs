//! A bounded queue that drops what does not fit, and tells its reader so.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// What a reader took from an [`Inbox`].
pub struct Taken<T> {
    /// The items, oldest first.
    pub items: Vec<T>,
    /// Whether any item was dropped since the last take.
    pub lost: bool,
}

/// Where changes wait for a feed, within a bound.
pub struct Inbox<T> {
    waiting: Mutex<Waiting<T>>,
    ready: Notify,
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
            ready: Notify::new(),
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
        self.ready.notify_one();
    }

    /// Drops what waits, and all that comes before the next take.
    pub fn withhold(&self) {
        let mut waiting = self.waiting.lock();
        waiting.take_items();
        waiting.lost = true;
        waiting.is_withheld = true;
    }

    /// Records that something changed which nobody can name.
    pub fn mark_lost(&self) {
        self.waiting.lock().lost = true;
        self.ready.notify_one();
    }

    pub async fn ready(&self) {
        while self.is_empty() {
            self.ready.notified().await;
        }
    }

    fn is_empty(&self) -> bool {
        let waiting = self.waiting.lock();
        waiting.items.is_empty() && !waiting.lost
    }

    /// What has come, and whether anything was lost.
    pub fn take(&self) -> Taken<T> {
        let mut waiting = self.waiting.lock();
        waiting.is_withheld = false;
        Taken {
            items: waiting.take_items(),
            lost: std::mem::take(&mut waiting.lost),
        }
    }
}
