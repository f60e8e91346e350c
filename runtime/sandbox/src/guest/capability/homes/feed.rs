//! A watch on a provider that the host serves from a Home, with no further call of the guest.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Caller, Change, Feed, Group, Result, Scope};
use alcove_storage::bridge::{HomeAction, HomeWatch};
use async_trait::async_trait;
use tokio::time::sleep;

use super::access::open_place;
use crate::abi::provider::files::Place;
use crate::guest::context::CallContext;
use crate::guest::grants::PluginGrants;

/// The wait before trying again for a reader who could not reach the Home.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// The feed that `defer-watch` leaves to the host.
pub(super) struct HomeFeed {
    grants: Arc<PluginGrants>,
    place: Place,
    scope: Arc<Scope>,
    watch: HomeWatch,
    /// Whether the last attempt to take changes was refused or failed.
    is_refused: bool,
}

impl HomeFeed {
    pub fn new(
        grants: Arc<PluginGrants>,
        place: Place,
        scope: Arc<Scope>,
        watch: HomeWatch,
    ) -> Self {
        Self {
            grants,
            place,
            scope,
            watch,
            is_refused: false,
        }
    }

    /// Returns the changes that `reader` may see. Their access is checked afresh each time, as it
    /// is for a call, since they may have left the team, or a new policy may bind them.
    async fn changes_for(&mut self, reader: &Caller) -> Result<Vec<Change>> {
        let context = CallContext::new(reader.clone(), Some(Group::Read));
        let action = HomeAction::Watch;
        let store = open_place(&self.grants, Some(&context), &self.place, action).await?;

        let max_changes = self.grants.limits.changes;
        self.watch.take(store, &self.scope.root, max_changes).await
    }
}

#[async_trait]
impl Feed for HomeFeed {
    async fn ready(&mut self) {
        if self.is_refused {
            sleep(RETRY_DELAY).await;
        } else {
            self.watch.ready().await;
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        if let Ok(changes) = self.changes_for(reader).await {
            self.is_refused = false;
            return changes;
        }

        self.watch.withhold();
        if self.is_refused {
            return Vec::new();
        }
        // The reader is told once to look again, and so learns of the refusal.
        self.is_refused = true;
        vec![Change::rescan(&self.scope.root)]
    }

    fn withhold(&mut self) {
        self.watch.withhold();
    }
}
