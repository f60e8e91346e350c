//! A watch that a provider has on another resource. Its reader passes the gate before each batch,
//! as a client does.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Call, Caller, Change, Feed, Scope};
use alcove_core::sync::{ConnectionBudget, blocking};
use async_trait::async_trait;
use tokio::time::sleep;

use crate::host::Host;

/// How often the gate is asked again about a reader whom it has refused.
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct GatedFeed {
    host: Host,
    scope: Arc<Scope>,
    budget: ConnectionBudget,
    feed: Box<dyn Feed>,
    is_refused: bool,
}

impl GatedFeed {
    pub fn new(
        host: Host,
        scope: Arc<Scope>,
        budget: ConnectionBudget,
        feed: Box<dyn Feed>,
    ) -> Self {
        Self {
            host,
            scope,
            budget,
            feed,
            is_refused: false,
        }
    }
}

#[async_trait]
impl Feed for GatedFeed {
    async fn ready(&mut self) {
        if self.is_refused {
            sleep(RETRY).await;
        } else {
            self.feed.ready().await;
        }
    }

    /// A reader is told to look at everything when they are first refused, and when they are let in
    /// again.
    async fn take(&mut self, caller: &Caller) -> Vec<Change> {
        let scope = self.scope.clone();
        let rescan = vec![Change::rescan(&scope.root)];
        let call = Call::new(caller.clone(), self.budget.clone());
        let Ok(reader) = self.host.admit_reader(call, &scope.root).await else {
            let was_refused = self.is_refused;
            self.withhold();
            return if was_refused { Vec::new() } else { rescan };
        };

        let mut changes = self.feed.take(caller).await;
        if mem::take(&mut self.is_refused) {
            return rescan;
        }
        if changes.is_empty() {
            return changes;
        }
        let judging = blocking(move || {
            reader.drop_hidden(&scope.root, &mut changes);
            Ok(changes)
        });
        judging.await.unwrap_or(rescan)
    }

    fn withhold(&mut self) {
        self.feed.withhold();
        self.is_refused = true;
    }
}
