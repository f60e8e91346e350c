//! `subscribe`, `unsubscribe`, and the actions that a client sends.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::{Connection, Responder};
use super::message::{Failure, Message, NO_SESSION, notification};
use super::params::is_root_channel;
use crate::watch::{Joined, Sink, Subscription, Ticket};
use alcove_core::resource::{Error, Result};

const MAX_CHANNEL: usize = 1024;
/// A refused action is echoed only up to this size.
const MAX_ECHO: usize = 64 * 1024;

pub(super) struct Subscriptions {
    limit: usize,
    /// For the watches that this connection makes.
    places: Arc<Semaphore>,
    /// None while it is being admitted, so that an `unsubscribe` meanwhile is not lost.
    held: Mutex<HashMap<String, Option<Subscription>>>,
}

impl Subscriptions {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            places: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))),
            held: Mutex::default(),
        }
    }

    fn too_many(&self) -> Error {
        Error::failed(format!(
            "this connection has {} watches (limits.watches)",
            self.limit
        ))
    }

    pub fn place_for_watch(&self) -> Result<OwnedSemaphorePermit> {
        self.places
            .clone()
            .try_acquire_owned()
            .map_err(|_| self.too_many())
    }

    fn intend(&self, channel: &str) -> Result<()> {
        let mut held = self.held.lock();
        if held.len() >= self.limit && !held.contains_key(channel) {
            return Err(self.too_many());
        }
        held.entry(channel.to_owned()).or_default();
        Ok(())
    }

    pub fn clear(&self) {
        self.held.lock().clear();
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnChannel {
    channel: String,
    client_seq: Option<i64>,
    #[serde(default)]
    action: Value,
}

impl Connection {
    pub fn root_state(&self) -> Value {
        let config = json!({ "schema": { "type": "object", "properties": {} }, "values": {} });
        json!({ "agents": [], "activeSessions": 0, "config": config, "_meta": self.host().advertisement(&self.who()) })
    }

    /// Leave to join a watch's channel, which must be followed by [`Connection::join`].
    pub async fn ticket(&self, channel: &str) -> Result<Ticket, Failure> {
        let unknown = || {
            Failure::coded(
                NO_SESSION,
                format_args!("there is no channel {channel:?}"),
                None,
            )
        };
        if channel.len() > MAX_CHANNEL {
            return Err(unknown());
        }
        self.subscriptions.intend(channel)?;
        let who = self.who();
        let admitted = self.host().0.watches.admit(channel, &who).await;
        let admitted = admitted.inspect_err(|error| {
            self.host()
                .audit(&who, "watch", false, &channel, error.kind().code())
        });
        admitted
            .map_err(Failure::from)
            .and_then(|ticket| ticket.ok_or_else(unknown))
            .inspect_err(|_| _ = self.subscriptions.held.lock().remove(channel))
    }

    /// `answer` must queue the answer, so that it comes before any action of these channels.
    pub fn join(
        &self,
        mut tickets: Vec<Ticket>,
        seen: Option<u64>,
        answer: impl FnOnce(Joined) -> bool,
    ) {
        let mut held = self.subscriptions.held.lock();
        tickets.retain(|ticket| {
            matches!(held.get(ticket.channel()), Some(None)) && !self.gone.is_cancelled()
        });
        let subscriptions = self.host().0.watches.join(
            &tickets,
            &(self.outbox.clone() as Arc<dyn Sink>),
            seen,
            answer,
        );
        held.extend(
            tickets
                .iter()
                .zip(subscriptions)
                .map(|(ticket, subscription)| (ticket.channel().to_owned(), Some(subscription))),
        );
    }

    pub async fn subscribe(self: &Arc<Self>, owed: Responder, message: &Message) {
        let channel = match message.params() {
            Ok(OnChannel { channel, .. }) => channel,
            Err(error) => return owed.settle(Err(error.into())),
        };
        let connection = self.clone();
        self.start(async move {
            let (tickets, state) = match if is_root_channel(&channel) {
                None
            } else {
                Some(connection.ticket(&channel).await)
            } {
                None => (Vec::new(), connection.root_state()),
                Some(Ok(ticket)) => Some(ticket.state())
                    .map(|state| (vec![ticket], state))
                    .unwrap_or_default(),
                Some(Err(failure)) => return owed.settle(Err(failure)),
            };
            connection.join(tickets, None, |joined| {
                owed.settle(Ok(
                    json!({ "snapshot": snapshot(&channel, state, joined.seq) }),
                ));
                false
            });
        })
        .await;
    }

    /// Unknown and malformed notifications are ignored, as they have no answer.
    pub fn notified(&self, message: &Message, is_readable: bool) {
        if !is_readable {
            // It may have been a report of changes.
            return self.relay.lose_track();
        }
        let Ok(OnChannel {
            channel,
            client_seq,
            action,
        }) = message.params()
        else {
            return;
        };
        match message.method() {
            "unsubscribe" => _ = self.subscriptions.held.lock().remove(&channel),
            "action" => _ = self.relay.report(&channel, &action),
            "dispatchAction"
                if !self.relay.report(&channel, &action) && message.json().len() <= MAX_ECHO =>
            {
                let echo = json!({
                    "channel": channel, "action": action, "serverSeq": self.host().0.watches.seq(),
                    "origin": { "clientId": self.client_id.get(), "clientSeq": client_seq.unwrap_or(0) },
                    "rejectionReason": "this host keeps no state that a client may change",
                });
                self.outbox.send(&notification("action", &echo.to_string()));
            }
            _ => {}
        }
    }
}

pub(super) fn snapshot(channel: &str, state: Value, seq: u64) -> Value {
    json!({ "resource": channel, "state": state, "fromSeq": seq })
}
