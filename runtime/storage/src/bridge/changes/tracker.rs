//! The task that keeps one tree's snapshot current, and tells its listeners what changed.
//!
//! The task alternates between a poll and a pause, and applies this daemon's events during both. A
//! listing takes time, so an event that arrives meanwhile may or may not show in it. Such events
//! are therefore replayed on the new snapshot before it is compared with the old one. Otherwise the
//! poll would seem to reverse changes that the listeners have already been told of.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::listeners::Listeners;
use super::snapshot::{Difference, Extent, Snapshot};
use super::{Event, EventBatch, MAX_QUEUED_BATCHES, TreeStatus, WatchedHome};
use crate::bridge::bucket::MAX_PAGE_SIZE;
use crate::bridge::objects::{Backend, Depth, Listing};
use crate::bridge::team::contains_path;

/// The pause between polls starts here, and doubles for as long as they find nothing.
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// The pause stops doubling here, which bounds how late another writer's change is reported.
const MAX_PAUSE: Duration = Duration::from_secs(15);

/// The same in a bucket, for each page of the listing. A bucket bills each page, and at S3's prices
/// this keeps an idle watch of any size under $1 a month.
const MAX_PAUSE_PER_PAGE: Duration = Duration::from_secs(20);

/// A pause is also at least this many times as long as it takes to poll all of the Home's trees.
/// That bounds a Home's polling to 1% of the time.
const PAUSE_PER_POLL_TIME: u32 = 100;

/// The longest pause that slow polls can cause. One listing that stalled must not silence the
/// watch for hours.
const MAX_THROTTLED_PAUSE: Duration = Duration::from_secs(300);

/// The memory that the snapshots of one Home may take in sum, however many watches it has.
const MAX_SNAPSHOT_BYTES_PER_HOME: Size = Size::mib(64);

/// The number of event batches that are kept for replay during one listing. With any more, the
/// listing is out of date and is dropped.
const MAX_REPLAYED_BATCHES: usize = 100_000;

/// The state of one tree's task.
pub(super) struct Tracker {
    lister: Lister,
    listeners: Arc<Listeners>,
    /// It is `None` before the first listing, and while the tree is too large to keep. The
    /// listeners are then only told to look again.
    snapshot: Option<Snapshot>,
    /// This tree's part of [`WatchedHome::snapshot_bytes`].
    snapshot_bytes: usize,
    /// This tree's part of [`WatchedHome::poll_micros`].
    poll_micros: u64,
    /// The size of the latest listing.
    names_listed: usize,
}

/// Lists one tree. A clone does the listing, so that the tracker can apply events meanwhile.
#[derive(Clone)]
struct Lister {
    backend: Arc<dyn Backend>,
    home: Arc<WatchedHome>,
    extent: Extent,
    max_entries: usize,
}

/// One listing of a tree, with the time that it took and what happened meanwhile.
struct TimedListing {
    contents: Listing,
    /// The time that the store took, without the wait for a permit.
    elapsed: Duration,
    /// This daemon's changes during the listing, which may or may not show in it.
    concurrent_events: Vec<EventBatch>,
}

/// What one poll came to.
struct PollReport {
    /// Whether the tree differed from the snapshot.
    changed: Result<bool>,
    /// The time spent on listing and comparing. It is zero if the listing failed.
    elapsed: Duration,
}

/// The snapshot that a listing gave, after its differences have been delivered.
struct NewSnapshot {
    snapshot: Snapshot,
    bytes: usize,
    /// Whether it differed from the old one, or there was none.
    changed: bool,
}

impl Tracker {
    pub fn new(
        backend: Arc<dyn Backend>,
        home: Arc<WatchedHome>,
        extent: Extent,
        max_entries: usize,
        listeners: Arc<Listeners>,
    ) -> Self {
        Self {
            lister: Lister {
                backend,
                home,
                extent,
                max_entries,
            },
            listeners,
            snapshot: None,
            snapshot_bytes: 0,
            poll_micros: 0,
            names_listed: 0,
        }
    }

