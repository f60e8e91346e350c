//! A client of the Agent Host Protocol, which insists that each call is answered exactly once.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::call::Call;
use crate::socket::{Endpoint, Socket, text_frame};
use crate::{Result, ensure};

pub struct Client {
    pub socket: Socket,
    last_id: u64,
    unanswered: HashSet<u64>,
    notifications: VecDeque<Value>,
}

impl Client {
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        static CLIENTS: AtomicU64 = AtomicU64::new(0);
        let id = format!(
            "load-{}-{}",
            std::process::id(),
            CLIENTS.fetch_add(1, Relaxed)
        );
        let socket = Socket::open(endpoint)?;
        let mut client = Self {
            socket,
            last_id: 0,
            unanswered: HashSet::new(),
            notifications: VecDeque::new(),
        };
        client.call(&Call::initialize(&id))?;
        Ok(client)
    }

    /// The frame of a call, which from now on is owed an answer.
    pub fn prepare(&mut self, call: &Call) -> Vec<u8> {
        self.last_id += 1;
        self.unanswered.insert(self.last_id);
        text_frame(&call.message(self.last_id))
    }

    /// Parses a message, and gives it back if it is an answer.
    pub fn accept(&mut self, message: &[u8]) -> Result<Option<Value>> {
        let message: Value = serde_json::from_slice(message)?;
        if message.get("method").is_some() {
            self.notifications.push_back(message);
            return Ok(None);
        }
        let is_owed = message["id"]
            .as_u64()
            .is_some_and(|id| self.unanswered.remove(&id));
        ensure!(
            is_owed,
            "the call {} was answered twice, or never made",
            message["id"]
        );
        Ok(Some(message))
    }

    fn receive(&mut self) -> Result<Option<Value>> {
        let mut message = Vec::new();
        self.socket.receive(&mut message)?;
        self.accept(&message)
    }

    pub fn send(&mut self, calls: &[Call]) -> Result {
        let frames: Vec<_> = calls.iter().map(|call| self.prepare(call)).collect();
        Ok(self.socket.send(&frames.concat())?)
    }

    /// Waits for whichever answer comes first.
    pub fn next_answer(&mut self) -> Result<Value> {
        loop {
            if let Some(answer) = self.receive()? {
                return Ok(answer);
            }
        }
    }

    /// The id of the latest call.
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// Waits for all that are owed, and gives them in the order of the calls.
    pub fn answers(&mut self) -> Result<Vec<Value>> {
        let mut answers = Vec::new();
        while !self.unanswered.is_empty() {
            answers.extend(self.receive()?);
        }
        answers.sort_by_key(|answer| answer["id"].as_u64());
        Ok(answers)
    }

    /// Sends the calls together, and checks each answer.
    pub fn call_all(&mut self, calls: &[Call]) -> Result {
        self.send(calls)?;
        calls
            .iter()
            .zip(self.answers()?)
            .try_for_each(|(call, answer)| call.check(&answer))
    }

    /// The whole answer, unchecked.
    pub fn attempt(&mut self, call: &Call) -> Result<Value> {
        self.send(std::slice::from_ref(call))?;
        Ok(self.answers()?.pop().unwrap_or_default())
    }

    /// The result, checked.
    pub fn call(&mut self, call: &Call) -> Result<Value> {
        let mut answer = self.attempt(call)?;
        call.check(&answer).map(|()| answer["result"].take())
    }

    /// Makes a recursive watch, subscribes to it, and gives its channel.
    pub fn watch(&mut self, uri: &str) -> Result<Value> {
        let channel = self.call(&Call::create_watch(uri))?["channel"].take();
        self.call(&Call::subscribe(&channel)).map(|_| channel)
    }

    /// Makes `count` recursive watches on one URI together, and subscribes to them.
    pub fn watch_many(&mut self, uri: &str, count: usize) -> Result {
        let create = Call::create_watch(uri);
        self.send(&vec![create.clone(); count])?;
        let mut subscriptions = Vec::new();
        for answer in self.answers()? {
            create.check(&answer)?;
            subscriptions.push(Call::subscribe(&answer["result"]["channel"]));
        }
        self.call_all(&subscriptions)
    }

    pub fn unsubscribe(&mut self, channel: &Value) -> Result {
        let message =
            json!({ "jsonrpc": "2.0", "method": "unsubscribe", "params": { "channel": channel } });
        Ok(self.socket.send(&text_frame(&message.to_string()))?)
    }

    /// So that a change from before now is not taken for the next one.
    pub fn forget_changes(&mut self) {
        self.notifications.clear();
    }

    /// Waits for a watch to report one of these URIs, and drops the batches up to that one.
    pub fn await_change(&mut self, uris: &[&str]) -> Result {
        loop {
            while let Some(notification) = self.notifications.pop_front() {
                let changes = notification["params"]["action"]["changes"]["items"].as_array();
                if changes
                    .into_iter()
                    .flatten()
                    .any(|change| uris.iter().any(|uri| change["uri"] == *uri))
                {
                    return Ok(());
                }
            }
            self.receive()
                .map_err(|error| format!("no change to {} was reported: {error}", uris[0]))?;
        }
    }
}
