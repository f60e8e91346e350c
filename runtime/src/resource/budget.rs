//! The bound on payload bytes in memory, over all connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Error, Limits, Result, Size};

/// Each connection has this much of its own, so that large calls cannot shut out small ones.
const OWN_BYTES: usize = 64 * 1024;
/// A burst is usually over within this time; a longer wait would be no quick refusal.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_UNPAID: usize = 256 * 1024;

pub(crate) struct Budget {
    shared: Arc<Semaphore>,
    limit: Size,
    per_connection: usize,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        let total = limits.in_flight.bytes().min(Semaphore::MAX_PERMITS);
        Self {
            shared: Arc::new(Semaphore::new(total)),
            limit: limits.in_flight,
            // One client that stops reading leaves room for the others.
            per_connection: (total / 2).max(limits.message.bytes()).min(total),
        }
    }

    pub fn allowance(&self) -> Allowance {
        Allowance(Arc::new(Pools {
            own: Arc::new(Semaphore::new(OWN_BYTES)),
            share: Arc::new(Semaphore::new(self.per_connection)),
            shared: self.shared.clone(),
            limit: self.limit,
        }))
    }
}

/// One connection's way to the budget.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<Pools>);

struct Pools {
    own: Arc<Semaphore>,
    share: Arc<Semaphore>,
    shared: Arc<Semaphore>,
    limit: Size,
}

/// Bytes of the budget, given back when this is dropped.
#[derive(Default)]
pub(crate) struct Lease {
    own: Option<OwnedSemaphorePermit>,
    share: Option<OwnedSemaphorePermit>,
    shared: Option<OwnedSemaphorePermit>,
}

/// A payload and the lease that pays for it.
pub(crate) struct Charged<T> {
    pub value: T,
    pub lease: Lease,
}

impl Lease {
    /// Both leases must come from one allowance.
    pub fn absorb(&mut self, other: Self) {
        let pairs = [(&mut self.own, other.own), (&mut self.share, other.share), (&mut self.shared, other.shared)];
        for (held, more) in pairs {
            match (held, more) {
                (Some(held), Some(more)) => held.merge(more),
                (held @ None, more) => *held = more,
                (Some(_), None) => {}
            }
        }
    }
}

/// A lease that grows by many small amounts, and draws on the budget only now and then.
pub(crate) struct Tab<'a> {
    allowance: &'a Allowance,
    lease: Lease,
    unpaid: usize,
}

impl Tab<'_> {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.unpaid += bytes;
        if self.unpaid >= MAX_UNPAID { self.pay() } else { Ok(()) }
    }

    pub fn close(mut self) -> Result<Lease> {
        self.pay().map(|()| self.lease)
    }

    fn pay(&mut self) -> Result<()> {
        self.allowance.try_take(std::mem::take(&mut self.unpaid)).map(|more| self.lease.absorb(more))
    }
}

impl Allowance {
    pub fn tab(&self) -> Tab<'_> {
        Tab { allowance: self, lease: Lease::default(), unpaid: 0 }
    }

    pub fn try_take(&self, bytes: usize) -> Result<Lease> {
        let count = u32::try_from(bytes).map_err(|_| self.refusal())?;
        let take = |pool: &Arc<Semaphore>| pool.clone().try_acquire_many_owned(count).map_err(|_| self.refusal());
        if bytes <= self.0.own.available_permits()
            && let Ok(own) = take(&self.0.own)
        {
            return Ok(Lease { own: Some(own), ..Lease::default() });
        }
        Ok(Lease { own: None, share: Some(take(&self.0.share)?), shared: Some(take(&self.0.shared)?) })
    }

    pub async fn take(&self, bytes: usize) -> Result<Lease> {
        match self.try_take(bytes) {
            Ok(lease) => Ok(lease),
            Err(refusal) => tokio::time::timeout(PATIENCE, self.wait_for(bytes)).await.ok().flatten().ok_or(refusal),
        }
    }

    async fn wait_for(&self, bytes: usize) -> Option<Lease> {
        let count = u32::try_from(bytes).ok().filter(|_| bytes <= self.0.limit.bytes())?;
        let take = async |pool: &Arc<Semaphore>| pool.clone().acquire_many_owned(count).await.ok();
        if bytes <= OWN_BYTES {
            return Some(Lease { own: take(&self.0.own).await, ..Lease::default() });
        }
        Some(Lease { own: None, share: take(&self.0.share).await, shared: take(&self.0.shared).await })
    }

    fn refusal(&self) -> Error {
        let limit = self.0.limit;
        Error::failed(format!("too many bytes are in flight: the limit is {limit} (limits.in_flight); try again"))
    }
}
