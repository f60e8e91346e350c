//! Makes a running guest give way, so that its deadline can end it and others get their turn.

use async_trait::async_trait;
use tokio::time::Instant;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use super::engine::{BRIEF, ticks};
use super::guest::Guest;

pub(super) fn install(store: &mut Store<Guest>) {
    store.epoch_deadline_callback(|mut store| {
        // A call that gives way goes on among the slow ones. A small call must not, just because it met a tick.
        if store.data().began.elapsed() < BRIEF {
            return Ok(UpdateDeadline::Continue(1));
        }
        store.data_mut().gave_way_at = ticks();
        Ok(UpdateDeadline::YieldCustom(
            1,
            Box::pin(tokio::task::yield_now()),
        ))
    });
    store.call_hook_async(AfterHostCalls);
    begin(store);
}

pub(super) fn begin(store: &mut Store<Guest>) {
    store.set_epoch_deadline(1);
    store.data_mut().began = Instant::now();
    store.data_mut().gave_way_at = ticks();
}

/// Code looks at the epoch only in loops and on entering a function, and a straight run of host
/// calls has neither.
struct AfterHostCalls;

#[async_trait]
impl CallHookHandler<Guest> for AfterHostCalls {
    async fn handle_call_event(
        &self,
        mut store: StoreContextMut<'_, Guest>,
        event: CallHook,
    ) -> wasmtime::Result<()> {
        if matches!(event, CallHook::ReturningFromHost) && ticks() > store.data().gave_way_at + 1 {
            tokio::task::yield_now().await;
            store.data_mut().gave_way_at = ticks();
        }
        Ok(())
    }
}
