//! Guest memory, summed over instances and over providers.
//!
//! The instances of a pool share their provider's limit, so a call that would fit alone may not fit
//! beside the others. It then waits for them instead of failing. If several large calls each held a
//! part and waited for more, none could finish. So once half of the limit is in use, only one
//! instance at a time may grow large, and people take turns at that. Growth is refused only when
//! no call is running that could free anything.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmtime::ResourceLimiterAsync;

use super::footprint::Footprint;
use alcove_core::sync::{FairPermit, FairSemaphore};
use alcove_core::units::Size;

/// A component is made of several core instances, each of which may bring these.
const MAX_PARTS: usize = 32;
/// An instance is small while it holds at most one part in this many of its provider's limit. So much
/// is also kept from any one person, to leave room for another's small call.
const SMALL_PARTS: usize = 16;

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

    fn take(&self, bytes: usize) -> bool {
        let within = |used: usize| {
            used.checked_add(bytes)
                .filter(|&total| total <= self.limit.bytes())
        };
        self.used.fetch_update(Relaxed, Relaxed, within).is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// Whatever keeps memory that no call is using.
pub(super) trait Evict: Send + Sync {
    /// False if there was nothing to free.
    fn evict_one(&self) -> bool;
}

/// The limit on one build of a provider.
pub(super) struct ProviderMemory {
    limit: Size,
    per_person: usize,
    all_guests: Arc<MemoryBudget>,
    idle: Weak<dyn Evict>,
    state: Mutex<State>,
    /// Told whenever memory is freed, or a call stops running.
    changed: Notify,
    large_turns: FairSemaphore,
}

#[derive(Default)]
struct State {
    used: usize,
    by_person: HashMap<String, usize>,
    /// The calls under way, less those that wait for memory.
    running: usize,
}

impl State {
    fn held_by(&self, person: Option<&String>) -> usize {
        person
            .and_then(|person| self.by_person.get(person))
            .copied()
            .unwrap_or(0)
    }

    fn add_to(&mut self, person: Option<&String>, bytes: usize) {
        if let Some(person) = person {
            *self.by_person.entry(person.clone()).or_default() += bytes;
        }
    }

    fn take_from(&mut self, person: Option<String>, bytes: usize) {
        let Some(person) = person else { return };
        match self.by_person.get_mut(&person) {
            Some(held) if *held > bytes => *held -= bytes,
            _ => _ = self.by_person.remove(&person),
        }
    }
}

impl ProviderMemory {
    pub fn new(limit: Size, all_guests: Arc<MemoryBudget>, idle: Weak<dyn Evict>) -> Arc<Self> {
        Arc::new(Self {
            limit,
            per_person: limit.bytes() - limit.bytes() / SMALL_PARTS,
            all_guests,
            idle,
            state: Mutex::default(),
            changed: Notify::new(),
            large_turns: FairSemaphore::new(1),
        })
    }

    pub fn used(&self) -> usize {
        self.state.lock().used
    }

    fn passed(&self) -> String {
        format!("its memory limit of {} (limits.memory)", self.limit)
    }

    fn stop_running(&self) {
        self.state.lock().running -= 1;
        self.changed.notify_waiters();
    }
}

/// Counts a call as not running for as long as it waits for memory.
struct Waiting(Arc<ProviderMemory>);

impl Waiting {
    fn begin(provider: &Arc<ProviderMemory>) -> Self {
        provider.stop_running();
        Self(provider.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.state.lock().running += 1;
    }
}

/// One instance's share. Refused growth is no trap, so that a careful guest can go on.
pub(super) struct InstanceMemory {
    provider: Arc<ProviderMemory>,
    table_elements: usize,
    core_instances: usize,
    pub held: usize,
    /// The limit that growth last ran into, in the call under way.
    pub refused: Option<String>,
    /// Whose share of the limit it counts against, if anybody's.
    person: Option<String>,
    is_running: bool,
    large_turn: Option<FairPermit>,
}

enum Shortage {
    OfProvider,
    OfAllGuests,
}

impl InstanceMemory {
    pub fn new(provider: Arc<ProviderMemory>, table_elements: usize) -> Self {
        Self {
            provider,
            table_elements,
            core_instances: 0,
            held: 0,
            refused: None,
            person: None,
            is_running: false,
            large_turn: None,
        }
    }

    /// False if what it holds already would take `person` past their share.
    pub fn begin_call(&mut self, person: Option<&str>) -> bool {
        let person = person.map(str::to_owned);
        let mut state = self.provider.state.lock();
        if person.is_some()
            && self.held > 0
            && state.held_by(person.as_ref()) + self.held > self.provider.per_person
        {
            return false;
        }
        state.add_to(person.as_ref(), self.held);
        state.running += 1;
        self.person = person;
        self.is_running = true;
        true
    }

    pub fn end_call(&mut self) {
        self.large_turn = None;
        self.provider
            .state
            .lock()
            .take_from(self.person.take(), self.held);
        if std::mem::take(&mut self.is_running) {
            self.provider.stop_running();
        }
    }

    /// The error is the limit that it would pass.
    pub async fn admit(&mut self, footprint: Footprint) -> Result<(), String> {
        self.core_instances = footprint.core_instances;
        self.grow(footprint.bytes).await;
        self.refused.take().map_or(Ok(()), Err)
    }

    /// For what the host holds on a guest's behalf between calls. The error is the limit that it would pass.
    pub fn charge(&mut self, person: Option<&str>, bytes: usize) -> Result<(), String> {
        self.person = person.map(str::to_owned);
        self.try_take(bytes)
            .map_err(|shortage| self.explain(shortage))
    }

    fn try_take(&mut self, bytes: usize) -> Result<(), Shortage> {
        let provider = &self.provider;
        let mut state = provider.state.lock();
        let is_past_share =
            state.held_by(self.person.as_ref()).saturating_add(bytes) > provider.per_person;
        if state.used.saturating_add(bytes) > provider.limit.bytes()
            || (self.person.is_some() && is_past_share)
        {
            return Err(Shortage::OfProvider);
        }
        if !provider.all_guests.take(bytes) {
            return Err(Shortage::OfAllGuests);
        }
        state.used += bytes;
        state.add_to(self.person.as_ref(), bytes);
        self.held += bytes;
        Ok(())
    }

    fn explain(&self, shortage: Shortage) -> String {
        match shortage {
            Shortage::OfProvider => self.provider.passed(),
            Shortage::OfAllGuests => {
                format!(
                    "the memory limit of {} for all guests (limits.guest_memory)",
                    self.provider.all_guests.limit
                )
            }
        }
    }

    async fn grow(&mut self, bytes: usize) -> bool {
        let outcome = self.take_in_turn(bytes).await;
        outcome
            .map_err(|shortage| self.refused = Some(self.explain(shortage)))
            .is_ok()
    }

    async fn take_in_turn(&mut self, bytes: usize) -> Result<(), Shortage> {
        let provider = self.provider.clone();
        let limit = provider.limit.bytes();
        let wanted = self.held.saturating_add(bytes);
        if wanted > limit {
            return Err(Shortage::OfProvider);
        }
        let mut waiting = None;
        if self.large_turn.is_none()
            && wanted > limit / SMALL_PARTS
            && provider.used() + bytes > limit / 2
        {
            waiting = Some(Waiting::begin(&provider));
            self.large_turn = Some(
                provider
                    .large_turns
                    .acquire(self.person.as_deref().unwrap_or_default())
                    .await,
            );
        }
        loop {
            let mut changed = pin!(provider.changed.notified());
            changed.as_mut().enable();
            // Read first: a call that ends after this is still counted, and one that ended before has freed its memory.
            let others_running = provider.state.lock().running - usize::from(waiting.is_none());
            match self.try_take(bytes) {
                Err(Shortage::OfProvider) => {}
                outcome => return outcome,
            }
            if provider.idle.upgrade().is_some_and(|idle| idle.evict_one()) {
                continue;
            }
            if others_running == 0 {
                return Err(Shortage::OfProvider);
            }
            waiting.get_or_insert_with(|| Waiting::begin(&provider));
            changed.await;
        }
    }
}

#[async_trait]
impl ResourceLimiterAsync for InstanceMemory {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(most.is_none_or(|most| desired <= most)
            && self.grow(desired.saturating_sub(current)).await)
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > self.table_elements {
            self.refused = Some(format!(
                "its limit of {} table elements (limits.table_elements)",
                self.table_elements
            ));
            return Ok(false);
        }
        let bytes = desired.saturating_sub(current) * size_of::<usize>();
        Ok(most.is_none_or(|most| desired <= most) && self.grow(bytes).await)
    }

    fn instances(&self) -> usize {
        self.core_instances
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn memories(&self) -> usize {
        MAX_PARTS
    }
}

impl Drop for InstanceMemory {
    fn drop(&mut self) {
        self.provider.all_guests.give_back(self.held);
        self.provider.state.lock().used -= self.held;
        self.end_call();
        self.provider.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, poll};

    use super::*;

    struct NothingIdle;

    impl Evict for NothingIdle {
        fn evict_one(&self) -> bool {
            false
        }
    }

    /// Running calls of these people, on a provider with a limit of 1,600 bytes.
    fn calls<const N: usize>(people: [&str; N]) -> [InstanceMemory; N] {
        let provider = ProviderMemory::new(
            Size(1600),
            MemoryBudget::new(Size::gib(1)),
            Weak::<NothingIdle>::new(),
        );
        people.map(|person| {
            let mut meter = InstanceMemory::new(provider.clone(), 0);
            assert!(meter.begin_call(Some(person)));
            meter
        })
    }

    #[tokio::test]
    async fn a_call_that_does_not_fit_waits_for_one_that_is_running() {
        let [mut first, mut second] = calls(["ana", "bo"]);
        assert!(first.grow(1000).await);
        let mut growing = second.grow(1000).boxed();
        assert!(poll!(&mut growing).is_pending());
        drop(first);
        assert!(growing.await);
    }

    #[tokio::test]
    async fn one_person_leaves_room_for_anothers_small_call() {
        let [mut greedy] = calls(["ana"]);
        assert!(greedy.grow(1500).await);
        assert!(!greedy.grow(1).await);
        let mut modest = InstanceMemory::new(greedy.provider.clone(), 0);
        assert!(modest.begin_call(Some("bo")) && modest.grow(100).await);
    }

    #[tokio::test]
    async fn calls_that_all_wait_do_not_wait_for_ever() {
        let [mut first, mut second] = calls(["ana", "bo"]);
        assert!(first.grow(700).await && second.grow(700).await);
        let mut queued = first.grow(700).boxed();
        assert!(poll!(&mut queued).is_pending());
        assert!(!second.grow(700).await);
        drop(second);
        assert!(queued.await);
    }
}
