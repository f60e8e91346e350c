//! Builds the `object_store` client for each cloud.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};
use url::Url;

use super::Cloud;
use super::bearer::BearerProvider;
use super::transport::Transport;

/// The builder insists on an account's name, which counts only in a shared key's signature.
const PLACEHOLDER_AZURE_ACCOUNT: &str = "alcove";

/// The two traits of `object_store` that a bucket needs, as one trait object.
pub(super) trait Backend: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Backend for T {}

/// A bucket's URL, split at its last slash.
pub(super) struct Location<'a> {
    endpoint: &'a str,
    bucket_name: &'a str,
}

impl<'a> Location<'a> {
    /// Accepts only an origin and a path. Errors quote the URL, so it must have no part that could
    /// hold a secret.
    pub fn parse(url: &'a Url) -> Result<Self> {
        let has_path = url.path().len() > 1;
        let origin_and_path = url.origin().ascii_serialization() + url.path();

        if has_path
            && url.as_str() == origin_and_path
            && let Some((endpoint, bucket_name)) = url.as_str().rsplit_once('/')
        {
            return Ok(Self {
                endpoint,
                bucket_name,
            });
        }
        Err(Error::invalid(
            "the bucket's url must end in its name, with no user, password or query",
        ))
    }
}

/// Returns a client that sends every request through `transport`.
pub(super) fn build(
    cloud: &Cloud,
    location: Location,
    transport: Transport,
) -> object_store::Result<Box<dyn Backend>> {
    // `object_store` would retry conditional writes too, so the transport retries the reads itself.
    let no_retries = RetryConfig {
        max_retries: 0,
        ..RetryConfig::default()
    };

    match cloud {
        Cloud::Azure(credential) => {
            let store = MicrosoftAzureBuilder::new()
                .with_account(PLACEHOLDER_AZURE_ACCOUNT)
                .with_endpoint(location.endpoint.to_owned())
                .with_container_name(location.bucket_name)
                .with_credentials(Arc::new(BearerProvider::azure(credential.clone())))
                .with_http_connector(transport)
                .with_retry(no_retries)
                .build()?;
            Ok(Box::new(store))
        }
        Cloud::Gcs(credential) => {
            let store = GoogleCloudStorageBuilder::new()
                .with_base_url(location.endpoint)
                .with_bucket_name(location.bucket_name)
                .with_credentials(Arc::new(BearerProvider::gcs(credential.clone())))
                .with_http_connector(transport)
                .with_retry(no_retries)
                .build()?;
            Ok(Box::new(store))
        }
        Cloud::S3 { keys, region } => {
            let store = AmazonS3Builder::new()
                .with_endpoint(location.endpoint)
                .with_bucket_name(location.bucket_name)
                .with_region(region)
                .with_credentials(Arc::new(static_provider(keys)))
                .with_http_connector(transport)
                .with_retry(no_retries)
                .build()?;
            Ok(Box::new(store))
        }
    }
}

/// Returns a provider of a copy of `keys`, whose type is not `Clone`.
fn static_provider(keys: &AwsCredential) -> StaticCredentialProvider<AwsCredential> {
    StaticCredentialProvider::new(AwsCredential {
        key_id: keys.key_id.clone(),
        secret_key: keys.secret_key.clone(),
        token: keys.token.clone(),
    })
}
