//! One running copy of a component.

use std::sync::Arc;

use tokio::time::Instant;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use super::preempt;
use super::work::Work;
use crate::abi::{ExportIndices, Exports};
use crate::engine::{Cause, Fault, InstanceMemory};
use crate::guest::{CallContext, Guest, PluginGrants, Tenant};

/// The bytes that a guest may hand over at once beyond the largest resource or cursor. They leave
/// room for a listing, or for changes.
const HANDOVER_SLACK: usize = 16 << 20;

/// The handles that Wasmtime may keep for the component, for each one of `limits.handles`.
const COMPONENT_HANDLES_FACTOR: usize = 4;

/// An instance, which serves one call at a time.
pub(super) struct Instance {
    store: Store<Guest>,
    exports: Exports,
}

impl Instance {
    /// Makes an instance. This runs start-up code, so it needs a deadline like any call.
    pub async fn start(
        linked: &InstancePre<Guest>,
        indices: &ExportIndices,
        grants: Arc<PluginGrants>,
        memory: InstanceMemory,
    ) -> Result<Self, Fault> {
        let max_handover = max_handover(&grants);
        let max_handles = grants.limits.handles;
        let guest = Guest::new(grants, memory)
            .map_err(|error| Fault::new(Cause::Trap, format!("failed: {error}")))?;

        let mut store = Store::new(linked.engine(), guest);
        store.limiter_async(|guest| &mut guest.memory);
        store.set_hostcall_fuel(max_handover);
        store.set_max_component_handles(max_handles.saturating_mul(COMPONENT_HANDLES_FACTOR));
        preempt::install(&mut store);

        let instance = linked.instantiate_async(&mut store).await;
        let exports = instance.and_then(|instance| indices.load(&mut store, &instance));
        let exports = end_call(store.data_mut(), exports)?;
        Ok(Self { store, exports })
    }

    /// Makes a call that is stopped at `deadline`. After a fault, the instance must be dropped.
    pub async fn serve<T>(
        &mut self,
        context: CallContext,
        deadline: Instant,
        work: impl Work<T>,
    ) -> Result<T, Fault> {
        let guest = self.store.data_mut();
        let limit = guest.deadline.clone();
        limit.reset(deadline);
        guest.context = Some(context);
        guest.import_error = None;
        preempt::begin_call(&mut self.store);

        let outcome = tokio::select! {
            biased;
            outcome = work(&self.exports, &mut self.store) => Some(outcome),
            () = limit.reached() => None,
        };
        let guest = self.store.data_mut();
        match outcome {
            Some(outcome) => end_call(guest, outcome),
            None => Err(Fault::timeout(&guest.grants.limits)),
        }
    }

    pub fn tenant(&self) -> Option<&Tenant> {
        self.store.data().tenant.as_ref()
    }

    pub fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }
}

/// Returns the most bytes that a guest may hand to the host at once.
fn max_handover(grants: &PluginGrants) -> usize {
    let resource = grants.services.limits.resource.bytes();
    let cursor = grants.limits.cursor.bytes();
    resource.max(cursor).saturating_add(HANDOVER_SLACK)
}

/// Turns a call's error into a fault. What the guest wrote and the limit that it ran into are
/// cleared in any case, so that they cannot show up in the message of a later call.
fn end_call<T>(guest: &mut Guest, outcome: wasmtime::Result<T>) -> Result<T, Fault> {
    guest.context = None;
    guest.streams.close_all();
    guest.stdout.end_call();
    let stderr = guest.stderr.end_call();
    let passed_limit = guest.memory.take_passed_limit();

    outcome.map_err(|error| {
        let stderr = String::from_utf8_lossy(&stderr);
        Fault::diagnose(&error, passed_limit, &stderr, &guest.grants.limits)
    })
}
