//! Guest memory, summed over instances and over providers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wasmtime::ResourceLimiter;

use super::footprint::Footprint;
use crate::resource::Size;

/// A component is made of several core instances, each of which may bring these.
const MAX_PARTS: usize = 32;

pub(crate) struct MemoryBudget {
    limit: Size,
    used: AtomicUsize,
}

impl MemoryBudget {
    pub fn new(limit: Size) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn take(&self, bytes: usize) -> bool {
        let within = |used: usize| used.checked_add(bytes).filter(|&total| total <= self.limit.bytes());
        self.used.fetch_update(Relaxed, Relaxed, within).is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// One instance's share. Refused growth is no trap, so that a careful guest can go on.
pub(super) struct Meter {
    provider: Arc<MemoryBudget>,
    all_guests: Arc<MemoryBudget>,
    table_elements: usize,
    core_instances: usize,
    pub held: usize,
    /// The limit that growth last ran into, in the call under way.
    pub refused: Option<String>,
}

impl Meter {
    pub fn new(provider: Arc<MemoryBudget>, all_guests: Arc<MemoryBudget>, table_elements: usize) -> Self {
        Self { provider, all_guests, table_elements, core_instances: 0, held: 0, refused: None }
    }

    pub fn admit(&mut self, footprint: Footprint) -> Result<(), String> {
        self.core_instances = footprint.core_instances;
        self.charge(footprint.bytes)
    }

    /// For what the host holds on a guest's behalf. The error is the limit that it would pass.
    pub fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.grow(bytes);
        self.refused.take().map_or(Ok(()), Err)
    }

    fn grow(&mut self, bytes: usize) -> bool {
        if !self.provider.take(bytes) {
            self.refused = Some(format!("its memory limit of {} (limits.memory)", self.provider.limit));
            return false;
        }
        if !self.all_guests.take(bytes) {
            self.provider.give_back(bytes);
            self.refused =
                Some(format!("the memory limit of {} for all guests (limits.guest_memory)", self.all_guests.limit));
            return false;
        }
        self.held += bytes;
        true
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(maximum.is_none_or(|maximum| desired <= maximum) && self.grow(desired.saturating_sub(current)))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired > self.table_elements {
            self.refused = Some(format!("its limit of {} table elements (limits.table_elements)", self.table_elements));
            return Ok(false);
        }
        let bytes = desired.saturating_sub(current) * size_of::<usize>();
        Ok(maximum.is_none_or(|maximum| desired <= maximum) && self.grow(bytes))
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

impl Drop for Meter {
    fn drop(&mut self) {
        self.provider.give_back(self.held);
        self.all_guests.give_back(self.held);
    }
}
