//! A channel as one reader sees it. Readers never share a feed, so none gets what only another may see.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::batch::{Batch, render};
use super::channel::{Channel, Watches};
use alcove_core::resource::{Change, Feed};
use alcove_core::sync::blocking;
use alcove_storage::access::Who;

/// How often a reader who was refused is asked about again.
const RETRY: Duration = Duration::from_secs(1);
/// More changes than this are rendered off the runtime.
const FEW: usize = 256;

/// A subscriber.
pub(crate) trait Sink: Send + Sync {
    /// Must not wait. One that has no room owes its reader [`Batch::as_rescan`].
    fn deliver(&self, batch: &Arc<Batch>);
}

/// What a view's task works on.
pub(super) struct Stream {
    pub id: u64,
    pub who: Who,
    /// Of the host, when its feed was open.
    pub first_seq: u64,
    pub name: Arc<str>,
    pub rescan: Arc<str>,
    pub sinks: Mutex<HashMap<u64, Arc<dyn Sink>>>,
}

/// Dropping the last reference to it releases its feed.
pub(super) struct View {
    pub stream: Arc<Stream>,
    pub channel: Arc<Channel>,
    _task: tokio_util::task::AbortOnDropHandle<()>,
}

impl View {
    pub fn start(
        watches: Watches,
        channel: Arc<Channel>,
        stream: Stream,
        mut feed: Box<dyn Feed>,
    ) -> Arc<Self> {
        let (stream, target, source) = (
            Arc::new(stream),
            channel.target.clone(),
            channel.source.clone(),
        );
        let ours = stream.clone();
        let task = tokio::spawn(async move {
            let mut was_refused = false;
            loop {
                if !was_refused {
                    feed.ready().await;
                }
                sleep(if was_refused { RETRY } else { watches.window() }).await;
                let Ok(reader) = source.admit(&ours.who).await else {
                    feed.withhold();
                    if !std::mem::replace(&mut was_refused, true) {
                        tracing::info!(root = %target.scope.root, "changes are withheld from a subscriber");
                    }
                    continue;
                };
                let mut changes = feed.take(&reader).await;
                if std::mem::take(&mut was_refused) {
                    changes = vec![Change::rescan(&target.scope.root)];
                }
                let (count, target) = (changes.len(), target.clone());
                let work = move || Ok(render(&target, changes));
                let batches = if count <= FEW {
                    work()
                } else {
                    blocking(work).await
                };
                batches
                    .unwrap_or_else(|_| vec![ours.rescan.to_string()])
                    .into_iter()
                    .for_each(|items| watches.publish(&ours, items));
                if feed.is_over() {
                    return watches.forget(&ours.name);
                }
            }
        });
        Arc::new(Self {
            stream,
            channel,
            _task: tokio_util::task::AbortOnDropHandle::new(task),
        })
    }
}
