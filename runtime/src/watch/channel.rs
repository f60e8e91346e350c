//! A channel lives for as long as a subscription, or its maker's hold, refers to it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::batch::{Batch, rescan_items};
use super::history::History;
use super::view::{Sink, Stream, View};
use alcove_core::resource::{Caller, Feed, Limits, Result, Scope};
use alcove_storage::access::Who;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// What is watched.
pub(crate) struct Target {
    /// As the client wrote it.
    pub root: String,
    pub scope: Arc<Scope>,
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
}

/// The gate and the store behind a channel.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Who `who` is now, if they may watch.
    async fn admit(&self, who: &Who) -> Result<Caller>;
    async fn open(&self, reader: Caller) -> Result<Box<dyn Feed>>;
}

#[derive(Clone)]
pub(crate) struct Watches(Arc<Registry>);

struct Registry {
    window: Duration,
    unsubscribed: Duration,
    channels: Mutex<HashMap<Arc<str>, Weak<Channel>>>,
    /// Also what makes a snapshot and the start of delivery one step.
    history: Mutex<History>,
}

pub(super) struct Channel {
    name: Arc<str>,
    pub target: Arc<Target>,
    pub source: Arc<dyn Source>,
    views: Mutex<Vec<Weak<View>>>,
    /// Keeps it until its first subscriber comes.
    hold: Mutex<Option<(Arc<View>, AbortOnDropHandle<()>)>>,
    watches: Watches,
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.watches.forget(&self.name);
    }
}

/// Leave to join a channel.
pub(crate) struct Ticket(Arc<View>);

/// Dropping it unsubscribes.
pub(crate) struct Subscription {
    view: Arc<View>,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.view.stream.sinks.lock().remove(&self.id);
    }
}

/// How things stood at the moment of joining.
pub(crate) struct Joined {
    pub seq: u64,
    /// What the joiner missed since the number that they gave, if all of it is still known.
    pub missed: Option<Vec<Arc<Batch>>>,
}

impl Ticket {
    pub fn channel(&self) -> &str {
        &self.0.channel.name
    }

    pub fn state(&self) -> Value {
        let target = &self.0.channel.target;
        let mut state = json!({ "root": target.root, "recursive": target.scope.recursive });
        for (name, globs) in [
            ("includes", &target.includes),
            ("excludes", &target.excludes),
        ] {
            if !globs.is_empty() {
                state[name] = json!({ "items": globs });
            }
        }
        state
    }
}

impl Watches {
    pub fn new(limits: &Limits) -> Self {
        let (window, unsubscribed) = (limits.watch_window.0, limits.unsubscribed_watch.0);
        Self(Arc::new(Registry {
            window,
            unsubscribed,
            channels: Mutex::default(),
            history: Mutex::default(),
        }))
    }

    pub fn count(&self) -> usize {
        self.0.channels.lock().len()
    }

    pub fn seq(&self) -> u64 {
        self.0.history.lock().seq
    }

    pub(super) fn window(&self) -> Duration {
        self.0.window
    }

    pub(super) fn forget(&self, name: &str) {
        self.0.channels.lock().remove(name);
    }

    /// Makes a channel of the feed that was opened for `who`. Without a subscriber it lasts until
    /// it expires or `maker_left`.
    pub fn create(
        &self,
        who: Who,
        target: Target,
        source: Arc<dyn Source>,
        feed: Box<dyn Feed>,
        maker_left: impl Future + Send + 'static,
    ) -> Ticket {
        let name: Arc<str> = format!("ahp-resource-watch:/{}", uuid::Uuid::new_v4()).into();
        let (views, hold) = (Mutex::default(), Mutex::default());
        let channel = Arc::new(Channel {
            name: name.clone(),
            target: Arc::new(target),
            source,
            views,
            hold,
            watches: self.clone(),
        });
        let (view, weak, patience) = (
            self.add_view(&channel, who, feed),
            Arc::downgrade(&channel),
            self.0.unsubscribed,
        );
        self.0.channels.lock().insert(name, weak.clone());
        let mut hold = channel.hold.lock();
        let expiry = tokio::spawn(async move {
            let _ = tokio::time::timeout(patience, maker_left).await;
            drop(weak.upgrade().map(|channel| channel.hold.lock().take()));
        });
        *hold = Some((view.clone(), AbortOnDropHandle::new(expiry)));
        Ticket(view)
    }

    fn add_view(&self, channel: &Arc<Channel>, who: Who, feed: Box<dyn Feed>) -> Arc<View> {
        let (id, name, rescan) = (
            NEXT_ID.fetch_add(1, Relaxed),
            channel.name.clone(),
            rescan_items(&channel.target).into(),
        );
        let stream = Stream {
            id,
            who,
            first_seq: self.seq(),
            name,
            rescan,
            sinks: Mutex::default(),
        };
        let view = View::start(self.clone(), channel.clone(), stream, feed);
        let mut views = channel.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view));
        view
    }

    /// None if there is no such channel.
    pub async fn admit(&self, name: &str, who: &Who) -> Result<Option<Ticket>> {
        let found = self.0.channels.lock().get(name).cloned();
        let Some(channel) = found.as_ref().and_then(Weak::upgrade) else {
            return Ok(None);
        };
        let reader = channel.source.admit(who).await?;
        let views: Vec<_> = channel
            .views
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        Ok(Some(Ticket(
            match views.into_iter().find(|view| view.stream.who == *who) {
                Some(view) => view,
                None => self.add_view(&channel, who.clone(), channel.source.open(reader).await?),
            },
        )))
    }

    /// Subscribes `sink`, which gets every batch after the moment that `answer` is told of. With
    /// `seen`, `answer` says whether it passed on what was missed; where it did not, or that was
    /// never kept for this reader, the root is reported as updated.
    pub fn join(
        &self,
        tickets: &[Ticket],
        sink: &Arc<dyn Sink>,
        seen: Option<u64>,
        answer: impl FnOnce(Joined) -> bool,
    ) -> Vec<Subscription> {
        let mut history = self.0.history.lock();
        let views: Vec<_> = tickets.iter().map(|ticket| ticket.0.stream.id).collect();
        let replayed = answer(Joined {
            seq: history.seq,
            missed: seen.and_then(|seen| history.since(seen, &views)),
        });
        let subscribe = |Ticket(view): &Ticket| {
            let id = NEXT_ID.fetch_add(1, Relaxed);
            view.stream.sinks.lock().insert(id, sink.clone());
            view.channel.hold.lock().take();
            // A view with no other subscriber has just been opened.
            if seen.is_some_and(|seen| {
                !replayed || view.stream.first_seq > seen || view.stream.sinks.lock().len() == 1
            }) {
                sink.deliver(&next_batch(
                    &mut history,
                    &view.stream,
                    view.stream.rescan.to_string(),
                ));
            }
            Subscription {
                view: view.clone(),
                id,
            }
        };
        tickets.iter().map(subscribe).collect()
    }

    pub(super) fn publish(&self, stream: &Stream, items: String) {
        let mut history = self.0.history.lock();
        let batch = next_batch(&mut history, stream, items);
        stream
            .sinks
            .lock()
            .values()
            .for_each(|sink| sink.deliver(&batch));
    }
}

fn next_batch(history: &mut History, stream: &Stream, items: String) -> Arc<Batch> {
    history.seq += 1;
    let batch = Arc::new(Batch {
        channel: stream.name.clone(),
        seq: history.seq,
        items,
        rescan: stream.rescan.clone(),
    });
    history.record(stream.id, batch.clone());
    batch
}
