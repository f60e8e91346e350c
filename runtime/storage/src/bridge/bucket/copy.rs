//! Copies an object inside the bucket, so that its content does not pass through the daemon.

use std::sync::Arc;

use alcove_core::resource::{Condition, ErrorKind, Result};
use async_trait::async_trait;
use hyper::Method;

use super::commit::PutError;
use super::headroom::Headroom;
use super::metadata::Metadata;
use super::probe::Copies;
use super::request::Request;
use super::sign::AZURE_COPY_SOURCE;
use super::upload::Multipart;
use super::version::{missing_version, to_entity_tag, to_generation};
use super::{Bucket, Cloud};
use crate::bridge::objects::{NewObject, ObjectInfo, Prepared};

/// The largest object that S3 copies with one request.
pub(super) const MAX_S3_COPY: u64 = 5 << 30;

/// Azure takes 2 KiB as the URL of a copy's source. This leaves room for the host and for a SAS.
const MAX_AZURE_SOURCE_PATH: usize = 1400;

/// A copy in parts takes five requests, so a smaller object is cheaper to read and write.
const MIN_COPY_IN_PARTS: u64 = 64 * 1024;

/// The size of a part that is copied. S3's 10,000 parts then hold its largest object.
const COPIED_PART_SIZE: u64 = 1 << 30;

/// A copy that takes one request, which is its commit.
struct WholeCopy {
    bucket: Arc<Bucket>,
    source: ObjectInfo,
    key: String,
    metadata: Metadata,
}

#[async_trait]
impl Prepared for WholeCopy {
    async fn commit(&mut self, condition: Condition) -> Result<String> {
        let bucket = &self.bucket;
        bucket.check_before_put(&self.key, &condition).await?;
        let copying = bucket.send_copy(&self.source, &self.key, self.metadata.clone(), &condition);
        Headroom::spend(bucket, self.source.size, copying).await
    }
}

impl Bucket {
    /// Prepares a copy that may be committed on any condition, unless the server cannot do that.
    pub(super) async fn begin_copy(
        &self,
        source: &ObjectInfo,
        key: &str,
        object: &NewObject,
    ) -> Result<Option<Box<dyn Prepared>>> {
        self.check_key(key)?;
        let metadata = self.metadata_for(object)?;
        let copies = self.probed_copies().await?;

        if copies == Copies::OnCondition && self.copies_at_once(source) {
            return Ok(Some(Box::new(WholeCopy {
                bucket: self.shared()?,
                source: source.clone(),
                key: key.to_owned(),
                metadata,
            })));
        }
        let is_s3 = matches!(self.cloud, Cloud::S3 { .. });
        if !is_s3 || copies == Copies::Never || source.size < MIN_COPY_IN_PARTS {
            return Ok(None);
        }

        match self.copy_parts(source, key, metadata).await {
            Ok(upload) => Ok(Some(Box::new(upload))),
            Err(error) if error.is(ErrorKind::Unsupported) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Copies an object with its attributes to a key that nobody else writes. Returns `false` if
    /// that takes more than one request.
    pub(super) async fn copy_to_new_key(&self, source: &ObjectInfo, key: &str) -> Result<bool> {
        if self.probed_copies().await? == Copies::Never || !self.copies_at_once(source) {
            return Ok(false);
        }
        let metadata = self.metadata_for(&NewObject::with(source.attributes()))?;
        let copying = self.send_copy(source, key, metadata, &Condition::Any);
        Headroom::spend(self, source.size, copying).await?;
        Ok(true)
    }

    fn copies_at_once(&self, source: &ObjectInfo) -> bool {
        match self.cloud {
            Cloud::S3 { .. } => source.size <= MAX_S3_COPY,
            Cloud::Gcs => true,
            Cloud::Azure => {
                let path = self.path_of(&source.key);
                path.is_ok_and(|path| path.len() <= MAX_AZURE_SOURCE_PATH)
            }
        }
    }

    /// Copies `source` as the parts of an upload, whose commit S3's servers do check.
    async fn copy_parts(
        &self,
        source: &ObjectInfo,
        key: &str,
        metadata: Metadata,
    ) -> Result<Multipart> {
        let mut upload = Multipart::begin(self.shared()?, key, metadata).await?;
        upload.take_headroom(source.size).await?;
        for start in (0..source.size).step_by(COPIED_PART_SIZE as usize) {
            let end = source.size.min(start + COPIED_PART_SIZE);
            upload.copy_part(source.clone(), start..end);
            upload.drain_to(0).await?;
        }
        upload.finish().await?;
        Ok(upload)
    }

    /// Copies `source`, if it is still at its version, and gives the copy `metadata`.
    pub(super) async fn send_copy(
        &self,
        source: &ObjectInfo,
        key: &str,
        metadata: Metadata,
        condition: &Condition,
    ) -> Result<String, PutError> {
        let request = self.copy_request(source, key).await;
        let request = request.map_err(PutError::NotStored)?;
        self.commit_whole(request, key, metadata, condition).await
    }

    /// Begins a request that copies `source` to `key`, with the metadata that the request carries.
    pub(super) async fn copy_request(&self, source: &ObjectInfo, key: &str) -> Result<Request> {
        let request = self.request("a copy", Method::PUT, key)?;
        let request = self.with_source(request, source).await?;
        Ok(match self.cloud {
            Cloud::Azure => request,
            Cloud::Gcs => request.header("x-goog-metadata-directive", "REPLACE"),
            Cloud::S3 { .. } => request.header("x-amz-metadata-directive", "REPLACE"),
        })
    }

    /// Has a request take its content from `source`, which must still be at its version.
    pub(super) async fn with_source(
        &self,
        request: Request,
        source: &ObjectInfo,
    ) -> Result<Request> {
        let path = self.path_of(&source.key)?;
        let version = source.version.as_deref().ok_or_else(missing_version)?;

        Ok(match self.cloud {
            Cloud::Azure => request
                .header(AZURE_COPY_SOURCE, format!("{}/{path}", self.address.url))
                .header("x-ms-source-if-match", to_entity_tag(version)?),
            Cloud::Gcs => request
                .header(
                    "x-goog-copy-source",
                    format!("{}/{path}", self.name().await?),
                )
                .header(
                    "x-goog-copy-source-if-generation-match",
                    to_generation(version)?,
                ),
            Cloud::S3 { .. } => request
                .header(
                    "x-amz-copy-source",
                    format!("{}/{path}", self.name().await?),
                )
                .header("x-amz-copy-source-if-match", to_entity_tag(version)?),
        })
    }
}
