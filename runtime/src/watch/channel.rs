//! The host's channels. A channel lives for as long as anybody is subscribed to it, and for a
//! short while after it is made, so that its first subscriber can come.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::resource::{Caller, Feed, Limits, Result, Scope};
use alcove_storage::access::Who;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::batch::{Batch, Changes};
use super::history::History;
use super::reader::Reader;
use super::view::{Sink, View, ViewState};

/// Returns a new id for a view or a subscription.
fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// What is watched.
pub(crate) struct Target {
    /// The root as the watch's maker wrote it.
    pub root: String,
    pub scope: Arc<Scope>,
    pub globs: Globs,
}

/// A watch's globs as its maker wrote them.
#[derive(Default)]
pub(crate) struct Globs {
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
}

/// The gate and the store behind a channel.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Looks `who` up afresh, and refuses them unless they may watch.
    async fn admit(&self, who: &Who) -> Result<Reader>;

    /// Opens a feed for one more reader.
    async fn open(&self, reader: Caller) -> Result<Box<dyn Feed>>;
}

/// All the channels of a host.
#[derive(Clone)]
pub(crate) struct Watches {
    shared: Arc<Registry>,
}

struct Registry {
    window: Duration,
    unsubscribed_timeout: Duration,
    channels: Mutex<HashMap<Arc<str>, Weak<Channel>>>,
    /// It is held while a batch is delivered and while a subscriber joins. So batches arrive in
    /// the order of their numbers, and none falls between a joiner's snapshot and their first.
    history: Mutex<History>,
}

pub(super) struct Channel {
    name: Arc<str>,
    pub target: Arc<Target>,
    pub source: Arc<dyn Source>,
    views: Mutex<Vec<Weak<View>>>,
    keep_alive: Mutex<Option<KeepAlive>>,
    watches: Watches,
}

/// Keeps the maker's view, and so the channel, until the first subscriber comes.
struct KeepAlive {
    _view: Arc<View>,
    _expiry: AbortOnDropHandle<()>,
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.watches.forget(&self.name);
    }
}

/// Shows that a reader has passed the gate for a channel, and may [join](Watches::join) it.
pub(crate) struct Ticket {
    view: Arc<View>,
    /// Whether the reader may be sent the batches that were made under earlier rules.
    may_replay: bool,
}

impl Ticket {
    pub fn channel(&self) -> &str {
        &self.view.channel.name
    }

    pub fn target(&self) -> &Target {
        &self.view.channel.target
    }
}

/// Dropping it unsubscribes.
pub(crate) struct Subscription {
    view: Arc<View>,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.view.state.sinks.lock().remove(&self.id);
    }
}

/// How things stood at the moment of joining.
pub(crate) struct Joined {
    pub seq: u64,
    /// What the joiner missed since the number that they gave, if all of it is still known.
    pub missed: Option<Vec<Arc<Batch>>>,
}

/// Whether a joiner was sent the batches that they had missed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    Sent,
    NotSent,
}

impl Watches {
    pub fn new(limits: &Limits) -> Self {
        let registry = Registry {
            window: limits.watch_window.0,
            unsubscribed_timeout: limits.unsubscribed_watch.0,
            channels: Mutex::default(),
            history: Mutex::default(),
        };
        Self {
            shared: Arc::new(registry),
        }
    }

    pub fn count(&self) -> usize {
        self.shared.channels.lock().len()
    }

    /// Returns the number of the latest batch, on any channel.
    pub fn seq(&self) -> u64 {
        self.shared.history.lock().seq()
    }

    /// Returns how long changes are gathered before they make a batch.
    pub(super) fn window(&self) -> Duration {
        self.shared.window
    }

    pub(super) fn forget(&self, name: &str) {
        self.shared.channels.lock().remove(name);
    }

