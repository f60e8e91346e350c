//! Reports what changes in a Home to its watches.
//!
//! Each change that this daemon makes is published here as an [`Event`], and reaches the watches
//! with no request to the store. What other writers do is found by polling. All watches of a tree
//! share one [`Tracker`] task, which keeps a snapshot of the tree, applies both events and polls to
//! it, and puts the resulting [`Difference`]s into each watch's inbox. A change that shows up both
//! ways is therefore reported once.
//!
//! The subscriptions own all of this state. A tree and its task go with the last subscription to
//! it, and a Home's entry with its last tree.
//!
//! The map of Homes, a Home's list of trees and a tree's list of listeners each have a lock. No two
//! of them are held together, and none is held across an `await`.

mod listeners;
mod snapshot;
mod tracker;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use alcove_core::resource::{Error, Result};
use alcove_core::sync::Taken;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::listeners::{Listener, Listeners};
pub(super) use self::snapshot::{Difference, Extent};
use self::tracker::Tracker;
use super::objects::Backend;
use super::team::contains_path;

/// The number of event batches that may wait for a tree's tracker. Any more are dropped, so that a
/// writer never waits for a watch, and the next poll finds what they did.
const MAX_QUEUED_BATCHES: usize = 4096;

/// The number of listings that the watches of one Home may run at once, so that many watches
/// cannot flood the store.
const LISTINGS_PER_HOME: usize = 4;

/// A change that this daemon has made, by its key in the store.
pub(super) enum Event {
    /// An object was written.
    Stored {
        key: String,
        version: Option<String>,
    },
    /// The attributes of a file were set. On some stores, that leaves its version as it was.
    Touched { key: String, version: String },
    /// A directory was made.
    Directory { key: String },
    /// A file was removed, or a directory with all that was in it.
    Removed { key: String },
}

impl Event {
    fn key(&self) -> &str {
        match self {
            Self::Stored { key, .. }
            | Self::Touched { key, .. }
            | Self::Directory { key }
            | Self::Removed { key } => key,
        }
    }
}

/// Events that were published together. Every tree that they concern shares the one allocation.
type EventBatch = Arc<[Event]>;

/// Differences that were found together. Every listener that they concern shares the one
/// allocation.
pub(super) type DifferenceBatch = Arc<[Difference]>;

/// The watched trees of one store.
pub(super) struct Changes {
    backend: Arc<dyn Backend>,
    /// The Homes that have a watch, by owner.
    homes: Mutex<HashMap<String, Weak<WatchedHome>>>,
}

/// The watched trees of one Home, and the bounds that they share.
struct WatchedHome {
    trees: Mutex<Vec<Weak<WatchedTree>>>,
    listing_permits: Semaphore,
    /// The size of all of its snapshots.
    snapshot_bytes: AtomicUsize,
    /// The time that it takes to poll each of its trees once, in microseconds.
    poll_micros: AtomicU64,
}

/// A tree and its tracker, which live for as long as a subscription refers to them.
struct WatchedTree {
    extent: Extent,
    events: mpsc::Sender<EventBatch>,
    listeners: Arc<Listeners>,
    status: watch::Receiver<TreeStatus>,
    _tracker_task: AbortOnDropHandle<()>,
}

/// Whether a tree's tracker has a snapshot.
enum TreeStatus {
    /// The first listing is still under way.
    Opening,
    Tracked,
    /// There is no snapshot, because the tree is too large to keep or could not be listed.
    Untracked(Error),
}

/// One watch's registration with a tree, which may be wider than the watch.
pub(super) struct Subscription {
    listener: Arc<Listener>,
    tree: Arc<WatchedTree>,
}