    /// Tracks the tree until the task is aborted.
    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<EventBatch>,
        status: watch::Sender<TreeStatus>,
    ) {
        let mut pause = MIN_PAUSE;
        loop {
            let report = self.poll(&mut events).await;
            let is_first = matches!(*status.borrow(), TreeStatus::Opening);
            self.announce_status(&status, &report);
            let home_poll_time = self.record_poll_time(report.elapsed);

            let doubled = (pause * 2).min(self.max_pause());
            pause = match report.changed {
                Ok(changed) if changed || is_first => MIN_PAUSE,
                Ok(_) => doubled,
                Err(error) => {
                    tracing::debug!("a watched Home cannot be polled: {:?}", error.to_string());
                    doubled
                }
            };

            let throttle = (home_poll_time * PAUSE_PER_POLL_TIME).min(MAX_THROTTLED_PAUSE);
            let next_poll = Instant::now() + pause.max(throttle);
            self.apply_events_until(sleep_until(next_poll), &mut events, drop)
                .await;
        }
    }

    fn max_pause(&self) -> Duration {
        if self.lister.backend.directory().is_some() {
            return MAX_PAUSE;
        }
        let pages = self.names_listed / MAX_PAGE_SIZE + 1;
        MAX_PAUSE_PER_PAGE.saturating_mul(pages.try_into().unwrap_or(u32::MAX))
    }

    /// Says after a poll whether there is a snapshot. Without one, the listeners must look again.
    fn announce_status(&self, status: &watch::Sender<TreeStatus>, report: &PollReport) {
        match &report.changed {
            Ok(_) => {
                status.send_replace(TreeStatus::Tracked);
            }
            Err(error) if self.snapshot.is_none() => {
                status.send_replace(TreeStatus::Untracked(error.clone()));
                self.listeners.mark_all_lost();
            }
            // A listing that merely failed leaves the snapshot as it was.
            Err(_) => {}
        }
    }

    /// Lists the tree, delivers what differs, and makes the listing the snapshot.
    async fn poll(&mut self, events: &mut mpsc::Receiver<EventBatch>) -> PollReport {
        let listing = match self.list(events).await {
            Ok(listing) => listing,
            Err(error) => {
                return PollReport {
                    changed: Err(error),
                    elapsed: Duration::ZERO,
                };
            }
        };

        self.names_listed = listing.contents.len();
        let listing_time = listing.elapsed;
        let began = Instant::now();
        let changed = self.replace_snapshot(listing).await;
        PollReport {
            changed,
            elapsed: listing_time + began.elapsed(),
        }
    }

    /// Lists the tree, and both applies and keeps the events that arrive meanwhile.
    async fn list(&mut self, events: &mut mpsc::Receiver<EventBatch>) -> Result<TimedListing> {
        let mut concurrent_events = Vec::new();
        let keep = |batch| {
            if concurrent_events.len() <= MAX_REPLAYED_BATCHES {
                concurrent_events.push(batch);
            }
        };
        let lister = self.lister.clone();
        let mut listing = self.apply_events_until(lister.list(), events, keep).await?;

        if concurrent_events.len() > MAX_REPLAYED_BATCHES {
            return Err(Error::busy("the tree changes faster than it can be listed"));
        }
        listing.concurrent_events = concurrent_events;
        Ok(listing)
    }

    /// Awaits `future`, and meanwhile applies each batch of events and hands it to `on_applied`.
    async fn apply_events_until<T>(
        &mut self,
        future: impl Future<Output = T>,
        events: &mut mpsc::Receiver<EventBatch>,
        mut on_applied: impl FnMut(EventBatch),
    ) -> T {
        let mut future = pin!(future);
        loop {
            let mut batches = Vec::new();
            let output = tokio::select! {
                biased;
                output = &mut future => Some(output),
                // A count of zero means that the channel is closed.
                1.. = events.recv_many(&mut batches, MAX_QUEUED_BATCHES) => None,
            };

            // What is queued by now must not be applied on top of a later listing.
            if output.is_some() {
                take_queued(events, &mut batches);
            }
            if !batches.is_empty() {
                self.apply_events(batches.clone()).await;
                for batch in batches {
                    on_applied(batch);
                }
            }

            if let Some(output) = output {
                return output;
            }
        }
    }

    /// Applies events to the snapshot, and delivers the differences that they make.
    async fn apply_events(&mut self, batches: Vec<EventBatch>) {
        let Some(mut snapshot) = self.snapshot.take() else {
            self.mark_affected_listeners_lost(&batches);
            return;
        };

        let listeners = self.listeners.clone();
        let applied = blocking(move || {
            listeners.deliver(replay(&mut snapshot, &batches));
            Ok(snapshot)
        });
        self.snapshot = applied.await.ok();
    }

    /// Tells the listeners that these events touch to look again. Without a snapshot, there is no
    /// knowing what an event added or removed.
    fn mark_affected_listeners_lost(&self, batches: &[EventBatch]) {
        let keys: Vec<&str> = batches
            .iter()
            .flat_map(|batch| batch.iter())
            .map(Event::key)
            .collect();
        self.listeners.mark_lost_where(|extent| {
            keys.iter()
                .any(|key| extent.contains(key) || contains_path(key, &extent.root))
        });
    }

    /// Makes a listing the snapshot, and returns whether it differed from the old one. If the tree
    /// is too large, this fails and leaves no snapshot.
    async fn replace_snapshot(&mut self, listing: TimedListing) -> Result<bool> {
        let old = self.snapshot.take();
        let listeners = self.listeners.clone();
        let extent = self.lister.extent.clone();
        let max_entries = self.lister.max_entries;
        let compared = blocking(move || {
            let new = listing.into_snapshot(extent, max_entries)?;
            Ok(compare_and_deliver(old, new, &listeners))
        })
        .await;

        self.record_snapshot_bytes(0);
        let new = compared?;
        let home_bytes = self.record_snapshot_bytes(new.bytes);
        if home_bytes > MAX_SNAPSHOT_BYTES_PER_HOME.bytes() {
            self.record_snapshot_bytes(0);
            let message = format!(
                "the watched trees of one Home may take {MAX_SNAPSHOT_BYTES_PER_HOME} in sum"
            );
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        self.snapshot = Some(new.snapshot);
        Ok(new.changed)
    }

    /// Sets this tree's part of the time that polling its Home takes, and returns the new sum.
    fn record_poll_time(&mut self, elapsed: Duration) -> Duration {
        let micros = elapsed.min(MAX_THROTTLED_PAUSE).as_micros() as u64;
        let previous = mem::replace(&mut self.poll_micros, micros);

        let sum = &self.lister.home.poll_micros;
        sum.fetch_sub(previous, Relaxed);
        let other_trees = sum.fetch_add(micros, Relaxed);
        Duration::from_micros(other_trees + micros)
    }

    /// Sets this tree's part of the size of its Home's snapshots, and returns the new sum.
    fn record_snapshot_bytes(&mut self, bytes: usize) -> usize {
        let previous = mem::replace(&mut self.snapshot_bytes, bytes);

        let sum = &self.lister.home.snapshot_bytes;
        sum.fetch_sub(previous, Relaxed);
        let other_trees = sum.fetch_add(bytes, Relaxed);
        other_trees + bytes
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.record_poll_time(Duration::ZERO);
        self.record_snapshot_bytes(0);
    }
}

