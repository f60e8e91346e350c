//! A client that publishes resources, as a store.
//!
//! The protocol has the host pass a call on, and its answer back, untouched. So this store does
//! not render the typed request again. It sends the params that the caller sent.
//! For a caller with rules by path, `published_confined` has its say first.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::CreateResourceWatchResult;
use alcove_core::resource::{
    Call, Caller, Change, ChangeKind, Description, Error, Feed, Operations, Reply, Result, Store,
    Uri, Verb,
};
use alcove_core::sync::{Inbox, Reserved};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::message::{Message, notification};
use super::published_confined::{ConfinedCall, Handling, UriParam};
use super::relay::publisher_failed;
use super::{Server, inline_if_small};
use crate::host::Publishers;

/// The name of a publisher's channel is kept for as long as the watch lives, so its answer must be
/// small.
const MAX_WATCH_ANSWER: usize = 16 * 1024;

/// One call as its caller sent it, ready to go to whichever client the router asks for.
#[derive(Clone)]
pub(super) struct Forwarder {
    server: Arc<Server>,
    original: Arc<OriginalCall>,
}

struct OriginalCall {
    method: String,
    /// It is taken when the call is sent, which ends its reservation on the caller's budget.
    message: Mutex<Option<Message>>,
    watch: OnceLock<SentWatch>,
}

/// A watch is sent again for each further reader, and always to the same connection.
struct SentWatch {
    publisher: Weak<Connection>,
    /// The publisher's [tenure](Connection::tenure) when it was first sent.
    tenure: CancellationToken,
    params: Bytes,
}

impl Forwarder {
    /// This does no work on the message, since its caller has not passed the gate yet.
    pub fn new(server: Arc<Server>, message: Message) -> Self {
        let original = OriginalCall {
            method: message.method().to_owned(),
            message: Mutex::new(Some(message)),
            watch: OnceLock::new(),
        };
        Self {
            server,
            original: Arc::new(original),
        }
    }
}

#[async_trait]
impl Publishers for Forwarder {
    async fn find(&self, uri: &Uri) -> Option<Arc<dyn Store>> {
        let publisher = match self.original.watch.get() {
            Some(watch) if watch.tenure.is_cancelled() => return None,
            Some(watch) => watch.publisher.upgrade()?,
            None => self.server.clients.publisher(uri).await?,
        };
        Some(Arc::new(PublishedStore {
            publisher,
            original: self.original.clone(),
        }))
    }
}

impl OriginalCall {
    async fn take_params(&self, uris: Vec<UriParam>) -> Result<Bytes> {
        if let Some(watch) = self.watch.get() {
            return Ok(watch.params.clone());
        }
        let message = self.message.lock().take();
        let message = message.ok_or_else(|| Error::failed("the call was relayed already"))?;
        inline_if_small(message.json().len(), move || {
            params_to_send(&message, &uris)
        })
        .await
    }
}

/// Returns the caller's params, with `uris` in the place of their own. They get a channel, since
/// the official Rust client refuses params that have none.
fn params_to_send(message: &Message, uris: &[UriParam]) -> Result<Bytes> {
    let texts: Result<Vec<_>, _> = uris.iter().map(|param| to_raw_value(&param.uri)).collect();
    let texts = texts.map_err(Error::failed)?;
    let channel = to_raw_value(ROOT_RESOURCE_URI).map_err(Error::failed)?;
    let mut params: BTreeMap<String, &RawValue> = message.params()?;
    params.insert("channel".to_owned(), &channel);
    for (param, text) in uris.iter().zip(&texts) {
        params.insert(param.name.to_owned(), text);
    }
    Ok(serde_json::to_vec(&params).map_err(Error::failed)?.into())
}

struct PublishedStore {
    publisher: Arc<Connection>,
    original: Arc<OriginalCall>,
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

    async fn perform(&self, call: &Call, uri: &Uri, mut verb: Verb) -> Result<Reply> {
        let mut judged_uris = Vec::new();
        if call.caller.access().has_path_rules(uri.scheme()) {
            let publisher = &self.publisher;
            let confined = ConfinedCall {
                publisher,
                call,
                uri,
            };
            match Box::pin(confined.handle(&mut verb)).await? {
                Handling::Answered(reply) => return Ok(reply),
                Handling::Relay(uris) => judged_uris = uris,
            }
        }

        let is_watch = matches!(verb, Verb::Watch(_));
        // A write's data is in the params too, and need not be held twice.
        drop(verb);

        let tenure = self.publisher.tenure();
        let params = self.original.take_params(judged_uris).await?;
        if is_watch {
            self.original.watch.get_or_init(|| SentWatch {
                publisher: Arc::downgrade(&self.publisher),
                tenure: tenure.clone(),
                params: params.clone(),
            });
        }

        let answer = self
            .publisher
            .request(&self.original.method, params)
            .await?;
        if is_watch {
            let publisher = self.publisher.clone();
            let feed = PublishedFeed::open(publisher, tenure, &answer, uri.clone()).await?;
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
    /// The publisher's [tenure](Connection::tenure), with which the feed ends.
    tenure: CancellationToken,
    channel: String,
    inbox: Arc<Inbox<Change>>,
    root: Uri,
}

impl PublishedFeed {
    /// `answer` is the publisher's to `createResourceWatch`.
    async fn open(
        publisher: Arc<Connection>,
        tenure: CancellationToken,
        answer: &Message,
        root: Uri,
    ) -> Result<Self> {
        let no_channel = || publisher_failed("named no channel");
        if answer.json().len() > MAX_WATCH_ANSWER {
            return Err(no_channel());
        }
        let CreateResourceWatchResult { channel } = answer.params().map_err(|_| no_channel())?;

        let inbox = Arc::new(Inbox::default());
        publisher.relay.add_watch(&channel, inbox.clone());
        let feed = Self {
            publisher,
            tenure,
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
        self.tenure.is_cancelled()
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
