//! The host's requests to a client that publishes resources, and what that client sends back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use alcove_core::resource::{Change, Changed, Error, RelayedError, Result, Uri};
use alcove_core::sync::Inbox;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::connection::Connection;
use super::message::{Body, Message, request_head};
use super::outbox::PayloadMessage;
use super::payload::Payload;

/// A publisher's error is passed on without a reservation, so it must be small.
const MAX_ERROR: usize = 16 * 1024;

/// The host's side of its requests to one client.
#[derive(Default)]
pub(super) struct Relay {
    last_id: AtomicU64,
    /// Where each answer goes, by the id of its request.
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Message>>>>,
    /// Where reported changes go, by the client's own name for the channel. The client may give
    /// two watches the same name.
    watches: Mutex<HashMap<String, Vec<Arc<Inbox<Change>>>>>,
}

impl Relay {
    /// Returns the id for a new request, and where its answer will come.
    fn expect_answer(&self) -> (u64, oneshot::Receiver<Result<Message>>) {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let (sender, receiver) = oneshot::channel();

        let mut waiting = self.waiting.lock();
        // Requests that timed out are dropped only when the map would grow, to spread the cost.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|_, sender| !sender.is_closed());
        }
        waiting.insert(id, sender);
        (id, receiver)
    }

    /// Hands an answer to whoever waits for it. One that nobody waits for is dropped.
    pub fn complete(&self, id: &str, answer: Result<Message>) {
        if let Ok(id) = id.parse()
            && let Some(sender) = self.waiting.lock().remove(&id)
        {
            let _ = sender.send(answer);
        }
    }

    /// Whether any call is waiting for this client's answer.
    pub fn is_awaited(&self) -> bool {
        self.waiting
            .lock()
            .values()
            .any(|sender| !sender.is_closed())
    }

    pub fn add_watch(&self, channel: &str, inbox: Arc<Inbox<Change>>) {
        let mut watches = self.watches.lock();
        watches.entry(channel.to_owned()).or_default().push(inbox);
    }

    /// Calls `on_last` if no other watch has this channel. That happens under the lock, so it comes
    /// before anything that a new watch of the same name does.
    pub fn remove_watch(&self, channel: &str, inbox: &Arc<Inbox<Change>>, on_last: impl FnOnce()) {
        let mut watches = self.watches.lock();
        let Some(inboxes) = watches.get_mut(channel) else {
            return;
        };
        inboxes.retain(|other| !Arc::ptr_eq(other, inbox));
        if inboxes.is_empty() {
            watches.remove(channel);
            on_last();
        }
    }

    /// Passes on the changes that the client reports in `action`.
    ///
    /// Returns false if that is no report for a watch which this client was asked for.
    pub fn report_changes(&self, channel: &str, action: &Value) -> bool {
        if action["type"] != "resourceWatch/changed" {
            return false;
        }
        let Some(inboxes) = self.watches.lock().get(channel).cloned() else {
            return false;
        };

        let Ok(items) = Vec::<Changed>::deserialize(&action["changes"]["items"]) else {
            for inbox in &inboxes {
                inbox.mark_lost();
            }
            return true;
        };
        for item in items {
            let uri = Uri::parse(&item.uri);
            for inbox in &inboxes {
                match &uri {
                    Ok(uri) => inbox.push(Change::new(uri.clone(), item.kind), item.uri.len()),
                    Err(_) => inbox.mark_lost(),
                }
            }
        }
        true
    }

    /// Makes each watch on this client report its root, since changes may have been missed.
    pub fn mark_changes_lost(&self) {
        for inbox in self.watches.lock().values().flatten() {
            inbox.mark_lost();
        }
    }
}

impl Connection {
    /// Sends this client a request, and returns its answer if that is a result.
    pub async fn request(&self, method: &str, params: Bytes) -> Result<Message> {
        if !self.is_signed_in().await {
            return Err(publisher_failed("is no longer signed in"));
        }
        let tenure = self.tenure();
        let reservation = self.budget.try_reserve(params.len())?;
        let (id, answer) = self.relay.expect_answer();
        self.outbox.send_request(PayloadMessage {
            head: request_head(id, method),
            payload: Payload::verbatim(params),
            tail: "}",
            reservation,
        });

        let timeout = self.host().limits().relay;
        let answer = tokio::select! {
            biased;
            Ok(answer) = answer => answer?,
            () = tenure.cancelled() => return Err(publisher_failed("has left")),
            () = tokio::time::sleep(timeout.0) => {
                return Err(Error::timed_out(format!(
                    "the client that publishes it was silent for {timeout} (limits.relay)"
                )));
            }
        };
        match answer.body {
            Body::Error(_) => Err(error_in(&answer)),
            _ => Ok(answer),
        }
    }
}

/// What an error must have. Its `data` is passed on unread, whatever that holds.
#[derive(Deserialize)]
struct ErrorObject {
    code: i32,
    #[serde(rename = "message")]
    _message: String,
}

fn error_in(answer: &Message) -> Error {
    if answer.json().len() <= MAX_ERROR
        && let Ok(ErrorObject { code, .. }) = answer.params()
    {
        let json = answer.json().to_owned();
        return RelayedError { code, json }.into();
    }
    publisher_failed("gave a malformed or oversized error")
}

pub(super) fn publisher_failed(what: &str) -> Error {
    Error::failed(format!("the client that publishes it {what}"))
}
