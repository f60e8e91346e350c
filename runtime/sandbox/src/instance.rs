//! One running copy of a component.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use super::abi::{Exports, Indices};
use super::capability::Grants;
use super::fault::{Cause, Fault};
use super::guest::{CallContext, Guest};
use super::memory::InstanceMemory;
use super::preempt;

/// What a guest may hand over at once beyond the largest resource: a listing, a cursor, changes.
const HANDOVER_SLACK: usize = 16 << 20;

/// A call of one export.
pub(super) trait Work<T>:
    for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>
    + Send
    + 'static
{
}

impl<T, F> Work<T> for F where
    F: for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>
        + Send
        + 'static
{
}

/// Gives a closure the lifetimes of [`Work`], which inference alone does not find.
pub(super) fn as_work<T, F>(work: F) -> F
where
    F: for<'a> FnOnce(&'a Exports, &'a mut Store<Guest>) -> BoxFuture<'a, wasmtime::Result<T>>,
{
    work
}

/// The [`Work`] of calling `interface.function(arguments)`. It takes over what the arguments name.
macro_rules! export_call {
    ($interface:ident.$function:ident($($argument:expr),*)) => {
        $crate::instance::as_work(move |exports, store| {
            Box::pin(async move {
                let export = exports.$interface.as_ref();
                let export = export.ok_or_else(|| wasmtime::format_err!("it has no {}", stringify!($interface)))?;
                export.$function(store, $($argument),*).await
            })
        })
    };
}
pub(super) use export_call;

pub(super) struct Instance {
    store: Store<Guest>,
    exports: Exports,
}

impl Instance {
    /// Runs the guest's start-up code, so it needs a deadline round it like any call.
    pub async fn start(
        linked: &InstancePre<Guest>,
        indices: &Indices,
        grants: Arc<Grants>,
        meter: InstanceMemory,
    ) -> Result<Self, Fault> {
        let handover = grants
            .services
            .limits
            .resource
            .bytes()
            .max(grants.limits.cursor.bytes())
            .saturating_add(HANDOVER_SLACK);
        let handles = grants.limits.handles;
        let guest = Guest::new(grants, meter)
            .map_err(|error| Fault::new(Cause::Trap, format!("failed: {error}")))?;
        let mut store = Store::new(linked.engine(), guest);
        store.limiter_async(|guest| &mut guest.meter);
        store.set_hostcall_fuel(handover);
        store.set_max_component_handles(handles.saturating_mul(4));
        preempt::install(&mut store);
        let instance = linked.instantiate_async(&mut store).await;
        let exports = instance.and_then(|instance| indices.load(&mut store, &instance));
        Ok(Self {
            exports: conclude(store.data_mut(), exports)?,
            store,
        })
    }

    /// After a fault the instance must be dropped.
    pub async fn serve<T>(
        &mut self,
        context: CallContext,
        deadline: Instant,
        work: impl Work<T>,
    ) -> Result<T, Fault> {
        self.store.data_mut().deadline = deadline;
        self.store.data_mut().context = Some(context);
        preempt::begin(&mut self.store);
        let outcome = work(&self.exports, &mut self.store).await;
        conclude(self.store.data_mut(), outcome)
    }

    pub fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }
}

/// Leaves nothing of one call for the next one's message.
fn conclude<T>(guest: &mut Guest, outcome: wasmtime::Result<T>) -> Result<T, Fault> {
    guest.context = None;
    guest.stdout.finish();
    let (stderr, refused) = (guest.stderr.finish(), guest.meter.refused.take());
    outcome.map_err(|error| {
        Fault::explain(
            &error,
            refused,
            &String::from_utf8_lossy(&stderr),
            &guest.grants.limits,
        )
    })
}
