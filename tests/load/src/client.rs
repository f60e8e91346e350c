//! A blocking client of the Agent Host Protocol, which checks that each call is answered exactly
//! once.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::call::Call;
use crate::socket::{Endpoint, Socket, text_frame};
use crate::{Result, ensure};

/// An initialized connection to a host.
pub struct Client {
    pub socket: Socket,
    /// The id of the latest call. Ids count up from 1.
    last_id: u64,
    /// The ids of the calls that have no response yet.
    pending_ids: HashSet<u64>,
    /// The notifications that have arrived and that nobody has looked at, oldest first.
    notifications: VecDeque<Value>,
}

impl Client {
    /// Connects, and calls `initialize` with a client id that no other client has.
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        static NEXT_CLIENT_NUMBER: AtomicU64 = AtomicU64::new(0);

        let number = NEXT_CLIENT_NUMBER.fetch_add(1, Relaxed);
        let client_id = format!("load-{}-{number}", std::process::id());
        let mut client = Self {
            socket: Socket::open(endpoint)?,
            last_id: 0,
            pending_ids: HashSet::new(),
            notifications: VecDeque::new(),
        };
        client.call(&Call::initialize(&client_id))?;
        Ok(client)
    }

    /// Returns the id of the latest call.
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// Gives `call` the next id, marks it as pending, and returns its frame for the caller to send.
    pub fn prepare_frame(&mut self, call: &Call) -> Vec<u8> {
        self.last_id += 1;
        self.pending_ids.insert(self.last_id);
        text_frame(&call.to_json(self.last_id))
    }

    /// Sends the calls in one write, without waiting for their responses.
    pub fn send(&mut self, calls: &[Call]) -> Result {
        let frames: Vec<_> = calls.iter().map(|call| self.prepare_frame(call)).collect();
        self.socket.send(&frames.concat())?;
        Ok(())
    }

    /// Parses a message from the host. A response is returned, and a notification is queued.
    ///
    /// Fails on a response to a call that is not pending.
    pub fn handle_message(&mut self, message: &[u8]) -> Result<Option<Value>> {
        let message: Value = serde_json::from_slice(message)?;
        if message.get("method").is_some() {
            self.notifications.push_back(message);
            return Ok(None);
        }

        let was_pending = match message["id"].as_u64() {
            Some(id) => self.pending_ids.remove(&id),
            None => false,
        };
        ensure!(
            was_pending,
            "the call {} was answered twice, or never made",
            message["id"]
        );
        Ok(Some(message))
    }

    /// Waits for one message, and returns it if it is a response.
    fn receive(&mut self) -> Result<Option<Value>> {
        let mut message = Vec::new();
        self.socket.receive(&mut message)?;
        self.handle_message(&message)
    }

    /// Waits for whichever response comes first.
    pub fn next_response(&mut self) -> Result<Value> {
        loop {
            if let Some(response) = self.receive()? {
                return Ok(response);
            }
        }
    }

    /// Waits for the responses to all pending calls, and returns them in the order of the calls.
    pub fn pending_responses(&mut self) -> Result<Vec<Value>> {
        let mut responses = Vec::new();
        while !self.pending_ids.is_empty() {
            responses.push(self.next_response()?);
        }
        responses.sort_by_key(|response| response["id"].as_u64());
        Ok(responses)
    }

    /// Waits for the responses to `calls`, which must be all that are pending, and checks each.
    pub fn check_responses(&mut self, calls: &[Call]) -> Result {
        let responses = self.pending_responses()?;
        for (call, response) in calls.iter().zip(responses) {
            call.check(&response)?;
        }
        Ok(())
    }

    /// Sends the calls together, and checks each response.
    pub fn call_all(&mut self, calls: &[Call]) -> Result {
        self.send(calls)?;
        self.check_responses(calls)
    }

    /// Makes a call, and returns its whole response without checking it.
    pub fn call_unchecked(&mut self, call: &Call) -> Result<Value> {
        self.send(std::slice::from_ref(call))?;
        let mut responses = self.pending_responses()?;
        Ok(responses.pop().unwrap_or_default())
    }

    /// Makes a call, checks its response, and returns the response's `result`.
    pub fn call(&mut self, call: &Call) -> Result<Value> {
        let mut response = self.call_unchecked(call)?;
        call.check(&response)?;
        Ok(response["result"].take())
    }

    /// Creates a recursive watch, subscribes to it, and returns its channel.
    pub fn watch(&mut self, uri: &str) -> Result<Value> {
        let channel = self.call(&Call::create_watch(uri))?["channel"].take();
        self.call(&Call::subscribe(&channel))?;
        Ok(channel)
    }

    /// Creates `count` recursive watches on one URI together, and subscribes to them.
    pub fn watch_many(&mut self, uri: &str, count: usize) -> Result {
        let create = Call::create_watch(uri);
        self.send(&vec![create.clone(); count])?;

        let mut subscriptions = Vec::new();
        for response in self.pending_responses()? {
            create.check(&response)?;
            subscriptions.push(Call::subscribe(&response["result"]["channel"]));
        }
        self.call_all(&subscriptions)
    }

    /// Sends `unsubscribe`, which is a notification and so has no response to wait for.
    pub fn unsubscribe(&mut self, channel: &Value) -> Result {
        let message = json!({
            "jsonrpc": "2.0",
            "method": "unsubscribe",
            "params": { "channel": channel },
        });
        self.socket.send(&text_frame(&message.to_string()))?;
        Ok(())
    }

    /// Drops the queued notifications, so that an earlier change is not taken for the next one.
    pub fn clear_notifications(&mut self) {
        self.notifications.clear();
    }

    /// Waits for a watch to report a change to one of `uris`, and drops all notifications up to and
    /// including that one.
    pub fn wait_for_change(&mut self, uris: &[&str]) -> Result {
        loop {
            while let Some(notification) = self.notifications.pop_front() {
                if reports_change(&notification, uris) {
                    return Ok(());
                }
            }
            if let Err(error) = self.receive() {
                return Err(format!("no change to {} was reported: {error}", uris[0]).into());
            }
        }
    }
}

/// Returns whether `notification` is a batch of changes that names one of `uris`.
fn reports_change(notification: &Value, uris: &[&str]) -> bool {
    let Some(changes) = notification["params"]["action"]["changes"]["items"].as_array() else {
        return false;
    };
    changes
        .iter()
        .any(|change| uris.iter().any(|uri| change["uri"] == *uri))
}
