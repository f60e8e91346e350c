//! A provider's watch that the host serves from a Home, with no further call of the guest.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::Grants;
use crate::abi::files::Place;
use crate::guest::CallContext;
use alcove_core::resource::{Caller, Change, Feed, Group, Result, Scope};
use alcove_storage::bridge::{HomeAction, HomeWatch};

/// How often a reader who cannot reach the Home is asked about again.
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct HomeFeed {
    grants: Arc<Grants>,
    place: Place,
    scope: Arc<Scope>,
    watch: HomeWatch,
    is_refused: bool,
}

impl HomeFeed {
    pub fn new(grants: Arc<Grants>, place: Place, scope: Arc<Scope>, watch: HomeWatch) -> Self {
        Self {
            grants,
            place,
            scope,
            watch,
            is_refused: false,
        }
    }

    /// The reader's place on the team is looked up afresh, as it is for a call.
    async fn changes_for(&mut self, reader: &Caller) -> Result<Vec<Change>> {
        let context = CallContext::new(reader.clone(), Some(Group::Read));
        let reach = self
            .grants
            .reach(Some(&context), &self.place, HomeAction::List)
            .await?;
        self.watch
            .take(reach, &self.scope.root, self.grants.limits.changes)
            .await
    }
}

#[async_trait]
impl Feed for HomeFeed {
    async fn ready(&mut self) {
        if self.is_refused {
            sleep(RETRY).await
        } else {
            self.watch.ready().await
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        let changes = self.changes_for(reader).await;
        let was_refused = std::mem::replace(&mut self.is_refused, changes.is_err());
        changes.unwrap_or_else(|_| {
            self.watch.withhold();
            // The reader is told once to look again, and so learns of the refusal.
            if was_refused {
                Vec::new()
            } else {
                vec![Change::rescan(&self.scope.root)]
            }
        })
    }

    fn withhold(&mut self) {
        self.watch.withhold();
    }
}
