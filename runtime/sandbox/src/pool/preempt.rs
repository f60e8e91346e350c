//! Makes a running guest yield, so that its deadline can end it and other tasks can run.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::future::BoxFuture;
use tokio::task::yield_now;
use tokio::time::Instant;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use crate::engine::{SHORT_CALL, ticks};
use crate::guest::Guest;

/// Sets up a new store, whose start-up code counts as its first call.
pub(super) fn install(store: &mut Store<Guest>) {
    store.epoch_deadline_callback(on_tick);
    store.call_hook_async(YieldAfterHostCalls);
    begin_call(store);
}

pub(super) fn begin_call(store: &mut Store<Guest>) {
    store.set_epoch_deadline(1);

    let guest = store.data_mut();
    guest.call_began = Instant::now();
    guest.last_yield_tick = ticks();
}

fn on_tick(mut store: StoreContextMut<'_, Guest>) -> wasmtime::Result<UpdateDeadline> {
    let guest = store.data_mut();

    // A call that yields goes on among the slow ones. A short call must not end up there just
    // because the clock ticked while it ran.
    if guest.call_began.elapsed() < SHORT_CALL {
        return Ok(UpdateDeadline::Continue(1));
    }

    guest.last_yield_tick = ticks();
    Ok(UpdateDeadline::YieldCustom(1, Box::pin(yield_now())))
}

/// Yields between a guest's calls of the host. Compiled code looks at the epoch only in loops and
/// on entering a function, and a straight run of host calls has neither.
struct YieldAfterHostCalls;

// This is what `async_trait` would make of an async method, less an allocation at every event.
impl CallHookHandler<Guest> for YieldAfterHostCalls {
    fn handle_call_event<'hook, 'store, 'future>(
        &'hook self,
        mut store: StoreContextMut<'store, Guest>,
        event: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>>
    where
        'hook: 'future,
        'store: 'future,
    {
        let is_return = matches!(event, CallHook::ReturningFromHost);
        if !is_return || ticks() <= store.data().last_yield_tick + 1 {
            // This future has no size, so its box takes no memory.
            return Box::pin(poll_fn(|_| Poll::Ready(Ok(()))));
        }
        Box::pin(async move {
            yield_now().await;
            store.data_mut().last_yield_tick = ticks();
            Ok(())
        })
    }
}
