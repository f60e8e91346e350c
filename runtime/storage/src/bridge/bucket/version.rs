//! The version of an object in a bucket: its generation in GCS, and its entity tag elsewhere.

use alcove_core::resource::{Error, Result};

use super::{Bucket, Cloud};
use crate::bridge::objects::Backend;

impl Bucket {
    /// Returns whichever of the two is the version in this cloud.
    ///
    /// Azure quotes a tag in a header but not in a listing, so a version never has the quotes.
    pub(super) fn version_from(
        &self,
        e_tag: Option<&str>,
        generation: Option<&str>,
    ) -> Option<String> {
        match self.cloud {
            Cloud::Gcs => generation.map(str::to_owned),
            Cloud::Azure | Cloud::S3 { .. } => e_tag.map(|tag| tag.trim_matches('"').to_owned()),
        }
    }

    /// Whether the object exists at `version`. It is a conflict if it exists at another one.
    ///
    /// This stands in for a condition that the server may ignore.
    pub(super) async fn exists_at_version(&self, key: &str, version: &str) -> Result<bool> {
        let Some(object) = self.head(key).await? else {
            return Ok(false);
        };
        if object.version.as_deref() != Some(version) {
            return Err(version_conflict());
        }
        Ok(true)
    }
}

/// Returns `version` as an entity tag in quotes.
///
/// A version that cannot be written as a single tag matches no object, so it is a conflict.
pub(super) fn to_entity_tag(version: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b',';
    if !version.bytes().all(is_allowed) {
        return Err(version_conflict());
    }
    Ok(format!("\"{version}\""))
}

/// Returns `version` as a generation for GCS, or a conflict if it can match no object.
pub(super) fn to_generation(version: &str) -> Result<&str> {
    to_entity_tag(version)?;
    // GCS would take generation 0 to mean that the object must be absent.
    if version == "0" {
        return Err(version_conflict());
    }
    Ok(version)
}

pub(super) fn version_conflict() -> Error {
    Error::conflict("it has changed since that version")
}

pub(super) fn missing_version() -> Error {
    Error::failed("the bucket gave no version")
}
