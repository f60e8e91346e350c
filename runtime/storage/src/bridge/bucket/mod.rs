//! Azure Blob, Google Cloud Storage and S3.

mod calls;
mod probe;
mod transport;

use std::path::Path;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use self::transport::Transport;
use super::Held;
use super::credential::{client, fits_a_header, read_secrets};
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;

trait Backend: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Backend for T {}

enum Cloud {
    Azure(Held),
    Gcs(Held),
    S3 {
        keys: Arc<AwsCredential>,
        region: String,
    },
}

/// Homes in a cloud's bucket. Its URL ends in the bucket's or container's name.
///
/// It uses only the credential that it is given, follows no redirect, and repeats no write.
/// With `ca_file` it trusts those certificates beside the system's.
pub struct Bucket {
    backend: Box<dyn Backend>,
    cloud: Cloud,
    url: Url,
    transport: Transport,
    /// Whether the probe found a condition that the server ignores, so that we must look before we act.
    has_gaps: OnceCell<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyPair {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

impl Bucket {
    /// An Azure Blob container.
    pub fn azure(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Azure(credential), ca_file)
    }

    /// A Google Cloud Storage bucket.
    pub fn gcs(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Gcs(credential), ca_file)
    }

    /// An S3 bucket. `key_file` is JSON with `access_key_id`, `secret_access_key` and perhaps `session_token`.
    pub fn s3(url: &str, region: &str, key_file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let pair: KeyPair = read_secrets(
            key_file,
            "access_key_id, secret_access_key and perhaps session_token",
        )?;
        let keys = AwsCredential {
            key_id: pair.access_key_id,
            secret_key: pair.secret_access_key,
            token: pair.session_token,
        };
        if !keys
            .token
            .iter()
            .chain([&keys.key_id])
            .map(String::as_str)
            .chain([region])
            .all(fits_a_header)
        {
            return Err(Error::invalid(
                "the region, the key's id and the session token must be plain ASCII",
            ));
        }
        Self::new(
            url,
            Cloud::S3 {
                keys: Arc::new(keys),
                region: region.to_owned(),
            },
            ca_file,
        )
    }

    fn new(url: &str, cloud: Cloud, ca_file: Option<&Path>) -> Result<Self> {
        let url = secure_url("the bucket's url", url.trim_end_matches('/'))?;
        // Errors quote the URL, so it must have no place for a secret.
        let is_bare =
            url.path().len() > 1 && url.as_str() == url.origin().ascii_serialization() + url.path();
        let parts = url.as_str().rsplit_once('/').filter(|_| is_bare);
        let (endpoint, name) = parts.ok_or_else(|| {
            Error::invalid("the bucket's url must end in its name, with no user, password or query")
        })?;
        let transport = Transport {
            client: client(ca_file)?,
            origin: url.origin(),
            closes_after_conditions: matches!(cloud, Cloud::S3 { .. }),
        };
        // Its retries would take in conditional writes.
        let once = RetryConfig {
            max_retries: 0,
            ..RetryConfig::default()
        };
        let backend: object_store::Result<Box<dyn Backend>> = match &cloud {
            // The account's name counts only in a shared key's signature.
            Cloud::Azure(held) => MicrosoftAzureBuilder::new()
                .with_account("alcove")
                .with_endpoint(endpoint.to_owned())
                .with_container_name(name)
                .with_credentials(transport::for_azure(held.clone()))
                .with_http_connector(transport.clone())
                .with_retry(once)
                .build()
                .map(|store| Box::new(store) as _),
            Cloud::Gcs(held) => GoogleCloudStorageBuilder::new()
                .with_base_url(endpoint)
                .with_bucket_name(name)
                .with_credentials(transport::for_gcs(held.clone()))
                .with_http_connector(transport.clone())
                .with_retry(once)
                .build()
                .map(|store| Box::new(store) as _),
            Cloud::S3 { keys, region } => AmazonS3Builder::new()
                .with_endpoint(endpoint)
                .with_bucket_name(name)
                .with_region(region)
                .with_credentials(Arc::new(StaticCredentialProvider::new(AwsCredential {
                    key_id: keys.key_id.clone(),
                    secret_key: keys.secret_key.clone(),
                    token: keys.token.clone(),
                })))
                .with_http_connector(transport.clone())
                .with_retry(once)
                .build()
                .map(|store| Box::new(store) as _),
        };
        Ok(Self {
            backend: backend.map_err(Error::invalid)?,
            cloud,
            url,
            transport,
            has_gaps: OnceCell::new(),
        })
    }
}
