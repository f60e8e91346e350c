//! A store of objects in Azure Blob Storage, Google Cloud Storage or S3.
//!
//! Every call is a [`request::Request`], which `sign` proves and `transport` sends, again if `retry`
//! says so. One that makes an object goes through `commit`, which looks before it sends it again.
//! `probe` finds out which conditions the server really checks.

mod address;
mod commit;
mod copy;
mod delete;
mod download;
mod failure;
pub(super) mod fuzz;
mod headroom;
mod lineage;
mod list;
mod list_xml;
mod metadata;
mod objects;
mod probe;
mod put;
mod read;
mod request;
mod retry;
mod sign;
mod surroundings;
mod transport;
mod upload;
mod version;

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use alcove_core::resource::{Error, Result};
use parking_lot::Mutex;

use self::address::Address;
use self::lineage::Lineages;
pub(super) use self::list::MAX_PAGE_SIZE;
use self::probe::Findings;
use self::surroundings::CrowdedFolders;
use self::upload::Uploads;
use super::{Held, RefreshTokens};
use crate::credentials::{http_client, is_header_safe};

/// Homes in a cloud's bucket.
///
/// Its URL ends in the bucket's or container's name. On S3 and GCS it may instead have no path, and
/// name the bucket in its host.
///
/// It uses only the credential that it is given, and follows no redirect. With `ca_file` it trusts
/// those certificates beside the system's.
pub struct Bucket {
    cloud: Cloud,
    address: Address,
    credential: Held,
    client: reqwest::Client,
    findings: Findings,
    /// MinIO hangs up without saying so after it refuses a condition, which would fail the next
    /// request on that connection. So there a conditional request closes its own.
    is_minio: AtomicBool,
    lacks_conditional_delete: AtomicBool,
    lineages: Lineages,
    crowded_folders: CrowdedFolders,
    /// The keys of other programs that the log has told of.
    passed_over: Mutex<HashSet<String>>,
    uploads: Uploads,
    /// The bucket itself, for the streams and tasks that outlive a call.
    this: Weak<Self>,
}

/// The cloud that a bucket is in.
#[derive(Clone)]
enum Cloud {
    Azure,
    Gcs,
    S3 { region: Arc<str> },
}

impl Bucket {
    /// Returns the store in an Azure Blob container.
    pub fn azure(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Azure, credential, ca_file)
    }

    /// Returns the store in a Google Cloud Storage bucket.
    pub fn gcs(url: &str, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Self::new(url, Cloud::Gcs, credential, ca_file)
    }

    /// Returns the store in an S3 bucket.
    ///
    /// `key_file` is JSON with `access_key_id`, `secret_access_key` and perhaps `session_token`. It
    /// is read again when it changes. `docs/buckets.md` lists what else it may hold.
    pub fn s3(url: &str, region: &str, key_file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let credential = Held::open_s3(key_file, ca_file, RefreshTokens::Use)?;
        Self::s3_with(url, region, credential, ca_file)
    }

    /// Does what [`Self::s3`] does, with keys that are held already.
    #[doc(hidden)]
    pub fn s3_with(url: &str, region: &str, keys: Held, ca_file: Option<&Path>) -> Result<Self> {
        if !is_header_safe(region) {
            return Err(Error::invalid("the region must be plain ASCII"));
        }
        let region = region.into();
        Self::new(url, Cloud::S3 { region }, keys, ca_file)
    }

    /// Keeps the store in this folder of the bucket, and touches no key outside it.
    pub fn with_prefix(mut self, prefix: &str) -> Result<Self> {
        let folder = prefix.trim_matches('/');
        self.address.prefix.clear();
        self.check_key(folder)
            .map_err(|error| error.context("the prefix"))?;
        self.address.prefix = format!("{folder}/");
        Ok(self)
    }

    fn new(url: &str, cloud: Cloud, credential: Held, ca_file: Option<&Path>) -> Result<Self> {
        Ok(Self {
            address: Address::parse(url, &cloud)?,
            cloud,
            credential,
            client: http_client(ca_file)?,
            findings: Findings::default(),
            is_minio: AtomicBool::new(false),
            lacks_conditional_delete: AtomicBool::new(false),
            lineages: Lineages::default(),
            crowded_folders: CrowdedFolders::default(),
            passed_over: Mutex::default(),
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
