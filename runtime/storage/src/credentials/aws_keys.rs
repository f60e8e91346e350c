//! The file of keys that requests are signed with, for AWS and the stores that copy it.

use std::path::Path;

use alcove_core::resource::{Error, Result};
use serde::Deserialize;

use super::is_header_safe;
use super::secret_file::read_secrets;

/// The contents of a key file.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl AwsKeys {
    /// Reads and checks a key file. This blocks.
    pub fn read(file: &Path) -> Result<Self> {
        let fields = "access_key_id, secret_access_key and perhaps session_token";
        let keys: Self = read_secrets(file, fields)?;
        keys.checked()
            .map_err(|error| error.context(file.display()))
    }

    /// Returns the keys, unless a header cannot hold them.
    pub(crate) fn checked(self) -> Result<Self> {
        let session_token = self.session_token.as_deref().unwrap_or_default();
        if !is_header_safe(&self.access_key_id) || !is_header_safe(session_token) {
            return Err(Error::invalid(
                "the key's id and the session token must be plain ASCII",
            ));
        }
        Ok(self)
    }

    /// Returns the keys as the signer takes them.
    #[cfg(feature = "files-bridge")]
    pub fn to_credential(&self) -> object_store::aws::AwsCredential {
        object_store::aws::AwsCredential {
            key_id: self.access_key_id.clone(),
            secret_key: self.secret_access_key.clone(),
            token: self.session_token.clone(),
        }
    }
}
