//! Writes an object to a bucket, on a condition and within the credential's headroom.

use alcove_core::resource::{Condition, Error, Result};
use bytes::Bytes;
use object_store::{Error as CloudError, PutMode, PutOptions, UpdateVersion};

use super::headroom::Headroom;
use super::metadata::Metadata;
use super::probe::Conditions;
use super::version::{missing_version, to_entity_tag, to_generation, version_conflict};
use super::{Bucket, request_failed};

/// A write of a whole object.
pub(super) struct Put {
    pub data: Bytes,
    pub metadata: Metadata,
    pub condition: Condition,
}

impl Put {
    /// Returns the write of an object with no metadata.
    pub fn new(data: Bytes, condition: Condition) -> Self {
        Self {
            data,
            metadata: Metadata::new(),
            condition,
        }
    }
}

/// Why a write failed, which decides whether its headroom is refunded.
pub(super) enum PutError {
    /// The write certainly stored nothing.
    NotStored(Error),
    /// The write may have been stored all the same.
    OutcomeUnknown(Error),
}

impl From<PutError> for Error {
    fn from(error: PutError) -> Self {
        match error {
            PutError::NotStored(error) | PutError::OutcomeUnknown(error) => error,
        }
    }
}

impl Bucket {
    /// Refuses a name that the bucket cannot take, and a stale version that it might not check.
    ///
    /// It runs the probe if none has finished yet.
    pub(super) async fn check_before_put(&self, key: &str, condition: &Condition) -> Result<()> {
        self.object_path(key)?;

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
        let headroom = Headroom::of(self);
        headroom.take(put.data.len() as u64).await?;

        let result = self.send_put(key, put).await;
        if let Err(PutError::NotStored(_)) = result {
            headroom.refund();
        }
        Ok(result?)
    }

    /// Sends one write, and returns the object's new version.
    pub(super) async fn send_put(&self, key: &str, put: Put) -> Result<String, PutError> {
        let options = PutOptions {
            mode: put_mode(&put.condition).map_err(PutError::NotStored)?,
            attributes: put.metadata,
            ..PutOptions::default()
        };
        let path = self.object_path(key).map_err(PutError::NotStored)?;

        let response = self
            .cloud_store
            .put_opts(&path, put.data.into(), options)
            .await;
        let written = response.map_err(|error| classify(error, &put.condition))?;

        self.version_from(written.e_tag, written.version)
            .ok_or_else(|| PutError::OutcomeUnknown(missing_version()))
    }
}

fn put_mode(condition: &Condition) -> Result<PutMode> {
    match condition {
        Condition::Any => Ok(PutMode::Overwrite),
        Condition::Absent => Ok(PutMode::Create),
        Condition::Matches(version) => Ok(PutMode::Update(UpdateVersion {
            e_tag: Some(to_entity_tag(version)?),
            version: Some(to_generation(version)?.to_owned()),
        })),
    }
}

/// Returns the error for a write that the bucket refused because of `condition`.
pub(super) fn failed_condition(condition: &Condition) -> Error {
    match condition {
        Condition::Absent => Error::exists("it already exists"),
        Condition::Any | Condition::Matches(_) => version_conflict(),
    }
}

/// Tells the bucket's refusal of a write from a failure that leaves its outcome unknown.
fn classify(error: CloudError, condition: &Condition) -> PutError {
    match error {
        CloudError::AlreadyExists { .. } | CloudError::Precondition { .. } => {
            PutError::NotStored(failed_condition(condition))
        }
        CloudError::PermissionDenied { .. } | CloudError::Unauthenticated { .. } => {
            PutError::NotStored(request_failed(error))
        }
        _ => PutError::OutcomeUnknown(request_failed(error)),
    }
}
