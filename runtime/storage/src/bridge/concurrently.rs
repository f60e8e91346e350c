//! Works on many objects of a store, several at once.

use std::sync::OnceLock;

use alcove_core::resource::Result;
use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, MutexGuard};

use super::objects::Backend;

/// The number of objects that are worked on at once in a bucket. Each takes a connection.
const AT_ONCE_IN_BUCKET: usize = 16;

/// The same on a disk, where small writes that come together share their syncs.
const AT_ONCE_ON_DISK: usize = 64;

/// An object is large above this. The writer of its copy may hold several parts in memory.
const MAX_SMALL_OBJECT_BYTES: u64 = 1 << 20;

/// Returns how many objects may be worked on at once.
pub(super) fn at_once(backend: &dyn Backend) -> usize {
    match backend.directory() {
        Some(_) => AT_ONCE_ON_DISK,
        None => AT_ONCE_IN_BUCKET,
    }
}

/// Lets the large copies of one piece of work run one at a time.
#[derive(Default)]
pub(super) struct LargeCopies(Mutex<()>);

impl LargeCopies {
    /// Waits until an object of `size` bytes may be copied, which it may while the result is held.
    pub async fn permit_for(&self, size: u64) -> Option<MutexGuard<'_, ()>> {
        if size <= MAX_SMALL_OBJECT_BYTES {
            return None;
        }
        Some(self.0.lock().await)
    }
}

/// Runs `process` on each item, `concurrency` at once, and returns the first error.
///
/// After a failure no more are begun. Those under way are left to finish, so that none of their
/// writes lands after the caller has gone on.
pub(super) async fn process_concurrently<'a, T, F>(
    items: &'a [T],
    concurrency: usize,
    process: impl Fn(&'a T) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let first_error = OnceLock::new();
    let attempt = |index: usize| {
        let first_error = &first_error;
        let work = match first_error.get() {
            None => Some(process(&items[index])),
            Some(_) => None,
        };
        async move {
            if let Some(work) = work
                && let Err(error) = work.await
            {
                let _ = first_error.set(error);
            }
            // A disk may answer every look at once, and other calls need this thread too.
            tokio::task::coop::consume_budget().await;
        }
    };
    stream::iter(0..items.len())
        .for_each_concurrent(concurrency, attempt)
        .await;

    match first_error.into_inner() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}
