//! Work that a guest leaves to the host. It begins once the guest's call has succeeded, so it takes
//! neither the guest's instance nor its time.

use std::time::Duration;

use futures_util::future::BoxFuture;

use alcove_core::resource::{Feed, Result};

#[cfg_attr(
    not(feature = "files-bridge"),
    expect(dead_code, reason = "only the bridge takes work over")
)]
pub(super) enum Deferred {
    /// Its outcome is the call's.
    Job(BoxFuture<'static, Result<()>>),
    /// It serves the watch that the call was opening.
    Feed(BoxFuture<'static, Result<Box<dyn Feed>>>),
}

/// What a guest's call gave.
pub(super) struct Returned<T> {
    pub value: T,
    pub deferred: Option<Deferred>,
    /// It leaves out the wait for an instance.
    pub took: Duration,
}

impl<T> Returned<T> {
    /// Runs the job that it left, if any.
    pub async fn finish(self) -> Result<T> {
        if let Some(Deferred::Job(job)) = self.deferred {
            job.await?;
        }
        Ok(self.value)
    }
}
