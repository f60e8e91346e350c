//! The task that keeps one tree's snapshot current, and tells its listeners what changed.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::snapshot::{Difference, Extent, Snapshot};
use super::{Event, Listeners, WAITING_EVENTS, WatchedHome};
use crate::bridge::objects::{Found, Objects};
use crate::bridge::team::holds;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;

/// The pause between polls starts here, and doubles for as long as they find nothing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A pause is also this many times as long as polling all of the Home's trees takes, which bounds that to 1% of the time.
const PAUSE_PER_COST: u32 = 100;
/// One listing that stalled must not silence the watch for hours.
const LONGEST_PAUSE_FOR_COST: Duration = Duration::from_secs(300);
/// The snapshots of one Home, in sum.
const MAX_BYTES_PER_HOME: Size = Size::mib(64);
/// Past this many batches of events during one listing, the listing is out of date and is dropped.
const MAX_REPLAYED: usize = 100_000;

type Events = Arc<[Event]>;

pub(super) struct Tracker {
    lister: Lister,
    listeners: Arc<Listeners>,
    /// None while the tree is too large to keep. Its listeners are then only told to look again.
    snapshot: Option<Snapshot>,
    /// What the snapshot counts for in its Home's sum.
    bytes: usize,
    /// What its last poll counts for in its Home's cost.
    cost: u64,
}

#[derive(Clone)]
struct Lister {
    objects: Arc<dyn Objects>,
    home: Arc<WatchedHome>,
    extent: Extent,
    most_entries: usize,
}

/// What one poll saw.
struct Poll {
    listing: Found,
    cost: Duration,
    /// This daemon's changes during the listing, which may or may not show in it.
    meanwhile: Vec<Events>,
}

impl Lister {
    async fn list(self) -> Result<Poll> {
        let _permit = self.home.listings.acquire().await;
        let began = Instant::now();
        let Extent { root, recursive } = &self.extent;
        let mut listing = self
            .objects
            .list(root, *recursive, self.most_entries.saturating_add(2))
            .await?;
        if listing.len() == 0 {
            listing.objects.extend(self.objects.head(root).await?);
        }
        Ok(Poll {
            listing,
            cost: began.elapsed(),
            meanwhile: Vec::new(),
        })
    }
}

