//! `subscribe`, `unsubscribe`, and the actions that a client sends.

use std::collections::HashMap;
use std::sync::Arc;

use ahp_types::errors::ahp_error_codes::SESSION_NOT_FOUND;
use alcove_core::resource::{Error, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::actions::{snapshot, watch_state};
use super::connection::{Connection, Responder};
use super::message::{Failure, Message, notification};
use super::params::is_root_channel;
use crate::watch::{Joined, Replay, Sink, Subscription, Ticket};

/// No channel of the host's has a longer name, so a longer one is not even recorded.
const MAX_CHANNEL: usize = 1024;

/// The echo of a refused action has no reservation, so a larger action gets none.
const MAX_ECHO: usize = 64 * 1024;

/// One connection's subscriptions. `limits.watches` bounds both them and the watches it makes.
pub(super) struct Subscriptions {
    limit: usize,
    /// It has a permit for each further watch that the connection may make.
    watch_permits: Arc<Semaphore>,
    by_channel: Mutex<HashMap<String, Slot>>,
}

enum Slot {
    /// The subscriber is still at the gate. The slot is there so that an `unsubscribe` which
    /// comes meanwhile is not lost.
    Pending,
    Active {
        _subscription: Subscription,
    },
}

impl Subscriptions {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            watch_permits: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))),
            by_channel: Mutex::default(),
        }
    }

    pub fn permit_for_watch(&self) -> Result<OwnedSemaphorePermit> {
        let permit = self.watch_permits.clone().try_acquire_owned();
        permit.map_err(|_| self.too_many())
    }

    pub fn clear(&self) {
        self.by_channel.lock().clear();
    }

    fn add_pending(&self, channel: &str) -> Result<()> {
        let mut by_channel = self.by_channel.lock();
        if by_channel.len() >= self.limit && !by_channel.contains_key(channel) {
            return Err(self.too_many());
        }
        by_channel
            .entry(channel.to_owned())
            .or_insert(Slot::Pending);
        Ok(())
    }

    fn remove(&self, channel: &str) {
        self.by_channel.lock().remove(channel);
    }

    fn too_many(&self) -> Error {
        let limit = self.limit;
        Error::busy(format!(
            "this connection has {limit} watches (limits.watches)"
        ))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChannelParams {
    channel: String,
    client_seq: Option<i64>,
    #[serde(default)]
    action: Value,
}

impl Connection {
    pub async fn root_state(&self) -> Value {
        let who = self.who();
        let call = self.host().call_if_signed_in(&who, &self.budget).await;
        json!({
            "agents": [],
            "activeSessions": 0,
            "config": { "schema": { "type": "object", "properties": {} }, "values": {} },
            "_meta": self.host().advertisement(&who, call.as_ref()).await,
        })
    }

    /// Asks for a ticket to a watch's channel. [`Connection::join`] must follow.
    pub async fn ticket(&self, channel: &str) -> Result<Ticket, Failure> {
        let unknown = || {
            let message = format!("there is no channel {channel:?}");
            Failure::protocol(SESSION_NOT_FOUND, message, None)
        };
        if channel.len() > MAX_CHANNEL {
            return Err(unknown());
        }

        self.subscriptions.add_pending(channel)?;
        let failure = match self.host().admit_subscriber(channel, &self.who()).await {
            Ok(Some(ticket)) => return Ok(ticket),
            Ok(None) => unknown(),
            Err(error) => error.into(),
        };
        self.subscriptions.remove(channel);
        Err(failure)
    }

    /// Subscribes to the tickets' channels, but for those that were unsubscribed from meanwhile.
    ///
    /// `respond` must queue the answer, so that it comes before any action of these channels.
    pub fn join(
        &self,
        mut tickets: Vec<Ticket>,
        last_seen: Option<u64>,
        respond: impl FnOnce(Joined) -> Replay,
    ) {
        let mut by_channel = self.subscriptions.by_channel.lock();
        tickets.retain(|ticket| {
            let is_pending = matches!(by_channel.get(ticket.channel()), Some(Slot::Pending));
            is_pending && !self.gone.is_cancelled()
        });

        let sink: Arc<dyn Sink> = self.outbox.clone();
        let subscriptions = self
            .host()
            .watches()
            .join(&tickets, &sink, last_seen, respond);
        for (ticket, _subscription) in tickets.iter().zip(subscriptions) {
            by_channel.insert(ticket.channel().to_owned(), Slot::Active { _subscription });
        }
    }

    pub async fn subscribe(self: &Arc<Self>, responder: Responder, message: &Message) {
        match message.params() {
            Ok(ChannelParams { channel, .. }) => {
                self.start(self.clone().subscribe_to(channel, responder))
                    .await;
            }
            Err(error) => responder.fail(error),
        }
    }

    async fn subscribe_to(self: Arc<Self>, channel: String, responder: Responder) {
        // The root channel sends no actions, so there is nothing to join.
        let mut tickets = Vec::new();
        let state = if is_root_channel(&channel) {
            self.root_state().await
        } else {
            let ticket = match self.ticket(&channel).await {
                Ok(ticket) => ticket,
                Err(failure) => return responder.fail(failure),
            };
            let state = watch_state(ticket.target());
            tickets.push(ticket);
            state
        };

        self.join(tickets, None, |joined| {
            responder.succeed(json!({ "snapshot": snapshot(&channel, state, joined.seq) }));
            Replay::NotSent
        });
    }

    /// Unknown and malformed notifications are ignored, as they have no answer.
    pub fn on_channel_notification(&self, message: &Message) {
        let Ok(params) = message.params::<ChannelParams>() else {
            return;
        };
        match message.method() {
            "unsubscribe" => self.subscriptions.remove(&params.channel),
            "action" => {
                self.relay.report_changes(&params.channel, &params.action);
            }
            "dispatchAction" => {
                let was_report = self.relay.report_changes(&params.channel, &params.action);
                if !was_report && message.json().len() <= MAX_ECHO {
                    self.reject_action(params);
                }
            }
            _ => {}
        }
    }

    /// A client applies its own action at once, and undoes it when it comes back rejected.
    fn reject_action(&self, params: ChannelParams) {
        let echo = json!({
            "channel": params.channel,
            "action": params.action,
            "serverSeq": self.host().watches().seq(),
            "origin": {
                "clientId": self.client_id.get(),
                "clientSeq": params.client_seq.unwrap_or(0),
            },
            "rejectionReason": "this host keeps no state that a client may change",
        });
        self.outbox.send(&notification("action", echo));
    }
}
