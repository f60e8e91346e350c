//! Resources that a client publishes: calls go to it, and its answers come back as they are.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::ROOT_CHANNEL;
use super::connection::{Connection, LARGE};
use super::message::{Body, Failure, Message, notification};
use super::payload::Payload;
use super::resources::Outcome;
use crate::host::{Host, Request};
use crate::watch::{Source, Target};
use alcove_core::resource::{Call, Caller, Change, ChangeKind, Error, Feed, Result, Scope, Uri};
use alcove_core::sync::{ConnectionBudget, Inbox, blocking};
use alcove_storage::access::Who;

/// An error is sent without a reservation.
const MAX_ERROR: usize = 16 * 1024;
const MAX_CHANNEL: usize = 16 * 1024;

/// The host's side of its calls to one client.
#[derive(Default)]
pub(super) struct Relay {
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Message>>>>,
    /// By the client's own name for the channel, which two watches may share.
    watches: Mutex<HashMap<String, Vec<Arc<Inbox<Change>>>>>,
}

#[derive(Deserialize)]
struct Reported {
    uri: String,
    #[serde(rename = "type")]
    kind: ChangeKind,
}

impl Relay {
    pub fn settle(&self, id: u64, answer: Result<Message>) {
        if let Some(caller) = self.waiting.lock().remove(&id) {
            let _ = caller.send(answer);
        }
    }

    pub fn is_awaited(&self) -> bool {
        self.waiting
            .lock()
            .values()
            .any(|caller| !caller.is_closed())
    }

    /// False if `channel` is no watch that this client was asked for.
    pub fn report(&self, channel: &str, action: &Value) -> bool {
        let Some(inboxes) = self
            .watches
            .lock()
            .get(channel)
            .filter(|_| action["type"] == "resourceWatch/changed")
            .cloned()
        else {
            return false;
        };
        match Vec::<Reported>::deserialize(&action["changes"]["items"]) {
            Ok(items) => {
                for item in items {
                    let change = Uri::parse(&item.uri).map(|uri| Change::new(uri, item.kind));
                    for inbox in &inboxes {
                        change.clone().map_or_else(
                            |_| inbox.mark_lost(),
                            |change| inbox.push(change, item.uri.len()),
                        );
                    }
                }
            }
            Err(_) => inboxes.iter().for_each(|inbox| inbox.mark_lost()),
        }
        true
    }

    /// Each watch reports its root, which is all that is left to say.
    pub fn lose_track(&self) {
        self.watches
            .lock()
            .values()
            .flatten()
            .for_each(|inbox| inbox.mark_lost());
    }
}

impl Connection {
    /// Sends a request to this client, and gives its successful answer.
    async fn ask(&self, method: &str, params: Vec<u8>) -> Result<Message, Failure> {
        if !self.is_signed_in().await {
            return Err(
                Error::failed("the client that publishes it is no longer signed in").into(),
            );
        }
        let (id, (sender, answer)) = (
            self.relay.last_id.fetch_add(1, Relaxed) + 1,
            oneshot::channel(),
        );
        let (reservation, patience) = (
            self.budget.try_reserve(params.len())?,
            self.host().limits().relay,
        );
        {
            let mut waiting = self.relay.waiting.lock();
            if waiting.len() == waiting.capacity() {
                waiting.retain(|_, sender| !sender.is_closed());
            }
            waiting.insert(id, sender);
        }
        self.outbox.request_in_parts(
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":"#),
            Payload::verbatim(params),
            "}",
            reservation,
        );
        let answer = tokio::select! {
            biased;
            Ok(answer) = answer => answer,
            () = self.gone.cancelled() => Err(Error::failed("the client that publishes it has left")),
            () = tokio::time::sleep(patience.0) => Err(Error::failed(format!("the client that publishes it was silent for {patience} (limits.relay)"))),
        }?;
        #[derive(Deserialize)]
        struct WellFormed {
            #[serde(rename = "code")]
            _code: i32,
            #[serde(rename = "message")]
            _message: String,
        }
        match answer.body {
            Body::Error(_)
                if answer.json().len() <= MAX_ERROR && answer.params::<WellFormed>().is_ok() =>
            {
                Err(Failure::Verbatim(answer.json().to_owned()))
            }
            Body::Error(_) => Err(Error::failed(
                "the client that publishes it gave a malformed or oversized error",
            )
            .into()),
            _ => Ok(answer),
        }
    }

