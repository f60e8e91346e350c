//! Receives the batches of a watch, and turns their changes into short strings for assertions.

use std::collections::HashSet;
use std::{fmt, mem};

use ahp::{SessionSubscription, SubscriptionEvent};

use super::{TIMEOUT, Value, json};

/// A subscription to a channel.
///
/// It gives each change of a watch as the kind and the path relative to the watch's root, such as
/// `added a/b`. The path of the root itself is `.`.
pub struct Subscription {
    subscription: SessionSubscription,
    /// The snapshot that `subscribe` returned.
    pub snapshot: Value,
    /// The server's sequence number for the latest batch, or for the snapshot before any batch.
    pub seq: u64,
    /// The changes that the current call of `until` has received.
    seen: Vec<String>,
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot.fmt(f)
    }
}

impl Subscription {
    pub(super) fn new(subscription: SessionSubscription, snapshot: Value) -> Self {
        Self {
            subscription,
            seq: snapshot["fromSeq"].as_u64().unwrap(),
            snapshot,
            seen: Vec::new(),
        }
    }

    pub fn channel(&self) -> String {
        self.subscription.uri().to_owned()
    }

    /// Waits for the next batch and returns its changes.
    ///
    /// It also checks what must hold for every batch: the sequence number rises, and the batch is
    /// not empty, stays under the root and names no path twice.
    pub async fn batch(&mut self) -> Vec<String> {
        let event = tokio::time::timeout(TIMEOUT, self.subscription.recv()).await;
        let Ok(Some(SubscriptionEvent::Action(envelope))) = event else {
            panic!("no batch came after {:?}", self.seen)
        };

        assert!(
            envelope.server_seq > self.seq,
            "{} came after {}",
            envelope.server_seq,
            self.seq
        );
        self.seq = envelope.server_seq;

        let root = self.snapshot["state"]["root"].as_str().unwrap();
        let action = json!(envelope.action);
        let mut changes = Vec::new();
        let mut paths = HashSet::new();
        for item in action["changes"]["items"].as_array().unwrap() {
            let kind = item["type"].as_str().unwrap();
            let path = relative_path(item["uri"].as_str().unwrap(), root);
            changes.push(format!("{kind} {path}"));
            paths.insert(path);
        }

        assert!(
            !changes.is_empty() && paths.len() == changes.len(),
            "not one entry a path: {changes:?}"
        );
        changes
    }

    /// Receives batches until each change in `wanted` has arrived, in any order. Returns all the
    /// changes in those batches.
    pub async fn until(&mut self, wanted: &[&str]) -> Vec<String> {
        while !wanted.iter().all(|change| self.has_seen(change)) {
            let batch = self.batch().await;
            self.seen.extend(batch);
        }
        mem::take(&mut self.seen)
    }

    fn has_seen(&self, change: &str) -> bool {
        self.seen.iter().any(|seen| seen == change)
    }
}

/// Returns the part of `uri` below `root`, or `.` for the root itself.
fn relative_path<'a>(uri: &'a str, root: &str) -> &'a str {
    match uri.strip_prefix(root) {
        Some("") => ".",
        Some(rest) => rest.trim_start_matches('/'),
        None => panic!("{uri} is not spelt under {root}"),
    }
}
