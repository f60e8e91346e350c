//! Implements [`Backend`] for a bucket. Writes and deletes have modules of their own.

use alcove_core::resource::{Condition, Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{Error as CloudError, GetOptions, GetResult, ObjectMeta};

use super::probe::Conditions;
use super::version::missing_version;
use super::{Bucket, Cloud, invalid_input, request_failed};
use crate::bridge::objects::{Backend, Depth, Listing, Object, ObjectInfo, check_key, check_size};

/// The most names that one page of a listing asks for. S3 returns no more than this.
const MAX_PAGE_SIZE: usize = 1000;

impl Bucket {
    /// Returns the path of the object, or refuses a key that the bucket cannot store as it is.
    pub(super) fn object_path(&self, key: &str) -> Result<Path> {
        check_key(key)?;
        if key.contains('\\') && matches!(self.cloud, Cloud::Azure(_)) {
            return Err(Error::invalid(
                "a name cannot hold a backslash, which Azure takes for a slash",
            ));
        }
        // `Path::from` would escape characters, and other programs would see another name.
        Path::parse(key).map_err(invalid_input)
    }

    /// Converts the metadata of `object_store` to ours.
    fn describe(&self, object: ObjectMeta) -> ObjectInfo {
        let modified_ns = object.last_modified.timestamp_nanos_opt();
        ObjectInfo {
            key: object.location.into(),
            size: object.size,
            version: self.version_from(object.e_tag, object.version),
            modified_ns: modified_ns.and_then(|nanos| nanos.try_into().ok()),
            executable: false,
        }
    }

    /// Sends a GET or a HEAD, and returns `None` if the object is not there.
    async fn fetch(&self, key: &str, options: GetOptions) -> Result<Option<GetResult>> {
        let path = self.object_path(key)?;
        match self.cloud_store.get_opts(&path, options).await {
            Ok(response) => Ok(Some(response)),
            Err(CloudError::NotFound { .. }) => Ok(None),
            Err(error) => Err(request_failed(error)),
        }
    }
}

#[async_trait]
impl Backend for Bucket {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        let Some(response) = self.fetch(key, GetOptions::default()).await? else {
            return Ok(None);
        };
        check_size(response.meta.size, max_size)?;

        let version = self
            .version_from(response.meta.e_tag.clone(), response.meta.version.clone())
            .ok_or_else(missing_version)?;
        let data = response.bytes().await.map_err(request_failed)?;
        Ok(Some(Object {
            data: data.into(),
            version,
        }))
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let options = GetOptions {
            head: true,
            ..GetOptions::default()
        };
        let response = self.fetch(key, options).await?;
        Ok(response.map(|response| self.describe(response.meta)))
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        self.put_within_headroom(key, data, condition).await
    }

    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        Ok(self.send_put(key, data, condition).await?)
    }

    /// A delete does not wait for the probe, which a full bucket cannot pass. Until a probe has
    /// shown that the server checks the version, it is checked here first.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        if let Some(version) = version
            && !self.deletes_atomically()
            && !self.exists_at_version(key, version).await?
        {
            return Ok(());
        }
        self.send_delete(key, version).await
    }

    async fn list(&self, folder: &str, depth: Depth, enough: usize) -> Result<Listing> {
        self.object_path(folder)?;
        let prefix = match folder {
            "" => None,
            _ => Some(format!("{folder}/")),
        };
        let delimiter = match depth {
            Depth::Children => Some("/"),
            Depth::Recursive => None,
        };

        let mut listing = Listing::default();
        let mut page_token = None;
        loop {
            let options = PaginatedListOptions {
                delimiter: delimiter.map(Into::into),
                max_keys: Some(enough.min(MAX_PAGE_SIZE)),
                page_token,
                ..PaginatedListOptions::default()
            };
            let page = self
                .cloud_store
                .list_paginated(prefix.as_deref(), options)
                .await
                .map_err(request_failed)?;

            let objects = page.result.objects.into_iter();
            let folders = page.result.common_prefixes.into_iter();
            listing
                .objects
                .extend(objects.map(|object| self.describe(object)));
            listing.folders.extend(folders.map(String::from));

            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() || listing.len() >= enough {
                return Ok(listing);
            }
        }
    }

    fn deletes_atomically(&self) -> bool {
        self.conditions.get() == Some(&Conditions::AllEnforced)
    }

    async fn probe(&self) -> Result<()> {
        self.probe_at_start().await
    }
}