impl Lister {
    async fn list(self) -> Result<TimedListing> {
        let _permit = self.home.listing_permits.acquire().await;
        let began = Instant::now();

        let Extent { root, recursive } = &self.extent;
        let depth = Depth::from_recursive(*recursive);
        // This allows for the root's marker, and for one more to show that the limit is passed.
        let enough = self.max_entries.saturating_add(2);
        let mut contents = self.backend.list(root, depth, enough).await?;
        // The root may be a file, which a listing below it does not show.
        if contents.len() == 0
            && let Some(file) = self.backend.head(root).await?
        {
            contents.objects.push(file);
        }

        Ok(TimedListing {
            contents,
            elapsed: began.elapsed(),
            concurrent_events: Vec::new(),
        })
    }
}

impl TimedListing {
    /// Returns the state of the tree at the end of the listing, unless it has too many entries.
    fn into_snapshot(self, extent: Extent, max_entries: usize) -> Result<Snapshot> {
        let listed = self.contents.len();
        let mut snapshot = Snapshot::new(extent, self.contents);

        // The root is no entry. The listing counts it as its marker, and the snapshot as a node.
        if listed.max(snapshot.len()) > max_entries.saturating_add(1) {
            let message = format!("it has more than {max_entries} entries (limits.entries)");
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        replay(&mut snapshot, &self.concurrent_events);
        Ok(snapshot)
    }
}

/// Tells the listeners how `new` differs from `old`, or to look again if there is no `old`.
fn compare_and_deliver(old: Option<Snapshot>, new: Snapshot, listeners: &Listeners) -> NewSnapshot {
    let changed = match old {
        Some(old) => {
            let differences = new.differences_since(&old);
            let changed = !differences.is_empty();
            listeners.deliver(differences);
            changed
        }
        None => {
            listeners.mark_all_lost();
            true
        }
    };

    NewSnapshot {
        bytes: new.bytes(),
        snapshot: new,
        changed,
    }
}

/// Applies events to a snapshot, and returns the differences that they made.
fn replay(snapshot: &mut Snapshot, batches: &[EventBatch]) -> Vec<Difference> {
    let mut differences = Vec::new();
    for event in batches.iter().flat_map(|batch| batch.iter()) {
        snapshot.apply(event, &mut differences);
    }
    differences
}

/// Takes the batches that are queued at this moment, and none that a busy writer adds meanwhile.
fn take_queued(events: &mut mpsc::Receiver<EventBatch>, batches: &mut Vec<EventBatch>) {
    for _ in 0..events.len() {
        let Ok(batch) = events.try_recv() else {
            break;
        };
        batches.push(batch);
    }
}