impl Changes {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            backend,
            homes: Mutex::default(),
        })
    }

    /// Returns whether a change at `key` could concern any watch.
    pub fn is_watched(&self, key: &str) -> bool {
        !self.trees_overlapping(key).is_empty()
    }

    /// Passes an event to the trees that it can concern. It never waits.
    pub fn publish(&self, event: Event) {
        let key = event.key().to_owned();
        self.publish_all(&key, vec![event]);
    }

    /// Publishes `events` as one batch. Each of them must be at or below `key`.
    pub fn publish_all(&self, key: &str, events: Vec<Event>) {
        let batch = EventBatch::from(events);
        for tree in self.trees_overlapping(key) {
            // If the queue is full, the next poll finds the change.
            let _ = tree.events.try_send(batch.clone());
        }
    }

    /// Subscribes to the changes within `extent`. Fails if the tree cannot be listed, or has more
    /// than `max_entries`.
    pub async fn subscribe(&self, extent: Extent, max_entries: usize) -> Result<Subscription> {
        let tree = self.find_or_start_tree(&extent, max_entries);
        tree.wait_until_tracked().await?;

        let listener = tree.listeners.add(extent);
        Ok(Subscription { listener, tree })
    }

    /// Returns the watched trees that contain `key` or lie below it.
    fn trees_overlapping(&self, key: &str) -> Vec<Arc<WatchedTree>> {
        let home = self.homes.lock().get(owner_of(key)).and_then(Weak::upgrade);
        let Some(home) = home else {
            return Vec::new();
        };

        let trees = home.trees.lock();
        trees
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|tree| {
                contains_path(&tree.extent.root, key) || contains_path(key, &tree.extent.root)
            })
            .collect()
    }

    fn find_or_start_tree(&self, extent: &Extent, max_entries: usize) -> Arc<WatchedTree> {
        let home = self.find_or_add_home(owner_of(&extent.root));
        let mut trees = home.trees.lock();
        trees.retain(|tree| tree.strong_count() > 0);

        for tree in trees.iter().filter_map(Weak::upgrade) {
            if tree.can_serve(extent) {
                return tree;
            }
        }

        let tree = self.start_tree(&home, extent, max_entries);
        trees.push(Arc::downgrade(&tree));
        tree
    }

    fn start_tree(
        &self,
        home: &Arc<WatchedHome>,
        extent: &Extent,
        max_entries: usize,
    ) -> Arc<WatchedTree> {
        let (event_sender, event_receiver) = mpsc::channel(MAX_QUEUED_BATCHES);
        let (status_sender, status_receiver) = watch::channel(TreeStatus::Opening);
        let listeners = Arc::new(Listeners::default());

        let tracker = Tracker::new(
            self.backend.clone(),
            home.clone(),
            extent.clone(),
            max_entries,
            listeners.clone(),
        );
        let tracker_task = tokio::spawn(tracker.run(event_receiver, status_sender));

        Arc::new(WatchedTree {
            extent: extent.clone(),
            events: event_sender,
            listeners,
            status: status_receiver,
            _tracker_task: AbortOnDropHandle::new(tracker_task),
        })
    }

    fn find_or_add_home(&self, owner: &str) -> Arc<WatchedHome> {
        let mut homes = self.homes.lock();
        if let Some(home) = homes.get(owner).and_then(Weak::upgrade) {
            return home;
        }

        // Dead entries are dropped only when the map would grow, which spreads the cost.
        if homes.len() == homes.capacity() {
            homes.retain(|_, home| home.strong_count() > 0);
        }

        let home = Arc::new(WatchedHome {
            trees: Mutex::default(),
            listing_permits: Semaphore::new(LISTINGS_PER_HOME),
            snapshot_bytes: AtomicUsize::new(0),
            poll_micros: AtomicU64::new(0),
        });
        homes.insert(owner.to_owned(), Arc::downgrade(&home));
        home
    }
}

impl WatchedTree {
    /// Returns whether a new watch of `extent` can share this tree.
    fn can_serve(&self, extent: &Extent) -> bool {
        match *self.status.borrow() {
            // A wider tree that is still being opened may yet prove too large.
            TreeStatus::Opening => self.extent.covers(extent) && extent.covers(&self.extent),
            TreeStatus::Tracked => self.extent.covers(extent),
            TreeStatus::Untracked(_) => false,
        }
    }

    /// Waits for the first listing, and fails if the tracker then has no snapshot.
    async fn wait_until_tracked(&self) -> Result<()> {
        let mut receiver = self.status.clone();
        let status = receiver
            .wait_for(|status| !matches!(status, TreeStatus::Opening))
            .await
            .map_err(Error::from_source)?;

        if let TreeStatus::Untracked(error) = &*status {
            return Err(error.clone());
        }
        Ok(())
    }
}

impl Subscription {
    pub fn extent(&self) -> &Extent {
        &self.listener.extent
    }

    /// Returns whether the watch shares a wider tree that has grown too large to keep, and so would
    /// do better with a tree of its own.
    pub fn should_resubscribe(&self) -> bool {
        let is_untracked = matches!(*self.tree.status.borrow(), TreeStatus::Untracked(_));
        is_untracked && !self.listener.extent.covers(&self.tree.extent)
    }

    /// Waits until there is something to take. It is safe to cancel.
    pub async fn ready(&self) {
        self.listener.inbox.ready().await;
    }

    /// Keeps nothing until the next take, which then says that changes were lost.
    pub fn withhold(&self) {
        self.listener.inbox.withhold();
    }

    /// Takes the differences that wait. They are those of the whole shared tree, so some may lie
    /// outside [`Self::extent`].
    pub fn take(&self) -> Taken<DifferenceBatch> {
        self.listener.inbox.take()
    }
}

/// Returns the first part of a key, which names the owner.
fn owner_of(key: &str) -> &str {
    key.split('/').next().unwrap_or(key)
}
