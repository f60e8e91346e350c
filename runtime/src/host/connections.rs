//! Counts lasting connections against `limits.connections`, of which one person may hold half.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::{FairPermit, FairSemaphore};
use alcove_storage::access::Who;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Connections {
    limit: usize,
    /// It has a permit for each connection that may still be opened.
    all: Arc<Semaphore>,
    /// It counts the connections of people again, to hold each to their share.
    shares: FairSemaphore,
}

/// One connection's place, which is free again once this is dropped.
pub(crate) struct ConnectionPermit {
    _of_all: OwnedSemaphorePermit,
    _of_share: Option<FairPermit>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        Self {
            limit,
            all: Arc::new(Semaphore::new(limit)),
            shares: FairSemaphore::new(limit).per_person(limit.div_ceil(2)),
        }
    }

    pub fn count(&self) -> usize {
        self.limit - self.all.available_permits()
    }

    pub fn admit(&self, who: &Who) -> Result<ConnectionPermit> {
        let Ok(of_all) = self.all.clone().try_acquire_owned() else {
            return Err(Error::busy("too many connections (limits.connections)"));
        };
        let of_share = match who.principal() {
            Who::Person { id, .. } => Some(self.shares.try_acquire(id).ok_or_else(share_is_used)?),
            // Those who have yet to sign in may be any number of people.
            _ => None,
        };
        Ok(ConnectionPermit {
            _of_all: of_all,
            _of_share: of_share,
        })
    }
}

fn share_is_used() -> Error {
    Error::busy(
        "you hold half of the connections, which is one person's share (limits.connections)",
    )
}