    /// Makes a channel of the feed that was opened for `maker`.
    ///
    /// If nobody subscribes, it ends at `limits.unsubscribed_watch` or when `maker_gone` is
    /// cancelled.
    pub fn create(
        &self,
        maker: Who,
        target: Target,
        source: Arc<dyn Source>,
        feed: Box<dyn Feed>,
        maker_gone: CancellationToken,
    ) -> Ticket {
        let name: Arc<str> = format!("ahp-resource-watch:/{}", uuid::Uuid::new_v4()).into();
        let channel = Arc::new(Channel {
            name: name.clone(),
            target: Arc::new(target),
            source,
            views: Mutex::default(),
            keep_alive: Mutex::default(),
            watches: self.clone(),
        });
        let view = self.add_view(&channel, maker, feed);
        let weak = Arc::downgrade(&channel);
        self.shared.channels.lock().insert(name, weak.clone());

        // The lock is taken first, so that the task cannot clear the slot before it is filled.
        let mut keep_alive = channel.keep_alive.lock();
        let timeout = self.shared.unsubscribed_timeout;
        let expiry = tokio::spawn(async move {
            let _ = tokio::time::timeout(timeout, maker_gone.cancelled()).await;
            if let Some(channel) = weak.upgrade() {
                let expired = channel.keep_alive.lock().take();
                drop(expired);
            }
        });
        *keep_alive = Some(KeepAlive {
            _view: view.clone(),
            _expiry: AbortOnDropHandle::new(expiry),
        });
        Ticket {
            view,
            may_replay: true,
        }
    }

    fn add_view(&self, channel: &Arc<Channel>, who: Who, feed: Box<dyn Feed>) -> Arc<View> {
        let state = ViewState {
            id: next_id(),
            who,
            first_seq: self.seq(),
            channel: channel.name.clone(),
            root: channel.target.root.as_str().into(),
            sinks: Mutex::default(),
        };
        let view = View::start(self.clone(), channel.clone(), state, feed);

        let mut views = channel.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view));
        view
    }

    /// Takes `who` through the gate of a channel, and opens their view if they have none.
    ///
    /// Returns `None` if there is no such channel.
    pub async fn admit(&self, name: &str, who: &Who) -> Result<Option<Ticket>> {
        let found = self.shared.channels.lock().get(name).cloned();
        let Some(channel) = found.as_ref().and_then(Weak::upgrade) else {
            return Ok(None);
        };
        let reader = channel.source.admit(who).await?;
        let may_replay = reader.may_be_replayed_to(&channel.target.scope.root);

        // They are collected so that no view is dropped while the lock is held.
        let views: Vec<_> = channel
            .views
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let view = match views.into_iter().find(|view| view.state.who == *who) {
            Some(view) => view,
            None => {
                let feed = channel.source.open(reader.caller).await?;
                self.add_view(&channel, who.clone(), feed)
            }
        };
        Ok(Some(Ticket { view, may_replay }))
    }

    /// Subscribes `sink` to the tickets' channels.
    ///
    /// `respond` is called first, and `sink` gets every batch after the moment that it is told of.
    /// A client that reconnects gives the number that it has `last_seen`. Wherever it may have
    /// missed something that was not replayed, it is sent the root as updated.
    pub fn join(
        &self,
        tickets: &[Ticket],
        sink: &Arc<dyn Sink>,
        last_seen: Option<u64>,
        respond: impl FnOnce(Joined) -> Replay,
    ) -> Vec<Subscription> {
        let mut history = self.shared.history.lock();
        let replayed = tickets.iter().filter(|ticket| ticket.may_replay);
        let view_ids: Vec<_> = replayed.map(|ticket| ticket.view.state.id).collect();
        let replay = respond(Joined {
            seq: history.seq(),
            missed: last_seen.and_then(|last_seen| history.since(last_seen, &view_ids)),
        });

        let mut subscriptions = Vec::with_capacity(tickets.len());
        for Ticket { view, may_replay } in tickets {
            let id = next_id();
            view.state.sinks.lock().insert(id, sink.clone());
            view.channel.keep_alive.lock().take();

            if let Some(last_seen) = last_seen {
                // A view with no other subscriber has only just been opened.
                let is_new = view.state.sinks.lock().len() == 1;
                let was_replayed = *may_replay && replay == Replay::Sent;
                if !was_replayed || is_new || view.state.first_seq > last_seen {
                    let rescan = Changes::rescan(&view.state.root);
                    sink.deliver(&history.record(&view.state, rescan));
                }
            }
            subscriptions.push(Subscription {
                view: view.clone(),
                id,
            });
        }
        subscriptions
    }

    pub(super) fn publish(&self, view: &ViewState, changes: Changes) {
        let mut history = self.shared.history.lock();
        let batch = history.record(view, changes);
        for sink in view.sinks.lock().values() {
            sink.deliver(&batch);
        }
    }
}