    pub async fn relay_to(
        &self,
        owner: Arc<Connection>,
        who: Who,
        call: &Call,
        request: Request,
        watch: Option<(Target, OwnedSemaphorePermit)>,
        message: Message,
    ) -> Result<Outcome, Failure> {
        let (host, operation, changes, uris) = (
            self.host(),
            request.operation(),
            request.changes(),
            request.to_string(),
        );
        let relay = async move {
            host.admit(call, operation, request.uri()).await?;
            if let Request::Write { uri, write } = &request {
                host.limits().check_resource(uri, write.data.len() as u64)?;
            }
            drop(request);
            let (method, is_large) = (message.method().to_owned(), message.json().len() > LARGE);
            let params = if is_large {
                blocking(move || with_channel(&message)).await?
            } else {
                with_channel(&message)?
            };
            if let Some((target, _place)) = watch {
                let (scope, budget) = (target.scope.clone(), self.budget.clone());
                let source = Published {
                    host: host.clone(),
                    owner: Arc::downgrade(&owner),
                    scope,
                    params,
                    budget,
                    _place,
                };
                let feed = source.watch().await?;
                let ticket = host.0.watches.create(
                    who,
                    target,
                    Arc::new(source),
                    feed,
                    self.gone.clone().cancelled_owned(),
                );
                return Ok(Outcome::Small(json!({ "channel": ticket.channel() })));
            }
            let answer = owner.ask(&method, params).await?;
            let reservation = self.budget.try_reserve(answer.json().len())?;
            Ok(Outcome::Parts(
                String::new(),
                Payload::verbatim(answer.json().into()),
                "}",
                reservation,
            ))
        };
        let outcome = relay.await;
        host.audit(
            &call.caller,
            operation.as_str(),
            changes,
            &uris,
            outcome.as_ref().err().map_or(0, Failure::code),
        );
        outcome
    }
}

/// The Rust client refuses params without one.
fn with_channel(message: &Message) -> Result<Vec<u8>> {
    let channel = serde_json::value::to_raw_value(ROOT_CHANNEL).map_err(Error::failed)?;
    let mut params: BTreeMap<String, &RawValue> = message.params()?;
    params.insert("channel".to_owned(), &channel);
    serde_json::to_vec(&params).map_err(Error::failed)
}

/// A client as the source of a watch channel.
struct Published {
    host: Host,
    owner: Weak<Connection>,
    scope: Arc<Scope>,
    params: Vec<u8>,
    budget: ConnectionBudget,
    _place: OwnedSemaphorePermit,
}

impl Published {
    async fn watch(&self) -> Result<Box<dyn Feed>, Failure> {
        #[derive(Deserialize)]
        struct Created {
            channel: String,
        }
        let owner = self
            .owner
            .upgrade()
            .ok_or_else(|| Error::failed("the client that publishes it has left"))?;
        let answer = owner
            .ask("createResourceWatch", self.params.clone())
            .await?;
        let created = (answer.json().len() <= MAX_CHANNEL)
            .then(|| answer.params().ok())
            .flatten();
        let Created { channel } = created
            .ok_or_else(|| Error::failed("the client that publishes it named no channel"))?;
        let inbox = Arc::new(Inbox::default());
        owner
            .relay
            .watches
            .lock()
            .entry(channel.clone())
            .or_default()
            .push(inbox.clone());
        let feed = PublishedFeed {
            owner: owner.clone(),
            channel,
            inbox,
            root: self.scope.root.clone(),
        };
        // Some clients report only to a subscriber, and others do not know the method.
        let _ = owner
            .ask(
                "subscribe",
                json!({ "channel": feed.channel }).to_string().into(),
            )
            .await;
        if owner.gone.is_cancelled() {
            feed.inbox.mark_lost();
        }
        Ok(Box::new(feed))
    }
}

#[async_trait]
impl Source for Published {
    async fn admit(&self, who: &Who) -> Result<Caller> {
        self.host
            .admit_watcher(who, &self.scope, &self.budget)
            .await
    }

    async fn open(&self, _reader: Caller) -> Result<Box<dyn Feed>> {
        self.watch().await.map_err(|failure| match failure {
            Failure::Ours(error) => error,
            Failure::Verbatim(error) => {
                Error::failed(format!("the client that publishes it refused: {error}"))
            }
        })
    }
}

struct PublishedFeed {
    owner: Arc<Connection>,
    channel: String,
    inbox: Arc<Inbox<Change>>,
    root: Uri,
}

#[async_trait]
impl Feed for PublishedFeed {
    async fn ready(&mut self) {
        self.inbox.ready().await;
    }

    async fn take(&mut self, _reader: &Caller) -> Vec<Change> {
        let (mut changes, lost) = self.inbox.take();
        let last_word = if self.is_over() {
            ChangeKind::Deleted
        } else {
            ChangeKind::Updated
        };
        changes.extend((lost || self.is_over()).then(|| Change::new(self.root.clone(), last_word)));
        changes
    }

    fn withhold(&mut self) {
        self.inbox.withhold();
    }

    fn is_over(&self) -> bool {
        self.owner.gone.is_cancelled()
    }
}

impl Drop for PublishedFeed {
    fn drop(&mut self) {
        let mut watches = self.owner.relay.watches.lock();
        let others = watches.entry(self.channel.clone()).or_default();
        others.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if others.is_empty() {
            watches.remove(&self.channel);
            self.owner.outbox.send(&notification(
                "unsubscribe",
                &json!({ "channel": self.channel }).to_string(),
            ));
        }
    }
}
