//! The bound on the bytes of payload that are in memory, over all connections.
//!
//! Whoever is about to hold a payload first reserves its size, and the [`Reservation`] travels
//! with the bytes until they have been sent or stored. A payload is reserved three times: from its
//! connection's share, from its person's share, and from the total. Each share is half of the
//! total, so one connection or one person that holds all it can still leaves room for the others.
//! The three are always taken in that order. Somebody who is past their share therefore waits in
//! their own queue, and never in the one that everybody uses.
//!
//! Each connection also has a small private pool outside the total. A small payload comes from
//! there, so that large calls cannot shut out small ones.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::resource::{Error, Limits, Result};
use crate::units::Size;

/// The size of each connection's private pool.
const PRIVATE_BYTES: usize = 64 * 1024;

/// The longest wait for a reservation. A burst is usually over by then, and a longer wait would
/// be no quick refusal.
const RESERVE_TIMEOUT: Duration = Duration::from_secs(2);

/// A [`BatchedReservation`] draws on the budget once it has counted this many bytes.
const BATCH_BYTES: usize = 256 * 1024;

/// The budget of a whole host. Each permit of its semaphores is one byte.
#[derive(Clone)]
pub struct Budget {
    shared: Arc<HostPools>,
}

struct HostPools {
    total: Arc<Semaphore>,
    limit: Size,
    per_connection: usize,
    per_person: usize,
    /// Each person's share, which lives for as long as a connection or a reservation uses it.
    people: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Budget {
    /// Returns the budget of a host with a users file, where each person gets a share.
    pub fn for_people(limits: &Limits) -> Self {
        Self::new(limits, share_bytes(limits))
    }

    /// Returns the budget of a host whose only payer is the operator, who may use the total.
    pub fn for_operator_alone(limits: &Limits) -> Self {
        Self::new(limits, total_bytes(limits))
    }

    fn new(limits: &Limits, per_person: usize) -> Self {
        let pools = HostPools {
            total: Arc::new(Semaphore::new(total_bytes(limits))),
            limit: limits.in_flight,
            per_connection: share_bytes(limits),
            per_person,
            people: Mutex::default(),
        };
        Self {
            shared: Arc::new(pools),
        }
    }

    /// Returns the budget of a new connection, which `payer` pays for.
    pub fn for_connection(&self, payer: impl ToString) -> ConnectionBudget {
        let pools = ConnectionPools {
            private: Arc::new(Semaphore::new(PRIVATE_BYTES)),
            connection: Arc::new(Semaphore::new(self.shared.per_connection)),
            person: Mutex::new(self.share_of(payer.to_string())),
            host: self.clone(),
        };
        ConnectionBudget {
            pools: Arc::new(pools),
        }
    }

    fn share_of(&self, payer: String) -> Arc<Semaphore> {
        let mut people = self.shared.people.lock();
        // Dead shares are dropped only when the map would grow, which spreads the cost.
        if people.len() == people.capacity() {
            people.retain(|_, share| share.strong_count() > 0);
        }

        let slot = people.entry(payer).or_default();
        if let Some(share) = slot.upgrade() {
            return share;
        }
        let share = Arc::new(Semaphore::new(self.shared.per_person));
        *slot = Arc::downgrade(&share);
        share
    }
}

fn total_bytes(limits: &Limits) -> usize {
    limits.in_flight.bytes().min(Semaphore::MAX_PERMITS)
}

/// A share is half of the total, or more where the largest message would not fit in half.
fn share_bytes(limits: &Limits) -> usize {
    let total = total_bytes(limits);
    (total / 2).max(limits.message.bytes()).min(total)
}

/// The budget as one connection draws on it.
#[derive(Clone)]
pub struct ConnectionBudget {
    pools: Arc<ConnectionPools>,
}

struct ConnectionPools {
    private: Arc<Semaphore>,
    connection: Arc<Semaphore>,
    /// It is replaced when somebody signs in on the connection.
    person: Mutex<Arc<Semaphore>>,
    host: Budget,
}

impl ConnectionBudget {
    /// Makes later reservations draw on the share of `payer`.
    pub fn set_payer(&self, payer: impl ToString) {
        *self.pools.person.lock() = self.pools.host.share_of(payer.to_string());
    }

