//! The requests of an upload in parts, as each cloud has them.

use std::ops::Range;

use alcove_core::resource::{Condition, Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper::{Method, StatusCode};

use crate::bridge::bucket::commit::{Commit, PutError};
use crate::bridge::bucket::failure::Failure;
use crate::bridge::bucket::metadata::Metadata;
use crate::bridge::bucket::request::{Answer, Request};
use crate::bridge::bucket::version::{missing_version, version_conflict};
use crate::bridge::bucket::{Bucket, Cloud};
use crate::bridge::objects::ObjectInfo;

/// Where the parts of an upload go.
#[derive(Clone)]
pub(super) struct Target {
    /// The key of the object that the parts will be joined in.
    pub key: String,
    /// The server's id for the upload. Azure has none, and knows blocks by their blob's key.
    pub upload_id: Option<String>,
}

impl Bucket {
    /// Whether the parts of an upload are joined in a staging object.
    pub(super) fn stages_uploads(&self) -> bool {
        !matches!(self.cloud, Cloud::S3 { .. })
    }

    /// If the answer to an attempt is lost, an upload with no parts is left behind.
    pub(super) async fn begin_parts(&self, key: String, metadata: &Metadata) -> Result<Target> {
        if let Cloud::Azure = self.cloud {
            let upload_id = None;
            return Ok(Target { key, upload_id });
        }

        let request = self.request("the start of an upload", Method::POST, &key)?;
        let request = self.with_metadata(request.query("uploads", ""), metadata);
        let answer = self.send(&request).await.map_err(Failure::report)?;

        let Some(upload_id) = answer.element("UploadId") else {
            return Err(Error::failed("the bucket gave no id for an upload"));
        };
        let upload_id = Some(upload_id.to_owned());
        Ok(Target { key, upload_id })
    }

    /// Sends a part, whose `number` counts from 1. It returns the XML that names the part when the
    /// parts are joined.
    pub(super) async fn send_part(
        &self,
        target: &Target,
        number: usize,
        data: Bytes,
    ) -> Result<String> {
        let request = self.part_request(target, number)?.body(data);
        let answer = self.send(&request).await.map_err(Failure::report)?;
        name_of_part(target, number, &answer)
    }

    /// Does what [`Self::send_part`] does, with a range of another object on S3.
    pub(super) async fn copy_part(
        &self,
        target: &Target,
        number: usize,
        source: &ObjectInfo,
        range: Range<u64>,
    ) -> Result<String> {
        let mut request = self.part_request(target, number)?;
        // S3 takes no range of a small object, even if that is all of it.
        if range != (0..source.size) {
            let range = format!("bytes={}-{}", range.start, range.end - 1);
            request = request.header("x-amz-copy-source-range", range);
        }

        match self.send(&self.with_source(request, source).await?).await {
            Ok(answer) => name_of_part(target, number, &answer),
            Err(failure) if failure.is_not_implemented() => {
                Err(Error::unsupported(failure.report()))
            }
            Err(failure) if failure.has_status(StatusCode::PRECONDITION_FAILED) => {
                Err(version_conflict())
            }
            Err(failure) => Err(failure.report()),
        }
    }

    fn part_request(&self, target: &Target, number: usize) -> Result<Request> {
        let request = self.request("a part of an upload", Method::PUT, &target.key)?;
        Ok(match &target.upload_id {
            Some(id) => request
                .query("partNumber", &number.to_string())
                .query("uploadId", id),
            None => request
                .query("comp", "block")
                .query("blockid", &block_id(number)),
        })
    }

    /// Joins the parts that the XML in `parts` names, and returns the version of their object.
    pub(super) async fn join_parts(
        &self,
        target: &Target,
        parts: &str,
        metadata: &Metadata,
        condition: &Condition,
    ) -> Result<String, PutError> {
        let request = self.join_request(target, parts, metadata);
        let commit = Commit {
            key: &target.key,
            metadata,
            condition,
        };
        self.commit(request.map_err(PutError::NotStored)?, commit)
            .await
    }

    fn join_request(&self, target: &Target, parts: &str, metadata: &Metadata) -> Result<Request> {
        let purpose = "the end of an upload";
        let (request, root) = match &target.upload_id {
            Some(id) => {
                let request = self.request(purpose, Method::POST, &target.key)?;
                (request.query("uploadId", id), "CompleteMultipartUpload")
            }
            None => {
                let request = self.request(purpose, Method::PUT, &target.key)?;
                let request = request.query("comp", "blocklist");
                (self.with_metadata(request, metadata), "BlockList")
            }
        };
        let body = format!(r#"<?xml version="1.0" encoding="utf-8"?><{root}>{parts}</{root}>"#);
        Ok(request.body(body))
    }

    /// Removes the parts that were sent to `target`, if any are left.
    pub(super) async fn discard_parts(&self, target: &Target) -> Result<()> {
        let request = match &target.upload_id {
            Some(id) => self
                .request("the abort of an upload", Method::DELETE, &target.key)?
                .query("uploadId", id),
            // Azure discards the blocks that a list leaves out.
            None => self.join_request(target, "", &Metadata::new())?,
        };
        match self.send(&request).await {
            Err(failure) if !failure.is_missing() => Err(failure.report()),
            _ => Ok(()),
        }
    }
}

/// All ids of a blob's blocks must have the same length.
fn block_id(number: usize) -> String {
    BASE64_STANDARD.encode(format!("{number:06}"))
}

/// Returns the XML that names a part, given the answer to its request.
fn name_of_part(target: &Target, number: usize, answer: &Answer) -> Result<String> {
    if target.upload_id.is_none() {
        return Ok(format!("<Latest>{}</Latest>", block_id(number)));
    }
    let tag = answer.entity_tag().ok_or_else(missing_version)?;
    let tag = tag.replace('&', "&amp;").replace('<', "&lt;");
    Ok(format!(
        "<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
    ))
}