impl Tracker {
    pub fn new(
        objects: Arc<dyn Objects>,
        home: Arc<WatchedHome>,
        extent: Extent,
        most_entries: usize,
        listeners: Arc<Listeners>,
    ) -> Self {
        Self {
            lister: Lister {
                objects,
                home,
                extent,
                most_entries,
            },
            listeners,
            snapshot: None,
            bytes: 0,
            cost: 0,
        }
    }

    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<Events>,
        opened: watch::Sender<Option<Result<()>>>,
    ) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let mut cost = Duration::ZERO;
            let outcome = match self.poll(&mut events).await {
                Ok(poll) => {
                    let began = Instant::now();
                    cost = poll.cost;
                    let outcome = self.adopt(poll).await;
                    cost += began.elapsed();
                    outcome
                }
                Err(error) => Err(error),
            };
            let is_first = opened.borrow().is_none();
            // A listing that merely failed leaves the snapshot as it was.
            if outcome.is_ok() || self.snapshot.is_none() {
                opened.send_replace(Some(outcome.clone().map(drop)));
            }
            if self.snapshot.is_none() {
                tell_lost(&self.listeners, |_| true);
            }
            let cost = self.count_cost(cost);
            pause = match outcome {
                Ok(found_changes) if found_changes || is_first => SHORTEST_PAUSE,
                Ok(_) => (pause * 2).min(LONGEST_PAUSE),
                Err(error) => {
                    tracing::debug!("a watched Home cannot be polled: {:?}", error.to_string());
                    (pause * 2).min(LONGEST_PAUSE)
                }
            };
            let due =
                Instant::now() + pause.max((cost * PAUSE_PER_COST).min(LONGEST_PAUSE_FOR_COST));
            self.apply_until(sleep_until(due), &mut events, drop).await;
        }
    }

    async fn poll(&mut self, events: &mut mpsc::Receiver<Events>) -> Result<Poll> {
        let mut meanwhile = Vec::new();
        let keep = |batch| {
            if meanwhile.len() <= MAX_REPLAYED {
                meanwhile.push(batch);
            }
        };
        let poll = self
            .apply_until(self.lister.clone().list(), events, keep)
            .await?;
        if meanwhile.len() > MAX_REPLAYED {
            return Err(Error::failed(
                "the tree changes faster than it can be listed",
            ));
        }
        Ok(Poll { meanwhile, ..poll })
    }

    /// Goes on applying this daemon's changes while it waits for `end`, and hands each to `applied`.
    async fn apply_until<T>(
        &mut self,
        end: impl Future<Output = T>,
        events: &mut mpsc::Receiver<Events>,
        mut applied: impl FnMut(Events),
    ) -> T {
        let mut end = pin!(end);
        loop {
            let mut batches = Vec::new();
            let ended = tokio::select! {
                biased;
                outcome = &mut end => Some(outcome),
                1.. = events.recv_many(&mut batches, WAITING_EVENTS) => None,
            };
            // What was published before the end must not be applied on top of a later listing.
            if ended.is_some() {
                batches.extend((0..events.len()).map_while(|_| events.try_recv().ok()));
            }
            if !batches.is_empty() {
                self.apply(batches.clone()).await;
                batches.into_iter().for_each(&mut applied);
            }
            if let Some(outcome) = ended {
                return outcome;
            }
        }
    }

    async fn apply(&mut self, batches: Vec<Events>) {
        let Some(mut snapshot) = self.snapshot.take() else {
            let keys = batches
                .iter()
                .flat_map(|batch| batch.iter())
                .map(Event::key)
                .collect::<Vec<_>>();
            let is_near = |extent: &Extent| {
                keys.iter()
                    .any(|key| extent.contains(key) || holds(key, &extent.root))
            };
            return tell_lost(&self.listeners, is_near);
        };
        let listeners = self.listeners.clone();
        let applying = blocking(move || {
            tell(&listeners, replay(&mut snapshot, &batches));
            Ok(snapshot)
        });
        self.snapshot = applying.await.ok();
    }

    /// Makes a poll's listing the snapshot, and says whether it differed.
    async fn adopt(&mut self, poll: Poll) -> Result<bool> {
        let old = self.snapshot.take();
        let listeners = self.listeners.clone();
        let Lister {
            extent,
            most_entries,
            ..
        } = self.lister.clone();
        let compare = move || {
            let listed = poll.listing.len();
            let mut new = Snapshot::new(extent, poll.listing);
            // The root and its marker are no entries.
            if listed.max(new.len()) > most_entries.saturating_add(1) {
                return Err(Error::failed(format!(
                    "it has more than {most_entries} entries (limits.entries)"
                )));
            }
            replay(&mut new, &poll.meanwhile);
            let differed = match old {
                Some(old) => tell(&listeners, new.differences_since(&old)),
                None => {
                    tell_lost(&listeners, |_| true);
                    true
                }
            };
            Ok((new.bytes(), new, differed))
        };
        let compared = blocking(compare).await;
        self.count_as(0);
        let (bytes, new, differed) = compared?;
        if self.count_as(bytes) > MAX_BYTES_PER_HOME.bytes() {
            self.count_as(0);
            return Err(Error::failed(format!(
                "the watched trees of one Home may take {MAX_BYTES_PER_HOME} in sum"
            )));
        }
        self.snapshot = Some(new);
        Ok(differed)
    }

    /// Gives the cost of polling all of the Home's trees.
    fn count_cost(&mut self, cost: Duration) -> Duration {
        let sum = &self.lister.home.cost;
        let cost = cost.min(LONGEST_PAUSE_FOR_COST).as_micros() as u64;
        sum.fetch_sub(std::mem::replace(&mut self.cost, cost), Relaxed);
        Duration::from_micros(sum.fetch_add(cost, Relaxed) + cost)
    }

    /// Gives the Home's new sum.
    fn count_as(&mut self, bytes: usize) -> usize {
        let sum = &self.lister.home.bytes;
        sum.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
        sum.fetch_add(bytes, Relaxed) + bytes
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.count_cost(Duration::ZERO);
        self.count_as(0);
    }
}

fn replay(snapshot: &mut Snapshot, batches: &[Events]) -> Vec<Difference> {
    let mut differences = Vec::new();
    for event in batches.iter().flat_map(|batch| batch.iter()) {
        snapshot.apply(event, &mut differences);
    }
    differences
}

/// Says whether there was anything to tell.
fn tell(listeners: &Listeners, differences: Vec<Difference>) -> bool {
    let bytes = differences
        .iter()
        .map(|difference| difference.key.len() + size_of::<Difference>())
        .sum();
    let differences: Arc<[Difference]> = differences.into();
    let listeners: Vec<_> = listeners.lock().iter().filter_map(Weak::upgrade).collect();
    for listener in listeners {
        if differences
            .iter()
            .any(|difference| listener.extent.contains(&difference.key))
        {
            listener.inbox.push(differences.clone(), bytes);
        }
    }
    !differences.is_empty()
}

fn tell_lost(listeners: &Listeners, is_concerned: impl Fn(&Extent) -> bool) {
    for listener in listeners.lock().iter().filter_map(Weak::upgrade) {
        if is_concerned(&listener.extent) {
            listener.inbox.mark_lost();
        }
    }
}
