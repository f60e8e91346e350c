//! Uploads an object of any size, so that it appears whole or not at all.
//!
//! An object that fits in one part is one conditional PUT. A larger one is sent in parts, which
//! nobody can see until the commit.
//!
//! **The commit.** S3 joins the parts at the object's own key, on the commit's condition. GCS takes
//! no condition there. On Azure, any write of a blob discards the blocks that others have sent for
//! it, and nothing else does. So on those two the parts are joined in a *staging object*, and the
//! commit is a conditional copy of it within the bucket.
//!
//! **The record.** Before the first part is sent, a record of the upload is stored in
//! `alcove-uploads/`, beside the staging object. A task of its own renews the record for as long as
//! the upload is in use. It then removes the parts, the staging object, and last the record.
//!
//! **Recovery.** Every daemon looks for records that are no longer renewed, and removes their
//! uploads in the same way. If the owner was only stalled, its upload fails and changes no file.

mod multipart;
mod protocol;
mod record;
mod writer;

use std::time::Duration;

use tokio_util::task::TaskTracker;

pub(super) use self::multipart::Multipart;
pub(super) use self::record::sweep_periodically;
pub(super) use self::writer::BucketWriter;

/// The longest that a shutdown waits for uploads to be removed. A later start removes the rest.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

/// What the uploads to one bucket have in common.
#[derive(Default)]
pub(super) struct Uploads {
    /// The work that goes on after a writer has been dropped.
    pub tasks: TaskTracker,
}

impl Uploads {
    /// Waits for the uploads that have ended to be removed.
    pub async fn finish(&self) {
        self.tasks.close();
        let waited = tokio::time::timeout(SHUTDOWN_TIMEOUT, self.tasks.wait()).await;
        if waited.is_err() {
            tracing::warn!("unfinished uploads stay in the bucket until a later start");
        }
    }
}
