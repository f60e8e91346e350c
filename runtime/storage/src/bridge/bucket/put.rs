//! Writes an object to a bucket in one request, on a condition and within the headroom.

use alcove_core::resource::{Condition, Result};
use bytes::Bytes;
use hyper::Method;

use super::commit::PutError;
use super::headroom::Headroom;
use super::metadata::Metadata;
use super::probe::Conditions;
use super::version::version_conflict;
use super::{Bucket, Cloud};

/// A write of a whole object.
pub(super) struct Put {
    pub data: Bytes,
    /// The write adds its lineage to this.
    pub metadata: Metadata,
    pub condition: Condition,
}

impl Put {
    /// Returns the write of an object with no metadata.
    pub fn new(data: Bytes, condition: Condition) -> Self {
        Self {
            data,
            metadata: Metadata::default(),
            condition,
        }
    }
}

impl Bucket {
    /// Refuses a name that the bucket cannot take, and a stale version that it might not check.
    ///
    /// It runs the probe if none has finished yet.
    pub(super) async fn check_before_put(&self, key: &str, condition: &Condition) -> Result<()> {
        self.check_key(key)?;

        if self.probed_conditions().await? == Conditions::AllEnforced {
            return Ok(());
        }
        if let Condition::Matches(version) = condition
            && !self.exists_at_version(key, version).await?
        {
            return Err(version_conflict());
        }
        Ok(())
    }

    /// Takes the size of the data from the credential's headroom, and then sends the write.
    pub(super) async fn put_within_headroom(&self, key: &str, put: Put) -> Result<String> {
        let size = put.data.len() as u64;
        Headroom::spend(self, size, self.send_put(key, put)).await
    }

    /// Sends a write, and returns the object's new version.
    pub(super) async fn send_put(&self, key: &str, put: Put) -> Result<String, PutError> {
        let request = self.request("a write", Method::PUT, key);
        let mut request = request.map_err(PutError::NotStored)?.body(put.data);
        if let Cloud::Azure = self.cloud {
            request = request.header("x-ms-blob-type", "BlockBlob");
        }

        self.commit_whole(request, key, put.metadata, &put.condition)
            .await
    }
}
