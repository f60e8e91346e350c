//! Work that a guest leaves to the host.

use alcove_core::resource::{Feed, Result};
use futures_util::future::BoxFuture;

/// Work that begins once the guest's call has succeeded, and so takes neither the guest's instance
/// nor its time.
#[cfg_attr(
    not(feature = "files-bridge"),
    expect(dead_code, reason = "only the bridge takes work over")
)]
pub(crate) enum Deferred {
    /// A job, whose outcome becomes that of the call.
    Job(BoxFuture<'static, Result<()>>),
    /// A feed, which serves the watch that the call was opening.
    Feed(BoxFuture<'static, Result<Box<dyn Feed>>>),
}
