//! The memory of one instance, which Wasmtime asks about before each growth.

use std::mem;
use std::pin::pin;
use std::sync::Arc;

use alcove_core::sync::FairPermit;
use async_trait::async_trait;
use wasmtime::ResourceLimiterAsync;

use super::provider::{ProviderMemory, Shortage, Waiting};
use crate::engine::footprint::Footprint;

/// The most memories, and the most tables, that an instance may have. A component is made of
/// several core instances, each of which may bring its own.
const MAX_MEMORIES_OR_TABLES: usize = 32;

/// One instance's part of its provider's memory, which is given back when this is dropped.
///
/// Refused growth is no trap, so that a careful guest can go on.
pub(crate) struct InstanceMemory {
    provider: Arc<ProviderMemory>,
    max_table_elements: usize,
    max_core_instances: usize,
    held: usize,
    /// The name of the limit that growth last ran into, during the call under way.
    passed_limit: Option<String>,
    /// Whether growth was refused, in the call under way, while other calls waited for memory.
    was_crowded: bool,
    /// The person whose share of the limit this counts against, if there is one.
    person: Option<String>,
    is_running: bool,
    /// Once the instance has this, it keeps it until its call ends.
    large_growth_permit: Option<FairPermit>,
}

impl InstanceMemory {
    pub fn new(provider: Arc<ProviderMemory>, max_table_elements: usize) -> Self {
        Self {
            provider,
            max_table_elements,
            max_core_instances: 0,
            held: 0,
            passed_limit: None,
            was_crowded: false,
            person: None,
            is_running: false,
            large_growth_permit: None,
        }
    }

    /// Returns the bytes that the instance holds.
    pub fn held(&self) -> usize {
        self.held
    }

    /// Returns the name of the limit that growth last ran into, and forgets it.
    pub fn take_passed_limit(&mut self) -> Option<String> {
        self.passed_limit.take()
    }

    /// Whether the call under way was refused memory that it might have had alone.
    pub fn was_crowded(&self) -> bool {
        self.was_crowded
    }

    /// Counts the instance as running a call for `person`. Returns false if what it holds already
    /// would take them past their share.
    pub fn begin_call(&mut self, person: Option<&str>) -> bool {
        if !self.provider.begin_call(person, self.held) {
            return false;
        }
        self.person = person.map(str::to_owned);
        self.is_running = true;
        true
    }

    pub fn end_call(&mut self) {
        self.large_growth_permit = None;
        self.was_crowded = false;
        if let Some(person) = self.person.take() {
            self.provider.refund_person(&person, self.held);
        }
        if mem::take(&mut self.is_running) {
            self.provider.stop_running();
        }
    }

    /// Reserves what an instance takes before it runs. The error names the limit that it would
    /// pass.
    pub async fn reserve_footprint(&mut self, footprint: Footprint) -> Result<(), String> {
        self.max_core_instances = footprint.core_instances;
        self.reserve(footprint.bytes)
            .await
            .map_err(|shortage| self.provider.describe(shortage))
    }

    /// Reserves, without waiting, what the host holds on a guest's behalf between calls. The error
    /// names the limit that it would pass.
    pub fn charge(&mut self, person: Option<&str>, bytes: usize) -> Result<(), String> {
        self.person = person.map(str::to_owned);
        self.try_reserve(bytes)
            .map_err(|shortage| self.provider.describe(shortage))
    }

    /// Returns whether the instance may grow by `bytes`, and remembers why if it may not.
    async fn grow(&mut self, bytes: usize) -> bool {
        match self.reserve(bytes).await {
            Ok(()) => true,
            Err(shortage) => {
                self.passed_limit = Some(self.provider.describe(shortage));
                false
            }
        }
    }

    fn try_reserve(&mut self, bytes: usize) -> Result<(), Shortage> {
        self.provider.try_reserve(self.person.as_deref(), bytes)?;
        self.held += bytes;
        Ok(())
    }

