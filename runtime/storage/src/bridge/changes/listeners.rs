//! The watches that share one tree, and the delivery of differences to their inboxes.

use std::sync::{Arc, Weak};

use alcove_core::sync::Inbox;
use parking_lot::Mutex;

use super::{Difference, DifferenceBatch, Extent};

/// The receiving end of one watch.
pub(super) struct Listener {
    pub extent: Extent,
    pub inbox: Inbox<DifferenceBatch>,
}

/// The listeners of one tree. Each is owned by its subscription, and leaves by being dropped.
#[derive(Default)]
pub(super) struct Listeners {
    /// An inbox's own lock may be taken while this is held.
    list: Mutex<Vec<Weak<Listener>>>,
}

impl Listeners {
    pub fn add(&self, extent: Extent) -> Arc<Listener> {
        let listener = Arc::new(Listener {
            extent,
            inbox: Inbox::default(),
        });

        let mut list = self.list.lock();
        list.retain(|listener| listener.strong_count() > 0);
        list.push(Arc::downgrade(&listener));
        listener
    }

    /// Gives the whole batch to each listener whose extent contains any of its differences.
    pub fn deliver(&self, differences: Vec<Difference>) {
        let bytes = differences
            .iter()
            .map(|difference| difference.key.len() + size_of::<Difference>())
            .sum();
        let batch = DifferenceBatch::from(differences);

        let listeners: Vec<_> = self.list.lock().iter().filter_map(Weak::upgrade).collect();
        for listener in listeners {
            let is_in_extent = |difference: &Difference| listener.extent.contains(&difference.key);
            if batch.iter().any(is_in_extent) {
                listener.inbox.push(batch.clone(), bytes);
            }
        }
    }

    /// Tells every listener that it may have missed changes, and should look again.
    pub fn mark_all_lost(&self) {
        self.mark_lost_where(|_| true);
    }

    /// Tells each listener whose extent `is_affected` that it may have missed changes.
    pub fn mark_lost_where(&self, is_affected: impl Fn(&Extent) -> bool) {
        let list = self.list.lock();
        for listener in list.iter().filter_map(Weak::upgrade) {
            if is_affected(&listener.extent) {
                listener.inbox.mark_lost();
            }
        }
    }
}
