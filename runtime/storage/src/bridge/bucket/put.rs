//! Writes an object to a bucket, on a condition and within the credential's headroom.

use alcove_core::resource::{Condition, Error, Result};
use bytes::Bytes;
use object_store::{Error as CloudError, PutMode, UpdateVersion};

use super::probe::Conditions;
use super::version::{missing_version, to_entity_tag, version_conflict};
use super::{Bucket, request_failed};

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

    /// Takes the size of `data` from the credential's headroom, and then sends the write.
    pub(super) async fn put_within_headroom(
        &self,
        key: &str,
        data: Bytes,
        condition: Condition,
    ) -> Result<String> {
        let Some(credential) = self.cloud.bearer_credential() else {
            return Ok(self.send_put(key, data, condition).await?);
        };

        // The token comes first, since a refresh may bring a new figure for the headroom.
        credential.token().await?;
        let reservation = credential.reserve_headroom(data.len() as u64)?;

        let result = self.send_put(key, data, condition).await;
        if let Err(PutError::NotStored(_)) = result {
            credential.refund_headroom(&reservation);
        }
        Ok(result?)
    }

    /// Sends one write, and returns the object's new version.
    pub(super) async fn send_put(
        &self,
        key: &str,
        data: Bytes,
        condition: Condition,
    ) -> Result<String, PutError> {
        let mode = put_mode(&condition).map_err(PutError::NotStored)?;
        let path = self.object_path(key).map_err(PutError::NotStored)?;

        let response = self.backend.put_opts(&path, data.into(), mode.into()).await;
        let written = response.map_err(|error| classify(error, &condition))?;

        self.version_from(written.e_tag, written.version)
            .ok_or_else(|| PutError::OutcomeUnknown(missing_version()))
    }
}

fn put_mode(condition: &Condition) -> Result<PutMode> {
    match condition {
        Condition::Any => Ok(PutMode::Overwrite),
        Condition::Absent => Ok(PutMode::Create),
        // GCS would take generation 0 to mean that the object must be absent.
        Condition::Matches(version) if version == "0" => Err(version_conflict()),
        Condition::Matches(version) => Ok(PutMode::Update(UpdateVersion {
            e_tag: Some(to_entity_tag(version)?),
            version: Some(version.clone()),
        })),
    }
}

/// Tells the bucket's refusal of a write from a failure that leaves its outcome unknown.
fn classify(error: CloudError, condition: &Condition) -> PutError {
    match error {
        CloudError::AlreadyExists { .. } | CloudError::Precondition { .. } => {
            let refusal = match condition {
                Condition::Absent => Error::exists("it already exists"),
                Condition::Any | Condition::Matches(_) => version_conflict(),
            };
            PutError::NotStored(refusal)
        }
        CloudError::PermissionDenied { .. } | CloudError::Unauthenticated { .. } => {
            PutError::NotStored(request_failed(error))
        }
        _ => PutError::OutcomeUnknown(request_failed(error)),
    }
}