    /// Reserves `bytes`, and waits for them for as long as another call could free some.
    async fn reserve(&mut self, bytes: usize) -> Result<(), Shortage> {
        let provider = self.provider.clone();
        if self.held.saturating_add(bytes) > provider.limit.bytes() {
            return Err(Shortage::Provider);
        }

        let mut waiting = None;
        let person = self.person.as_deref();
        if self.large_growth_permit.is_none() && provider.is_large_growth(person, bytes) {
            waiting = Some(Waiting::begin(&provider));
            let permit = provider.large_growth.acquire(person.unwrap_or_default());
            self.large_growth_permit = Some(permit.await);
        }

        loop {
            let mut changed = pin!(provider.changed.notified());
            changed.as_mut().enable();

            // This is read before the attempt. A call that ends afterwards is then still counted,
            // and one that ended before has freed its memory.
            let mut others_running = provider.running_calls();
            if waiting.is_none() {
                others_running -= 1;
            }

            match self.try_reserve(bytes) {
                Err(Shortage::Provider) => {}
                outcome => return outcome,
            }
            if provider.evict_one() {
                continue;
            }
            if others_running == 0 {
                drop(waiting);
                self.was_crowded = provider.has_waiting_calls();
                return Err(Shortage::Provider);
            }

            if waiting.is_none() {
                waiting = Some(Waiting::begin(&provider));
            }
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
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        Ok(self.grow(desired.saturating_sub(current)).await)
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > self.max_table_elements {
            self.passed_limit = Some(format!(
                "its limit of {} table elements (limits.table_elements)",
                self.max_table_elements
            ));
            return Ok(false);
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }

        let bytes = desired.saturating_sub(current) * size_of::<usize>();
        Ok(self.grow(bytes).await)
    }

    fn instances(&self) -> usize {
        self.max_core_instances
    }

    fn tables(&self) -> usize {
        MAX_MEMORIES_OR_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES_OR_TABLES
    }
}

impl Drop for InstanceMemory {
    fn drop(&mut self) {
        self.provider.release(self.held);
        self.end_call();
        self.provider.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Weak;

    use alcove_core::units::Size;
    use futures_util::{FutureExt, poll};

    use super::*;
    use crate::engine::memory::provider::{Evict, MemoryBudget};

    struct NothingIdle;

    impl Evict for NothingIdle {
        fn evict_one(&self) -> bool {
            false
        }
    }

    /// Returns a provider with a limit of 1,600 bytes, so that one person may hold 1,500.
    fn provider() -> Arc<ProviderMemory> {
        let all_guests = MemoryBudget::new(Size::gib(1));
        ProviderMemory::new(Size(1600), all_guests, Weak::<NothingIdle>::new())
    }

    fn running_call(provider: &Arc<ProviderMemory>, person: &str) -> InstanceMemory {
        let mut memory = InstanceMemory::new(provider.clone(), 0);
        assert!(memory.begin_call(Some(person)));
        memory
    }

    #[tokio::test]
    async fn a_call_that_does_not_fit_waits_for_one_that_is_running() {
        let provider = provider();
        let mut first = running_call(&provider, "ana");
        let mut second = running_call(&provider, "bo");
        assert!(first.grow(1000).await);

        let mut growing = second.grow(1000).boxed();
        assert!(poll!(&mut growing).is_pending());

        drop(first);
        assert!(growing.await);
    }

    #[tokio::test]
    async fn one_person_leaves_room_for_anothers_small_call() {
        let provider = provider();
        let mut greedy = running_call(&provider, "ana");
        assert!(greedy.grow(1500).await);
        assert!(!greedy.grow(1).await);
        assert!(!greedy.was_crowded());

        let mut modest = running_call(&provider, "bo");
        assert!(modest.grow(100).await);
    }

    #[tokio::test]
    async fn a_persons_small_calls_leave_room_for_the_one_that_grows() {
        let provider = provider();
        let mut large = running_call(&provider, "ana");
        let mut growing = running_call(&provider, "ana");
        assert!(large.grow(800).await);
        assert!(growing.grow(200).await);

        let mut small = running_call(&provider, "ana");
        let mut queued = small.grow(100).boxed();
        assert!(poll!(&mut queued).is_pending());
        assert!(running_call(&provider, "bo").grow(100).await);
        assert!(growing.grow(500).await);

        drop(growing);
        assert!(queued.await);
    }

    #[tokio::test]
    async fn calls_that_all_wait_do_not_wait_for_ever() {
        let provider = provider();
        let mut first = running_call(&provider, "ana");
        let mut second = running_call(&provider, "bo");
        assert!(first.grow(700).await);
        assert!(second.grow(700).await);

        let mut queued = first.grow(700).boxed();
        assert!(poll!(&mut queued).is_pending());
        assert!(!second.grow(700).await);
        assert!(second.was_crowded());

        drop(second);
        assert!(queued.await);
    }
}
