//! What changes in a Home, for its watches.
//!
//! Each change that this daemon makes is published here, and reaches the watches with no request to
//! the store. All watches of a tree share one [`Snapshot`](snapshot::Snapshot) of it, and one poll
//! that finds what other writers did.

mod snapshot;
mod tracker;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::snapshot::{Difference, Extent};
use self::tracker::Tracker;
use super::objects::Objects;
use super::team::holds;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::Inbox;

/// Events that may wait for a tree's task. The next poll finds any that did not fit.
const WAITING_EVENTS: usize = 4096;
/// Listings at once for the watches of one Home.
const LISTINGS_PER_HOME: usize = 4;

/// A change that this daemon has made, by its key in the store.
pub(super) enum Event {
    Stored {
        key: String,
        version: Option<String>,
    },
    Directory {
        key: String,
    },
    /// A file, or a directory with all that was in it.
    Gone {
        key: String,
    },
}

impl Event {
    fn key(&self) -> &str {
        let (Self::Stored { key, .. } | Self::Directory { key } | Self::Gone { key }) = self;
        key
    }
}

pub(super) struct Changes {
    objects: Arc<dyn Objects>,
    /// By owner.
    homes: Mutex<HashMap<String, Weak<WatchedHome>>>,
}

struct WatchedHome {
    trees: Mutex<Vec<Weak<Tree>>>,
    listings: Semaphore,
    /// The size of all of its snapshots.
    bytes: AtomicUsize,
    /// What it takes to poll each of its trees once, in microseconds.
    cost: AtomicU64,
}

/// A watched tree. It lives for as long as a subscription refers to it.
struct Tree {
    extent: Extent,
    events: mpsc::Sender<Arc<[Event]>>,
    listeners: Arc<Listeners>,
    /// The outcome of its first listing, once there is one. Later it is an error while the tree is too large to keep.
    opened: watch::Receiver<Option<Result<()>>>,
    _tracker: AbortOnDropHandle<()>,
}

type Listeners = Mutex<Vec<Weak<Listener>>>;

struct Listener {
    extent: Extent,
    inbox: Inbox<Arc<[Difference]>>,
}

/// One watch's place among the listeners of a tree.
pub(crate) struct Subscription {
    listener: Arc<Listener>,
    tree: Arc<Tree>,
}

fn owner_of(key: &str) -> &str {
    key.split('/').next().unwrap_or(key)
}

impl Changes {
    pub fn new(objects: Arc<dyn Objects>) -> Arc<Self> {
        Arc::new(Self {
            objects,
            homes: Mutex::default(),
        })
    }

    /// The watched trees that a change at `key` can touch.
    fn trees_near(&self, key: &str) -> Vec<Arc<Tree>> {
        let Some(home) = self.homes.lock().get(owner_of(key)).and_then(Weak::upgrade) else {
            return Vec::new();
        };
        let trees = home.trees.lock();
        let is_near =
            |tree: &Arc<Tree>| holds(&tree.extent.root, key) || holds(key, &tree.extent.root);
        trees
            .iter()
            .filter_map(Weak::upgrade)
            .filter(is_near)
            .collect()
    }

    pub fn is_watched(&self, key: &str) -> bool {
        !self.trees_near(key).is_empty()
    }

    pub fn publish(&self, event: Event) {
        let key = event.key().to_owned();
        self.publish_all(&key, vec![event]);
    }

    /// Every event must be at or below `key`.
    pub fn publish_all(&self, key: &str, events: Vec<Event>) {
        let events: Arc<[Event]> = events.into();
        for tree in self.trees_near(key) {
            let _ = tree.events.try_send(events.clone());
        }
    }

    /// Fails if the tree cannot be listed, or has more than `most_entries`.
    pub async fn subscribe(&self, extent: Extent, most_entries: usize) -> Result<Subscription> {
        let tree = self.tree_for(&extent, most_entries);
        let opened = tree
            .opened
            .clone()
            .wait_for(Option::is_some)
            .await
            .map_err(Error::failed)?
            .clone();
        opened.transpose()?;
        let listener = Arc::new(Listener {
            extent,
            inbox: Inbox::default(),
        });
        let mut listeners = tree.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        drop(listeners);
        Ok(Subscription { listener, tree })
    }

    fn tree_for(&self, extent: &Extent, most_entries: usize) -> Arc<Tree> {
        let home = self.home_of(owner_of(&extent.root));
        let mut trees = home.trees.lock();
        trees.retain(|tree| tree.strong_count() > 0);
        // A wider tree that is still being opened may yet prove too large.
        let serves = |tree: &Arc<Tree>| match &*tree.opened.borrow() {
            Some(opened) => opened.is_ok() && tree.extent.covers(extent),
            None => tree.extent.covers(extent) && extent.covers(&tree.extent),
        };
        if let Some(tree) = trees.iter().filter_map(Weak::upgrade).find(serves) {
            return tree;
        }
        let (events, received) = mpsc::channel(WAITING_EVENTS);
        let (tell_opened, opened) = watch::channel(None);
        let listeners = Arc::<Listeners>::default();
        let tracker = Tracker::new(
            self.objects.clone(),
            home.clone(),
            extent.clone(),
            most_entries,
            listeners.clone(),
        );
        let tracker = AbortOnDropHandle::new(tokio::spawn(tracker.run(received, tell_opened)));
        let tree = Arc::new(Tree {
            extent: extent.clone(),
            events,
            listeners,
            opened,
            _tracker: tracker,
        });
        trees.push(Arc::downgrade(&tree));
        tree
    }

    fn home_of(&self, owner: &str) -> Arc<WatchedHome> {
        let mut homes = self.homes.lock();
        if let Some(home) = homes.get(owner).and_then(Weak::upgrade) {
            return home;
        }
        if homes.len() == homes.capacity() {
            homes.retain(|_, home| home.strong_count() > 0);
        }
        let listings = Semaphore::new(LISTINGS_PER_HOME);
        let home = Arc::new(WatchedHome {
            trees: Mutex::default(),
            listings,
            bytes: AtomicUsize::new(0),
            cost: AtomicU64::new(0),
        });
        homes.insert(owner.to_owned(), Arc::downgrade(&home));
        home
    }
}

impl Subscription {
    pub(super) fn extent(&self) -> &Extent {
        &self.listener.extent
    }

    /// Whether it shares a wider tree that has grown too large, and so would do better with its own.
    pub(super) fn should_move(&self) -> bool {
        matches!(*self.tree.opened.borrow(), Some(Err(_)))
            && !self.listener.extent.covers(&self.tree.extent)
    }

    /// Waits until there is something to take. It is safe to cancel.
    pub async fn ready(&self) {
        self.listener.inbox.ready().await;
    }

    /// Keeps nothing until the next take, which then says that changes were lost.
    pub fn withhold(&self) {
        self.listener.inbox.withhold();
    }

    /// The differences of the whole shared tree, and whether any were lost.
    pub(super) fn take(&self) -> alcove_core::sync::Taken<Arc<[Difference]>> {
        self.listener.inbox.take()
    }
}
