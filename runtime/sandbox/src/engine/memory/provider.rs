//! The accounts of the memory that one provider holds, and that all of them hold together.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use alcove_core::sync::FairSemaphore;
use alcove_core::units::Size;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A person's calls are small while together they hold at most one part in this many of their
/// provider's limit. As much is kept from any one person, to leave room for another's small call.
const SMALL_FRACTION: usize = 16;

/// The limit on all providers together.
pub struct MemoryBudget {
    limit: Size,
    used: AtomicUsize,
}

impl MemoryBudget {
    pub fn new(limit: Size) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
        })
    }

    fn try_reserve(&self, bytes: usize) -> bool {
        let add_within_limit = |used: usize| {
            used.checked_add(bytes)
                .filter(|&total| total <= self.limit.bytes())
        };
        let updated = self.used.fetch_update(Relaxed, Relaxed, add_within_limit);
        updated.is_ok()
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// Something that keeps memory which no call is using.
pub(crate) trait Evict: Send + Sync {
    /// Frees some of that memory. Returns false if there was none.
    fn evict_one(&self) -> bool;
}

/// The limit that growth ran into.
pub(super) enum Shortage {
    /// The provider's own limit, or one person's share of it.
    Provider,
    AllGuests,
}

/// The limit on one build of a provider.
pub(crate) struct ProviderMemory {
    pub(super) limit: Size,
    /// The most bytes that one person's calls may hold.
    per_person: usize,
    all_guests: Arc<MemoryBudget>,
    idle_instances: Weak<dyn Evict>,
    state: Mutex<State>,
    /// It is notified whenever memory is freed or a call stops running.
    pub(super) changed: Notify,
    /// Its one permit lets an instance grow large while more than half of the limit is in use.
    pub(super) large_growth: FairSemaphore,
}

#[derive(Default)]
struct State {
    used: usize,
    used_by_person: HashMap<String, usize>,
    /// The number of calls under way, less those that wait for memory.
    running: usize,
    /// The number of calls that wait for memory.
    waiting: usize,
}

impl State {
    fn used_by(&self, person: &str) -> usize {
        self.used_by_person.get(person).copied().unwrap_or(0)
    }

    fn charge_person(&mut self, person: &str, bytes: usize) {
        *self.used_by_person.entry(person.to_owned()).or_default() += bytes;
    }

    fn refund_person(&mut self, person: &str, bytes: usize) {
        match self.used_by_person.get_mut(person) {
            Some(used) if *used > bytes => *used -= bytes,
            _ => {
                self.used_by_person.remove(person);
            }
        }
    }
}

impl ProviderMemory {
    pub fn new(
        limit: Size,
        all_guests: Arc<MemoryBudget>,
        idle_instances: Weak<dyn Evict>,
    ) -> Arc<Self> {
        Arc::new(Self {
            limit,
            per_person: limit.bytes() - limit.bytes() / SMALL_FRACTION,
            all_guests,
            idle_instances,
            state: Mutex::default(),
            changed: Notify::new(),
            large_growth: FairSemaphore::new(1),
        })
    }

    /// Returns the bytes that the provider holds.
    pub fn used(&self) -> usize {
        self.state.lock().used
    }

    pub(super) fn running_calls(&self) -> usize {
        self.state.lock().running
    }

    pub(super) fn has_waiting_calls(&self) -> bool {
        self.state.lock().waiting > 0
    }

    /// Whether an instance of `person` needs the permit of [`Self::large_growth`] to grow by
    /// `growth` bytes. Their calls count together, since a pool of small ones could otherwise take
    /// the half that is left for the permit's holder.
    pub(super) fn is_large_growth(&self, person: Option<&str>, growth: usize) -> bool {
        let limit = self.limit.bytes();
        let state = self.state.lock();
        let held = person.map_or(state.used, |person| state.used_by(person));
        held + growth > limit / SMALL_FRACTION && state.used + growth > limit / 2
    }

    /// Counts a call as running, and charges `person` for the bytes that its instance holds.
    /// Returns false, and does neither, if those would take them past their share.
    pub(super) fn begin_call(&self, person: Option<&str>, held: usize) -> bool {
        let mut state = self.state.lock();
        if let Some(person) = person {
            if held > 0 && state.used_by(person) + held > self.per_person {
                return false;
            }
            state.charge_person(person, held);
        }
        state.running += 1;
        true
    }

    pub(super) fn stop_running(&self) {
        self.state.lock().running -= 1;
        self.changed.notify_waiters();
    }

    /// Reserves `bytes` from the provider's limit, from the share of `person`, and from the limit
    /// on all guests.
    pub(super) fn try_reserve(&self, person: Option<&str>, bytes: usize) -> Result<(), Shortage> {
        let mut state = self.state.lock();
        if state.used.saturating_add(bytes) > self.limit.bytes() {
            return Err(Shortage::Provider);
        }
        if let Some(person) = person
            && state.used_by(person).saturating_add(bytes) > self.per_person
        {
            return Err(Shortage::Provider);
        }
        if !self.all_guests.try_reserve(bytes) {
            return Err(Shortage::AllGuests);
        }

        state.used += bytes;
        if let Some(person) = person {
            state.charge_person(person, bytes);
        }
        Ok(())
    }

    /// Stops counting `bytes` against the share of `person`. The provider still holds them.
    pub(super) fn refund_person(&self, person: &str, bytes: usize) {
        self.state.lock().refund_person(person, bytes);
    }

    /// Gives `bytes` back to the provider's limit and to the limit on all guests.
    pub(super) fn release(&self, bytes: usize) {
        self.all_guests.release(bytes);
        self.state.lock().used -= bytes;
    }

    /// Drops an idle instance. Returns false if there was none.
    pub(super) fn evict_one(&self) -> bool {
        match self.idle_instances.upgrade() {
            Some(idle_instances) => idle_instances.evict_one(),
            None => false,
        }
    }

    /// Names a limit, in words that can follow "passed".
    pub(super) fn describe(&self, shortage: Shortage) -> String {
        match shortage {
            Shortage::Provider => format!("its memory limit of {} (limits.memory)", self.limit),
            Shortage::AllGuests => format!(
                "the memory limit of {} for all guests (limits.guest_memory)",
                self.all_guests.limit
            ),
        }
    }
}

/// Counts a call as not running for as long as it waits for memory.
pub(super) struct Waiting<'a> {
    provider: &'a ProviderMemory,
}

impl<'a> Waiting<'a> {
    pub fn begin(provider: &'a ProviderMemory) -> Self {
        provider.state.lock().waiting += 1;
        provider.stop_running();
        Self { provider }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut state = self.provider.state.lock();
        state.waiting -= 1;
        state.running += 1;
    }
}
