//! The bound on payload bytes in memory, over all connections.
//!
//! A payload is paid for three times: from its connection's share, from its person's, and from the
//! whole. Each share is half of the whole, so one connection or one person that holds all it can
//! still leaves room for the others. They are always taken in that order, so somebody who is past
//! their share waits in their own queue, and never in the one that everybody uses.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Error, Limits, Result, Size};

/// Each connection has this much of its own, so that large calls cannot shut out small ones.
const OWN_BYTES: usize = 64 * 1024;
/// A burst is usually over within this time; a longer wait would be no quick refusal.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_UNPAID: usize = 256 * 1024;

#[derive(Clone)]
pub(crate) struct Budget(Arc<Shares>);

struct Shares {
    whole: Arc<Semaphore>,
    limit: Size,
    per_connection: usize,
    per_person: usize,
    people: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Budget {
    /// Without people the operator is the only payer, and may use the whole.
    pub fn new(limits: &Limits, has_people: bool) -> Self {
        let total = limits.in_flight.bytes().min(Semaphore::MAX_PERMITS);
        let half = (total / 2).max(limits.message.bytes()).min(total);
        Self(Arc::new(Shares {
            whole: Arc::new(Semaphore::new(total)),
            limit: limits.in_flight,
            per_connection: half,
            per_person: if has_people { half } else { total },
            people: Mutex::default(),
        }))
    }

    /// For a new connection of `payer`.
    pub fn allowance(&self, payer: impl ToString) -> Allowance {
        Allowance(Arc::new(Pools {
            own: Arc::new(Semaphore::new(OWN_BYTES)),
            connection: Arc::new(Semaphore::new(self.0.per_connection)),
            person: Mutex::new(self.share_of(payer.to_string())),
            budget: self.clone(),
        }))
    }

    fn share_of(&self, payer: String) -> Arc<Semaphore> {
        let mut people = self.0.people.lock();
        if people.len() == people.capacity() {
            people.retain(|_, share| share.strong_count() > 0);
        }
        let slot = people.entry(payer).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(self.0.per_person));
            *slot = Arc::downgrade(&share);
            share
        })
    }
}

/// One connection's way to the budget.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<Pools>);

struct Pools {
    own: Arc<Semaphore>,
    connection: Arc<Semaphore>,
    /// It changes when somebody signs in on the connection.
    person: Mutex<Arc<Semaphore>>,
    budget: Budget,
}

/// Bytes of the budget, given back when this is dropped.
#[derive(Default)]
pub(crate) struct Lease {
    /// Most leases have only this, and so cost no allocation.
    own: Option<OwnedSemaphorePermit>,
    /// One permit for each share that it draws on.
    shares: Vec<OwnedSemaphorePermit>,
}

/// A payload and the lease that pays for it.
pub(crate) struct Charged<T> {
    pub value: T,
    pub lease: Lease,
}

impl Lease {
    /// Both leases must come from one allowance.
    pub fn absorb(&mut self, other: Self) {
        match (&mut self.own, other.own) {
            (Some(held), Some(more)) => held.merge(more),
            (held @ None, more) => *held = more,
            (Some(_), None) => {}
        }
        for more in other.shares {
            match self
                .shares
                .iter_mut()
                .find(|held| Arc::ptr_eq(held.semaphore(), more.semaphore()))
            {
                Some(held) => held.merge(more),
                None => self.shares.push(more),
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
        if self.unpaid >= MAX_UNPAID {
            self.pay()
        } else {
            Ok(())
        }
    }

    pub fn close(mut self) -> Result<Lease> {
        self.pay().map(|()| self.lease)
    }

    fn pay(&mut self) -> Result<()> {
        self.allowance
            .try_take(std::mem::take(&mut self.unpaid))
            .map(|more| self.lease.absorb(more))
    }
}

impl Allowance {
    /// From now on it draws on the share of `payer`.
    pub fn pass_to(&self, payer: impl ToString) {
        *self.0.person.lock() = self.0.budget.share_of(payer.to_string());
    }

    fn shares(&self) -> [Arc<Semaphore>; 3] {
        [
            self.0.connection.clone(),
            self.0.person.lock().clone(),
            self.0.budget.0.whole.clone(),
        ]
    }

    pub fn tab(&self) -> Tab<'_> {
        Tab {
            allowance: self,
            lease: Lease::default(),
            unpaid: 0,
        }
    }

    pub fn try_take(&self, bytes: usize) -> Result<Lease> {
        let count = u32::try_from(bytes).map_err(|_| self.refusal())?;
        let take = |pool: &Arc<Semaphore>| {
            pool.clone()
                .try_acquire_many_owned(count)
                .map_err(|_| self.refusal())
        };
        if bytes <= self.0.own.available_permits()
            && let Ok(own) = take(&self.0.own)
        {
            return Ok(Lease {
                own: Some(own),
                ..Lease::default()
            });
        }
        Ok(Lease {
            own: None,
            shares: self.shares().iter().map(take).collect::<Result<_>>()?,
        })
    }

    pub async fn take(&self, bytes: usize) -> Result<Lease> {
        match self.try_take(bytes) {
            Ok(lease) => Ok(lease),
            Err(refusal) => tokio::time::timeout(PATIENCE, self.wait_for(bytes))
                .await
                .ok()
                .flatten()
                .ok_or(refusal),
        }
    }

    async fn wait_for(&self, bytes: usize) -> Option<Lease> {
        let count = u32::try_from(bytes)
            .ok()
            .filter(|_| bytes <= self.0.budget.0.limit.bytes())?;
        let take = async |pool: &Arc<Semaphore>| pool.clone().acquire_many_owned(count).await.ok();
        if bytes <= OWN_BYTES {
            return Some(Lease {
                own: take(&self.0.own).await,
                ..Lease::default()
            });
        }
        let mut lease = Lease::default();
        for share in self.shares() {
            lease.shares.push(take(&share).await?);
        }
        Some(lease)
    }

    fn refusal(&self) -> Error {
        let limit = self.0.budget.0.limit;
        Error::failed(format!(
            "too many bytes are in flight: the limit is {limit} (limits.in_flight); try again"
        ))
    }
}
