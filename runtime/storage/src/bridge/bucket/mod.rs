//! A store of objects in Azure Blob Storage, Google Cloud Storage or S3.
//!
//! The `object_store` crate speaks each cloud's protocol. This module adds what that crate lacks:
//! a conditional delete, a conditional upload in parts, a probe for servers that ignore conditions,
//! and a transport that reaches only the configured origin.

mod bearer;
mod cloud_store;
mod delete;
mod download;
mod headroom;
mod list;
mod metadata;
mod objects;
mod probe;
mod put;
mod read;
mod request;
mod transport;
mod upload;
mod version;

use std::error::Error as StdError;
use std::path::Path;
use std::sync::{Arc, Weak};

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::secure_url::secure_url;
use object_store::aws::AwsCredential;
use tokio::sync::OnceCell;
use tokio::time::error::Elapsed;
use url::Url;

use self::cloud_store::{CloudStore, Location};
use self::probe::Conditions;
use self::transport::Transport;
use self::upload::Uploads;
use super::Held;
use crate::credentials::{AwsKeys, http_client, is_header_safe};

/// Homes in a cloud's bucket. Its URL ends in the bucket's or container's name.
///
/// It uses only the credential that it is given, follows no redirect, and repeats no commit.
/// With `ca_file` it trusts those certificates beside the system's.
pub struct Bucket {
    cloud_store: Box<dyn CloudStore>,
    cloud: Cloud,
    url: Url,
    transport: Transport,
    /// What the probe found. It is empty until a probe has run to its end.
    conditions: OnceCell<Conditions>,
    uploads: Uploads,
    /// The bucket itself, for the streams and tasks that outlive a call.
    this: Weak<Self>,
}

/// The cloud that a bucket is in, and the credential for it.
enum Cloud {
    Azure(Held),
    Gcs(Held),
    S3 {
        keys: Arc<AwsCredential>,
        region: String,
    },
}

impl Cloud {
    /// Returns the credential of a cloud that takes a bearer token. S3 takes a signature instead.
    fn bearer_credential(&self) -> Option<&Held> {
        match self {
            Self::Azure(credential) | Self::Gcs(credential) => Some(credential),
            Self::S3 { .. } => None,
        }
    }
}

impl Bucket {
    /// Returns the store in an Azure Blob container.
    pub fn azure(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Azure(credential), ca_file)
    }

    /// Returns the store in a Google Cloud Storage bucket.
    pub fn gcs(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Gcs(credential), ca_file)
    }

    /// Returns the store in an S3 bucket.
    ///
    /// `key_file` is JSON with `access_key_id`, `secret_access_key` and perhaps `session_token`.
    pub fn s3(url: &str, region: &str, key_file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let keys = AwsKeys::read(key_file)?.to_credential();
        if !is_header_safe(region) {
            return Err(Error::invalid("the region must be plain ASCII"));
        }

        let cloud = Cloud::S3 {
            keys: Arc::new(keys),
            region: region.to_owned(),
        };
        Self::new(url, cloud, ca_file)
    }

    fn new(url: &str, cloud: Cloud, ca_file: Option<&Path>) -> Result<Self> {
        let url = secure_url("the bucket's url", url.trim_end_matches('/'))?;
        let location = Location::parse(&url)?;

        let transport = Transport {
            client: http_client(ca_file)?,
            origin: url.origin(),
            close_after_conditional: matches!(cloud, Cloud::S3 { .. }),
        };
        let cloud_store =
            cloud_store::build(&cloud, location, transport.clone()).map_err(invalid_input)?;

        Ok(Self {
            cloud_store,
            cloud,
            url,
            transport,
            conditions: OnceCell::new(),
            uploads: Uploads::default(),
            this: Weak::new(),
        })
    }

    /// Returns the bucket in the form that a store of Homes holds it in.
    pub(super) fn into_shared(self) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            ..self
        })
    }

    fn shared(&self) -> Result<Arc<Self>> {
        let shared = self.this.upgrade();
        shared.ok_or_else(|| Error::failed("the bucket is not open"))
    }
}

/// Returns the error for a setting or a name that `object_store` rejected.
fn invalid_input(error: impl StdError + Send + Sync + 'static) -> Error {
    Error::invalid(&error).with_source(error)
}

/// Returns the error for a request to the bucket that failed.
fn request_failed(error: impl StdError + Send + Sync + 'static) -> Error {
    let timed_out = is_timeout(&error);
    let failure = Error::from_source(error).context("the bucket of Homes failed");
    if timed_out {
        failure.with_reason(Reason::TimedOut)
    } else {
        failure
    }
}

/// Whether a timeout of the HTTP client or of the transport is among the causes of `error`.
fn is_timeout(error: &(dyn StdError + 'static)) -> bool {
    std::iter::successors(Some(error), |&cause| cause.source()).any(|cause| {
        let from_client = cause.downcast_ref().is_some_and(reqwest::Error::is_timeout);
        from_client || cause.is::<Elapsed>()
    })
}
