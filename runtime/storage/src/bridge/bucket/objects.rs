//! Implements [`Backend`] for a bucket. Most calls have a module of their own.

use alcove_core::resource::{Attributes, ByteRange, Condition, PageRequest, Result};
use alcove_core::sync::ConnectionBudget;
use async_trait::async_trait;
use bytes::Bytes;

use super::Bucket;
use super::probe::Conditions;
use super::put::Put;
use super::upload::{BucketWriter, sweep_periodically};
use crate::bridge::objects::{
    Backend, Depth, Listing, ListingPage, NewObject, Object, ObjectInfo, ObjectStream,
    ObjectWriter, Prepared, Surroundings,
};

#[async_trait]
impl Backend for Bucket {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        self.fetch(key, max_size).await
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let answer = self.fetch_head(key).await?;
        let info = answer.map(|answer| self.describe_whole(key, &answer.headers));
        info.transpose()
    }

    fn has_room_for_key(&self, key: &str) -> bool {
        self.check_key(key).is_ok()
    }

    async fn surroundings(&self, key: &str, has_folder: bool) -> Result<Option<Surroundings>> {
        self.list_around(key, has_folder).await
    }

    async fn put_object(
        &self,
        key: &str,
        data: Bytes,
        object: NewObject,
        condition: Condition,
    ) -> Result<String> {
        self.check_before_put(key, &condition).await?;
        let put = Put {
            data,
            metadata: self.metadata_for(&object)?,
            condition,
        };
        self.put_within_headroom(key, put).await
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

    async fn delete_placeholder(&self, folder: &str) -> Result<()> {
        self.send_placeholder_delete(folder).await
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

    async fn prepare_copy(
        &self,
        source: &ObjectInfo,
        key: &str,
        object: &NewObject,
    ) -> Result<Option<Box<dyn Prepared>>> {
        self.begin_copy(source, key, object).await
    }

    async fn duplicate(&self, source: &ObjectInfo, key: &str) -> Result<bool> {
        self.copy_to_new_key(source, key).await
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
        self.findings.puts.get() == Some(&Conditions::AllEnforced)
    }

    async fn probe(&self) -> Result<()> {
        self.probe_at_start().await
    }

    fn start_sweeping(&self) {
        tokio::spawn(sweep_periodically(self.this.clone()));
    }
}
