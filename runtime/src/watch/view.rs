//! A channel as one reader sees it, and the task that keeps that reader up to date.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::MAX_JUDGED_INLINE;
use alcove_core::resource::{Change, Feed};
use alcove_core::sync::blocking;
use alcove_storage::access::Who;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::batch::{self, Batch, Changes};
use super::channel::{Channel, Source, Target, Watches};
use super::reader::Reader;

/// How often the gate is asked again about a reader whom it has refused.
const RETRY: Duration = Duration::from_secs(1);

/// More changes than this are prepared off the runtime.
const MAX_INLINE_CHANGES: usize = 256;

/// A subscriber.
pub(crate) trait Sink: Send + Sync {
    /// Does the slow part of delivering many changes beforehand, off the runtime and under no lock.
    fn prepare(&self, _changes: &Changes) {}

    /// Takes a batch without waiting, since every watch of the host waits for it to return. A sink
    /// that has no room owes its reader [`Batch::as_rescan`].
    fn deliver(&self, batch: &Arc<Batch>);
}

/// One reader's view. Dropping the last reference to it ends its task and releases its feed.
pub(super) struct View {
    pub state: Arc<ViewState>,
    pub channel: Arc<Channel>,
    _task: AbortOnDropHandle<()>,
}

/// The part of a view that its task shares. The task must not keep the [`View`] itself alive.
pub(super) struct ViewState {
    pub id: u64,
    pub who: Who,
    /// The host's sequence number when the view was opened. It knows of nothing before that.
    pub first_seq: u64,
    pub channel: Arc<str>,
    /// The watch's root as its maker wrote it.
    pub root: Arc<str>,
    /// The subscribers, by the id of their subscription.
    pub sinks: Mutex<HashMap<u64, Arc<dyn Sink>>>,
}

impl View {
    pub fn start(
        watches: Watches,
        channel: Arc<Channel>,
        state: ViewState,
        feed: Box<dyn Feed>,
    ) -> Arc<Self> {
        let state = Arc::new(state);
        let task = ViewTask {
            watches,
            state: state.clone(),
            target: channel.target.clone(),
            source: channel.source.clone(),
        };
        Arc::new(Self {
            state,
            channel,
            _task: AbortOnDropHandle::new(tokio::spawn(task.run(feed))),
        })
    }
}

struct ViewTask {
    watches: Watches,
    state: Arc<ViewState>,
    target: Arc<Target>,
    source: Arc<dyn Source>,
}

impl ViewTask {
    /// Publishes the feed's changes until it is over.
    ///
    /// The reader passes the gate again before each batch, so a grant that is taken away stops
    /// the changes at once. When it is given back, the reader is told to look again.
    async fn run(self, mut feed: Box<dyn Feed>) {
        let root = &self.target.scope.root;
        let mut is_refused = false;
        loop {
            if is_refused {
                sleep(RETRY).await;
            } else {
                feed.ready().await;
                sleep(self.watches.window()).await;
            }

            let Ok(reader) = self.source.admit(&self.state.who).await else {
                feed.withhold();
                if !is_refused {
                    tracing::info!(%root, "changes are withheld from a subscriber");
                }
                is_refused = true;
                continue;
            };

            let mut changes = feed.take(&reader.caller).await;
            if is_refused {
                changes = vec![Change::rescan(root)];
                is_refused = false;
            }
            for batch in self.prepare(reader, changes).await {
                self.watches.publish(&self.state, batch);
            }

            if feed.is_over() {
                self.watches.forget(&self.state.channel);
                return;
            }
        }
    }

    async fn prepare(&self, reader: Reader, mut changes: Vec<Change>) -> Vec<Changes> {
        let bytes: usize = changes.iter().map(|it| it.uri.length_of_names()).sum();
        if changes.len() <= MAX_INLINE_CHANGES && bytes <= MAX_JUDGED_INLINE {
            reader.drop_hidden(&self.target.scope.root, &mut changes);
            return batch::prepare(&self.target, changes);
        }
        let target = self.target.clone();
        let sinks: Vec<_> = self.state.sinks.lock().values().cloned().collect();
        let prepared = blocking(move || {
            reader.drop_hidden(&target.scope.root, &mut changes);
            let batches = batch::prepare(&target, changes);
            for batch in &batches {
                for sink in &sinks {
                    sink.prepare(batch);
                }
            }
            Ok(batches)
        })
        .await;
        prepared.unwrap_or_else(|_| vec![Changes::rescan(&self.state.root)])
    }
}
