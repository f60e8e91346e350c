//! Implements [`Backend`] for a bucket. Most calls have a module of their own.

use alcove_core::resource::{Attributes, ByteRange, Condition, Error, PageRequest, Result};
use alcove_core::sync::ConnectionBudget;
use async_trait::async_trait;
use bytes::Bytes;
use object_store::GetOptions;
use object_store::path::Path;

use super::probe::Conditions;
use super::put::Put;
use super::upload::{BucketWriter, sweep_periodically};
use super::version::missing_version;
use super::{Bucket, Cloud, invalid_input, request_failed};
use crate::bridge::objects::{
    Backend, Depth, Listing, ListingPage, NewObject, Object, ObjectInfo, ObjectStream,
    ObjectWriter, check_key, check_size,
};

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
        let response = self.fetch_head(key).await?;
        Ok(response.map(|response| self.describe(response.meta, &response.attributes)))
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        self.put_within_headroom(key, Put::new(data, condition))
            .await
    }

    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        Ok(self.send_put(key, Put::new(data, condition)).await?)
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
        self.list_names(folder, depth, enough).await
    }

    async fn open(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>> {
        self.open_range(key, range).await
    }

    async fn create(
        &self,
        key: &str,
        object: NewObject,
        budget: Option<&ConnectionBudget>,
    ) -> Result<Box<dyn ObjectWriter>> {
        let writer = BucketWriter::new(self.shared()?, key, object, budget).await?;
        Ok(Box::new(writer))
    }

    async fn list_page(&self, folder: &str, page: PageRequest) -> Result<ListingPage> {
        self.list_details(folder, page).await
    }

    async fn set_attributes(
        &self,
        key: &str,
        version: &str,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        self.probed_conditions().await?;
        self.change_attributes(key, version, attributes).await
    }

    async fn finish_uploads(&self) {
        self.uploads.finish().await;
    }

    fn deletes_atomically(&self) -> bool {
        self.conditions.get() == Some(&Conditions::AllEnforced)
    }

    async fn probe(&self) -> Result<()> {
        self.probe_at_start().await
    }

    fn start_sweeping(&self) {
        tokio::spawn(sweep_periodically(self.this.clone()));
    }
}
