//! The open watches of a provider, which are sent what its guests announce.

use std::sync::{Arc, Weak};

use alcove_core::resource::{Scope, Uri};
use alcove_core::sync::Inbox;
use parking_lot::Mutex;

use crate::guest::Announcements;

/// Up to this many changes are matched against each watch as they are published. A longer list is
/// sent to every watch, which filters it later, so that the call that announced it is not held up.
const MAX_MATCHED_CHANGES: usize = 16;

/// One open watch.
pub(crate) struct Watcher {
    pub scope: Arc<Scope>,
    /// The person who watches, or `None` for the operator.
    pub reader: Option<String>,
    pub inbox: Inbox<Arc<Announcements>>,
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
    ///
    /// `owner_of` is given the root of a watch. It returns the one person whom the changes under
    /// that root concern, if there is only one.
    pub(super) fn publish<'a>(
        &self,
        announced: Announcements,
        owner_of: impl Fn(&Uri) -> Option<&'a str>,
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
            let root = &watcher.scope.root;
            if let Some(owner) = owner_of(root)
                && watcher.reader.as_deref() != Some(owner)
            {
                return;
            }
            if may_concern(&announced, root) {
                watcher.inbox.push(announced.clone(), announced.bytes);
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