    /// Reserves `bytes`, or refuses at once if they are not free.
    pub fn try_reserve(&self, bytes: usize) -> Result<Reservation> {
        let count = u32::try_from(bytes).map_err(|_| self.refusal())?;

        let private = &self.pools.private;
        if bytes <= private.available_permits()
            && let Ok(permit) = private.clone().try_acquire_many_owned(count)
        {
            return Ok(Reservation::from_private_pool(permit));
        }

        let mut reservation = Reservation::default();
        for share in self.shares() {
            let permit = share.try_acquire_many_owned(count);
            reservation.shares.push(permit.map_err(|_| self.refusal())?);
        }
        Ok(reservation)
    }

    /// Reserves `bytes`, and waits a short while if they are not free. It is safe to cancel.
    ///
    /// The caller should hold no large reservation meanwhile, or two callers could each be
    /// waiting for what the other holds.
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let refusal = match self.try_reserve(bytes) {
            Ok(reservation) => return Ok(reservation),
            Err(refusal) => refusal,
        };
        match tokio::time::timeout(RESERVE_TIMEOUT, self.wait_for(bytes)).await {
            Ok(Some(reservation)) => Ok(reservation),
            Ok(None) | Err(_) => Err(refusal),
        }
    }

    /// Starts a reservation that will grow by many small amounts.
    pub fn batch(&self) -> BatchedReservation<'_> {
        BatchedReservation {
            budget: self,
            reservation: Reservation::default(),
            unreserved: 0,
        }
    }

    /// Returns `None` at once if so many bytes could never be free.
    async fn wait_for(&self, bytes: usize) -> Option<Reservation> {
        if bytes > self.pools.host.shared.limit.bytes() {
            return None;
        }
        let count = u32::try_from(bytes).ok()?;

        if bytes <= PRIVATE_BYTES {
            let permit = self.pools.private.clone().acquire_many_owned(count).await;
            return permit.ok().map(Reservation::from_private_pool);
        }

        let mut reservation = Reservation::default();
        for share in self.shares() {
            let permit = share.acquire_many_owned(count).await.ok()?;
            reservation.shares.push(permit);
        }
        Some(reservation)
    }

    /// Returns the three pools that a large payload draws on, in the order of taking.
    fn shares(&self) -> [Arc<Semaphore>; 3] {
        [
            self.pools.connection.clone(),
            self.pools.person.lock().clone(),
            self.pools.host.shared.total.clone(),
        ]
    }

    fn refusal(&self) -> Error {
        let limit = self.pools.host.shared.limit;
        Error::busy(format!(
            "too many bytes are in flight: the limit is {limit} (limits.in_flight); try again"
        ))
    }
}

/// Bytes of the budget, which are given back when this is dropped.
#[derive(Default)]
pub struct Reservation {
    /// Most reservations have only this, and so cost no allocation.
    private: Option<OwnedSemaphorePermit>,
    /// One permit for each share that it draws on.
    shares: Vec<OwnedSemaphorePermit>,
}

impl Reservation {
    fn from_private_pool(permit: OwnedSemaphorePermit) -> Self {
        Self {
            private: Some(permit),
            shares: Vec::new(),
        }
    }

    /// Takes over the bytes of `other`, which must come from the same [`ConnectionBudget`].
    pub fn merge(&mut self, other: Self) {
        if let Some(more) = other.private {
            match &mut self.private {
                Some(held) => held.merge(more),
                None => self.private = Some(more),
            }
        }

        for more in other.shares {
            let same_share = self
                .shares
                .iter_mut()
                .find(|held| Arc::ptr_eq(held.semaphore(), more.semaphore()));
            match same_share {
                Some(held) => held.merge(more),
                None => self.shares.push(more),
            }
        }
    }
}

/// A payload and the reservation that pays for it.
#[derive(Default)]
pub struct Reserved<T> {
    pub value: T,
    pub reservation: Reservation,
}

/// This lets `Bytes::from_owner` keep the reservation for as long as the bytes live.
impl AsRef<[u8]> for Reserved<Vec<u8>> {
    fn as_ref(&self) -> &[u8] {
        &self.value
    }
}

/// A reservation that grows by many small amounts, and draws on the budget only now and then.
pub struct BatchedReservation<'a> {
    budget: &'a ConnectionBudget,
    reservation: Reservation,
    unreserved: usize,
}

