use std::fmt;

use ahp::{SessionSubscription, SubscriptionEvent};

use super::{PATIENCE, Value, json};

/// A subscription, whose changes are written as `added a/b`: from the root, which is `.`.
pub struct Watching {
    subscription: SessionSubscription,
    pub snapshot: Value,
    pub seq: u64,
    seen: Vec<String>,
}

impl fmt::Debug for Watching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot.fmt(f)
    }
}

impl Watching {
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

    pub async fn batch(&mut self) -> Vec<String> {
        let event = tokio::time::timeout(PATIENCE, self.subscription.recv()).await;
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
        let change = |item: &Value| {
            let uri = item["uri"].as_str().unwrap();
            let way = uri
                .strip_prefix(root)
                .unwrap_or_else(|| panic!("{uri} is not spelt under {root}"));
            let way = if way.is_empty() {
                "."
            } else {
                way.trim_start_matches('/')
            };
            format!("{} {way}", item["type"].as_str().unwrap())
        };
        let changes: Vec<_> = json!(envelope.action)["changes"]["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(change)
            .collect();
        let paths: std::collections::HashSet<_> = changes
            .iter()
            .map(|change| change.split_once(' ').unwrap().1)
            .collect();
        assert!(
            !changes.is_empty() && paths.len() == changes.len(),
            "not one entry a path: {changes:?}"
        );
        changes
    }

    /// All that comes up to the end of the batch that completes `wanted`.
    pub async fn until(&mut self, wanted: &[&str]) -> Vec<String> {
        while !wanted
            .iter()
            .all(|change| self.seen.iter().any(|seen| seen == change))
        {
            let batch = self.batch().await;
            self.seen.extend(batch);
        }
        std::mem::take(&mut self.seen)
    }
}
