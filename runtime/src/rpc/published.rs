//! A client that publishes resources, as a store.
//!
//! The protocol has the host pass a call on, and its answer back, untouched. So this store does
//! not render the typed request again. It sends the params that the caller sent.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::CreateResourceWatchResult;
use alcove_core::resource::{
    Call, Caller, Change, ChangeKind, Description, Error, Feed, Operations, Reply, Result, Store,
    Uri, Verb,
};
use alcove_core::sync::{Inbox, Reserved};
use async_trait::async_trait;
use bytes::Bytes;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::Server;
use super::connection::Connection;
use super::message::{Message, notification};
use super::relay::publisher_failed;
use crate::host::Publishers;

/// The name of a publisher's channel is kept for as long as the watch lives, so its answer must be
/// small.
const MAX_WATCH_ANSWER: usize = 16 * 1024;

/// One call as its caller sent it, ready to go to whichever client the router asks for.
#[derive(Clone)]
pub(super) struct Forwarder {
    server: Arc<Server>,
    method: String,
    params: Bytes,
}

impl Forwarder {
    /// It takes a while for a large message.
    pub fn new(server: Arc<Server>, message: &Message) -> Result<Self> {
        // The official Rust client refuses params that have no channel.
        let channel = to_raw_value(ROOT_RESOURCE_URI).map_err(Error::failed)?;
        let mut params: BTreeMap<String, &RawValue> = message.params()?;
        params.insert("channel".to_owned(), &channel);

        Ok(Self {
            server,
            method: message.method().to_owned(),
            params: serde_json::to_vec(&params).map_err(Error::failed)?.into(),
        })
    }
}

#[async_trait]
impl Publishers for Forwarder {
    async fn find(&self, uri: &Uri) -> Option<Arc<dyn Store>> {
        Some(Arc::new(PublishedStore {
            publisher: self.server.clients.publisher(uri).await?,
            forwarded: self.clone(),
        }))
    }
}

struct PublishedStore {
    publisher: Arc<Connection>,
    forwarded: Forwarder,
}

#[async_trait]
impl Store for PublishedStore {
    /// Only the client knows what it has, and it answers for itself.
    fn description(&self) -> Arc<Description> {
        static EVERYTHING: LazyLock<Arc<Description>> = LazyLock::new(|| {
            Arc::new(Description {
                operations: Operations::all(),
                ..Description::default()
            })
        });
        EVERYTHING.clone()
    }

    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply> {
        let is_watch = matches!(verb, Verb::Watch(_));
        // A write's data is in the params too, and need not be held twice.
        drop(verb);

        let Forwarder { method, params, .. } = &self.forwarded;
        let answer = self.publisher.request(method, params.clone()).await?;
        if is_watch {
            let feed = PublishedFeed::open(self.publisher.clone(), &answer, uri.clone()).await?;
            return Ok(Reply::Feed(Box::new(feed)));
        }

        let reservation = call.budget.try_reserve(answer.json().len())?;
        let value = answer.json().into();
        Ok(Reply::Relayed(Reserved { value, reservation }))
    }
}

/// The changes that a publisher reports on one of its own channels.
struct PublishedFeed {
    publisher: Arc<Connection>,
    channel: String,
    inbox: Arc<Inbox<Change>>,
    root: Uri,
}

impl PublishedFeed {
    /// `answer` is the publisher's to `createResourceWatch`.
    async fn open(publisher: Arc<Connection>, answer: &Message, root: Uri) -> Result<Self> {
        let no_channel = || publisher_failed("named no channel");
        if answer.json().len() > MAX_WATCH_ANSWER {
            return Err(no_channel());
        }
        let CreateResourceWatchResult { channel } = answer.params().map_err(|_| no_channel())?;

        let inbox = Arc::new(Inbox::default());
        publisher.relay.add_watch(&channel, inbox.clone());
        let feed = Self {
            publisher,
            channel,
            inbox,
            root,
        };

        // Some clients report only to a subscriber, and others do not know the method.
        let params = json!({ "channel": feed.channel }).to_string();
        let _ = feed.publisher.request("subscribe", params.into()).await;
        // If it left before the watch was added, nothing else would wake the feed.
        if feed.is_over() {
            feed.inbox.mark_lost();
        }
        Ok(feed)
    }
}

#[async_trait]
impl Feed for PublishedFeed {
    async fn ready(&mut self) {
        self.inbox.ready().await;
    }

    async fn take(&mut self, _reader: &Caller) -> Vec<Change> {
        let taken = self.inbox.take();
        let mut changes = taken.items;
        if self.is_over() {
            changes.push(Change::new(self.root.clone(), ChangeKind::Deleted));
        } else if taken.lost {
            changes.push(Change::rescan(&self.root));
        }
        changes
    }

    fn withhold(&mut self) {
        self.inbox.withhold();
    }

    fn is_over(&self) -> bool {
        self.publisher.gone.is_cancelled()
    }
}

impl Drop for PublishedFeed {
    fn drop(&mut self) {
        let unsubscribe = || {
            let params = json!({ "channel": self.channel });
            self.publisher
                .outbox
                .send(&notification("unsubscribe", params));
        };
        self.publisher
            .relay
            .remove_watch(&self.channel, &self.inbox, unsubscribe);
    }
}
