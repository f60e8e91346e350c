//! Tools that share memory, threads and locks among callers, fairly and within bounds.

mod budget;
mod fair_semaphore;
mod inbox;
mod locks;

use tokio::runtime::Handle;

pub use self::budget::{BatchedReservation, Budget, ConnectionBudget, Reservation, Reserved};
pub use self::fair_semaphore::{FairPermit, FairSemaphore, Priority};
pub use self::inbox::{Inbox, Taken};
pub use self::locks::{Locks, TreeGuard, TreeLocks};
use crate::resource::{Error, Result};

/// Runs work that may block on a thread of its own, so that the runtime's threads stay free.
///
/// Dropping the future does not stop the work. A panic in the work is returned as a failure.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => Err(Error::from_source(error)),
    }
}

/// Drops `value` on a thread that may block, and does not wait for that. Outside a runtime, it is
/// dropped at once.
pub fn drop_on_thread(value: impl Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || drop(value));
    }
}