impl BatchedReservation<'_> {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.unreserved += bytes;
        if self.unreserved >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Reserves the rest, and returns the whole.
    pub fn finish(mut self) -> Result<Reservation> {
        self.flush()?;
        Ok(self.reservation)
    }

    fn flush(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.unreserved);
        self.reservation.merge(self.budget.try_reserve(bytes)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, poll};
    use tokio::time::Instant;

    use super::*;
    use crate::resource::Reason;

    const MIB: usize = 1 << 20;

    /// The total is 8 MiB, so a share is 4 MiB.
    fn limits() -> Limits {
        Limits {
            in_flight: Size::mib(8),
            message: Size::mib(1),
            ..Limits::default()
        }
    }

    #[test]
    fn one_connection_leaves_half_for_another() {
        let budget = Budget::for_operator_alone(&limits());
        let greedy = budget.for_connection("operator");
        let _held = greedy.try_reserve(4 * MIB).unwrap();

        assert!(greedy.try_reserve(MIB).is_err());
        assert!(
            budget
                .for_connection("operator")
                .try_reserve(4 * MIB)
                .is_ok()
        );
    }

    #[test]
    fn more_connections_give_a_person_no_more_bytes() {
        let budget = Budget::for_people(&limits());
        let _held = budget.for_connection("ana").try_reserve(4 * MIB).unwrap();

        assert!(budget.for_connection("ana").try_reserve(MIB).is_err());
        assert!(budget.for_connection("bo").try_reserve(4 * MIB).is_ok());
    }

    #[test]
    fn a_small_payload_fits_when_the_total_is_spent() {
        let budget = Budget::for_people(&limits());
        let _held =
            ["ana", "bo"].map(|who| budget.for_connection(who).try_reserve(4 * MIB).unwrap());
        let latecomer = budget.for_connection("cy");

        assert!(latecomer.try_reserve(PRIVATE_BYTES + 1).is_err());
        assert!(latecomer.try_reserve(PRIVATE_BYTES).is_ok());
    }

    #[test]
    fn signing_in_moves_a_connection_to_that_persons_share() {
        let budget = Budget::for_people(&limits());
        let _held = budget.for_connection("ana").try_reserve(4 * MIB).unwrap();
        let connection = budget.for_connection("nobody");
        assert!(connection.try_reserve(MIB).is_ok());

        connection.set_payer("ana");
        assert!(connection.try_reserve(MIB).is_err());
    }

    #[test]
    fn a_merged_reservation_gives_all_its_bytes_back() {
        let connection = Budget::for_people(&limits()).for_connection("ana");
        let mut batch = connection.batch();
        for _ in 0..3 * 1024 + 1 {
            batch.add(1024).unwrap();
        }
        let reservation = batch.finish().unwrap();
        assert!(connection.try_reserve(2 * MIB).is_err());

        drop(reservation);
        assert!(connection.try_reserve(4 * MIB).is_ok());
        assert_eq!(connection.pools.private.available_permits(), PRIVATE_BYTES);
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_gets_the_bytes_that_are_freed_in_time() {
        let connection = Budget::for_people(&limits()).for_connection("ana");
        let held = connection.try_reserve(4 * MIB).unwrap();
        let mut waiter = connection.reserve(MIB).boxed();
        assert!(poll!(&mut waiter).is_pending());

        tokio::time::advance(RESERVE_TIMEOUT / 2).await;
        drop(held);
        assert!(waiter.await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_is_refused_at_the_timeout_and_keeps_nothing() {
        let budget = Budget::for_people(&limits());
        let held = budget.for_connection("ana").try_reserve(4 * MIB).unwrap();
        let connection = budget.for_connection("ana");
        let began = Instant::now();

        let refusal = connection.reserve(MIB).await.err().unwrap();
        assert_eq!(began.elapsed(), RESERVE_TIMEOUT);
        assert_eq!(refusal.reason(), Some(Reason::Busy));

        drop(held);
        assert!(connection.try_reserve(4 * MIB).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn what_could_never_fit_is_refused_without_a_wait() {
        let connection = Budget::for_people(&limits()).for_connection("ana");
        let began = Instant::now();

        assert!(connection.reserve(8 * MIB + 1).await.is_err());
        assert_eq!(began.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn somebody_who_waits_past_their_share_delays_nobody_else() {
        let budget = Budget::for_people(&limits());
        let _held = budget.for_connection("ana").try_reserve(4 * MIB).unwrap();
        let second = budget.for_connection("ana");
        let mut waiter = second.reserve(4 * MIB).boxed();
        assert!(poll!(&mut waiter).is_pending());

        assert!(budget.for_connection("bo").try_reserve(4 * MIB).is_ok());
    }
}
