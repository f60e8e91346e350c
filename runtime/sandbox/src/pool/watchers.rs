//! The open watches of a provider, which are sent what its guests announce.

use std::sync::{Arc, Weak};

use alcove_core::resource::{Caller, Scope, Uri};
use alcove_core::sync::Inbox;
use parking_lot::Mutex;

use crate::guest::Announcements;

/// Up to this many changes are matched against each watch as they are published. A longer list is
/// sent to every watch, which filters it later, so that the call that announced it is not held up.
const MAX_MATCHED_CHANGES: usize = 16;

/// One open watch.
pub(crate) struct Watcher {
    pub scope: Arc<Scope>,
    /// Whoever watches, as they were when they began.
    pub reader: Caller,
    pub inbox: Inbox<Arc<Announcements>>,
}

impl Watcher {
    /// Whether the reader is the same person as `caller`, with the same token.
    pub fn is_of(&self, caller: &Caller) -> bool {
        let token_id = |caller: &Caller| caller.token().map(|token| token.id.clone());
        self.reader.id() == caller.id() && token_id(&self.reader) == token_id(caller)
    }
}

/// What one watch is told of changes that may concern it.
pub(super) enum Delivery {
    Changes,
    /// It is told only to look again.
    Rescan,
    Nothing,
}

/// The open watches of a provider. A watch leaves by dropping its [`Watcher`].
#[derive(Default)]
pub(crate) struct Watchers {
    list: Mutex<Vec<Weak<Watcher>>>,
}

impl Watchers {
    pub fn add(&self, watcher: &Arc<Watcher>) {
        let mut list = self.list.lock();
        // Closed watches are dropped only when the list would grow, which spreads the cost.
        if list.len() == list.capacity() {
            list.retain(|watcher| watcher.strong_count() > 0);
        }
        list.push(Arc::downgrade(watcher));
    }

    /// Sends what a call announced to the watches that it may concern.
    pub(super) fn publish(
        &self,
        announced: Announcements,
        delivery: impl Fn(&Watcher) -> Delivery,
    ) {
        if announced.overflowed {
            self.mark_lost();
            return;
        }
        if announced.changes.is_empty() {
            return;
        }

        let announced = Arc::new(announced);
        self.for_each_open(|watcher| {
            if !may_concern(&announced, &watcher.scope.root) {
                return;
            }
            match delivery(watcher) {
                Delivery::Changes => watcher.inbox.push(announced.clone(), announced.bytes),
                Delivery::Rescan => watcher.inbox.mark_lost(),
                Delivery::Nothing => {}
            }
        });
    }

    /// Tells every watch that anything may have changed.
    pub fn mark_lost(&self) {
        self.for_each_open(|watcher| watcher.inbox.mark_lost());
    }

    /// Calls `action` for each open watch, and drops the closed ones on the way.
    fn for_each_open(&self, action: impl Fn(&Watcher)) {
        self.list.lock().retain(|watcher| {
            let Some(watcher) = watcher.upgrade() else {
                return false;
            };
            action(&watcher);
            true
        });
    }
}

fn may_concern(announced: &Announcements, root: &Uri) -> bool {
    let changes = &announced.changes;
    changes.len() > MAX_MATCHED_CHANGES || changes.iter().any(|change| change.uri.overlaps(root))
}
