//! The requests of an upload in parts, as each cloud has them.

use std::time::Duration;

use alcove_core::resource::{Condition, Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper::http::request::Builder;
use hyper::{Method, StatusCode};

use crate::bridge::bucket::metadata::Metadata;
use crate::bridge::bucket::put::{PutError, failed_condition};
use crate::bridge::bucket::request::Answer;
use crate::bridge::bucket::transport::Repeatable;
use crate::bridge::bucket::version::{missing_version, to_entity_tag};
use crate::bridge::bucket::{Bucket, Cloud};

/// The pause between looks at a copy that Azure runs in the background.
const COPY_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The longest wait for such a copy.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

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

    pub(super) async fn begin_parts(&self, key: String, metadata: &Metadata) -> Result<Target> {
        if let Cloud::Azure(_) = self.cloud {
            let upload_id = None;
            return Ok(Target { key, upload_id });
        }

        let request = self.request(Method::POST, &key, &[("uploads", "")])?;
        let request = self.with_metadata(request, metadata);
        let answer = self.send(request, Bytes::new()).await?;
        let answer = answer.check("the start of an upload")?;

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
        // All ids of a blob's blocks must have the same length.
        let block_id = BASE64_STANDARD.encode(format!("{number:06}"));
        let part_number = number.to_string();
        let query = match &target.upload_id {
            Some(id) => [("partNumber", part_number.as_str()), ("uploadId", id)],
            None => [("comp", "block"), ("blockid", &block_id)],
        };

        let request = self.request(Method::PUT, &target.key, &query)?;
        let answer = self.send(request.extension(Repeatable), data).await?;
        let answer = answer.check("a part of an upload")?;

        if target.upload_id.is_none() {
            return Ok(format!("<Latest>{block_id}</Latest>"));
        }
        let tag = answer.entity_tag().ok_or_else(missing_version)?;
        let tag = tag.replace('&', "&amp;").replace('<', "&lt;");
        Ok(format!(
            "<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
        ))
    }

    /// Joins the parts that the XML in `parts` names, and returns the version of their object.
    pub(super) async fn join_parts(
        &self,
        target: &Target,
        parts: &str,
        metadata: &Metadata,
        condition: &Condition,
    ) -> Result<String, PutError> {
        let (request, root) = match &target.upload_id {
            Some(id) => {
                let request = self.request(Method::POST, &target.key, &[("uploadId", id)]);
                (request, "CompleteMultipartUpload")
            }
            None => {
                let request = self.request(Method::PUT, &target.key, &[("comp", "blocklist")]);
                let request = request.map(|request| self.with_metadata(request, metadata));
                (request, "BlockList")
            }
        };
        let request = request.map_err(PutError::NotStored)?;
        let body = format!(r#"<?xml version="1.0" encoding="utf-8"?><{root}>{parts}</{root}>"#);

        let answer = self.send_commit(request, body.into(), condition).await?;
        self.version_in(&answer).map_err(PutError::OutcomeUnknown)
    }

    /// Copies a staging object, with its metadata, to `key`, and returns the version there.
    pub(super) async fn copy_staged(
        &self,
        staged: &Staged,
        key: &str,
        condition: &Condition,
    ) -> Result<String, PutError> {
        let request = self.copy_request(&staged.key, key);
        let mut request = request.map_err(PutError::NotStored)?;
        if let Cloud::Azure(_) = self.cloud {
            // A daemon that takes the upload for abandoned empties the blob before it deletes it.
            let tag = to_entity_tag(&staged.version).map_err(PutError::NotStored)?;
            request = request.header("x-ms-source-if-match", tag);
        }

        let answer = self.send_commit(request, Bytes::new(), condition).await?;
        let version = async { self.version_in(&self.await_copy(key, answer).await?) };
        version.await.map_err(PutError::OutcomeUnknown)
    }

    /// Removes the parts that were sent to `target`, if any are left.
    pub(super) async fn discard_parts(&self, target: &Target) -> Result<()> {
        let Some(id) = &target.upload_id else {
            // Azure discards the blocks that a list leaves out.
            self.join_parts(target, "", &Metadata::new(), &Condition::Any)
                .await?;
            return Ok(());
        };

        let request = self.request(Method::DELETE, &target.key, &[("uploadId", id)])?;
        let answer = self
            .send(request.extension(Repeatable), Bytes::new())
            .await?;
        if answer.status != StatusCode::NOT_FOUND {
            answer.check("the abort of an upload")?;
        }
        Ok(())
    }

    /// Sends a request that makes an object if `condition` holds.
    async fn send_commit(
        &self,
        request: Builder,
        body: Bytes,
        condition: &Condition,
    ) -> Result<Answer, PutError> {
        let request = self.with_condition(request, condition);
        let request = request.map_err(PutError::NotStored)?;
        let answer = self.send(request, body).await;
        let answer = answer.map_err(PutError::OutcomeUnknown)?;

        let Some(code) = answer.error_code() else {
            return Ok(answer);
        };
        let is_refused = match code.as_str() {
            "PreconditionFailed" | "BlobAlreadyExists" => true,
            // S3 says this of a version whose object is gone. Elsewhere it is the staging object.
            "NoSuchKey" => !self.stages_uploads(),
            "SourceConditionNotMet" => false,
            _ => answer.status == StatusCode::PRECONDITION_FAILED,
        };
        if is_refused && *condition != Condition::Any {
            return Err(PutError::NotStored(failed_condition(condition)));
        }

        let failure = answer.failure("the end of an upload");
        if answer.status.is_client_error() {
            return Err(PutError::NotStored(failure));
        }
        Err(PutError::OutcomeUnknown(failure))
    }

    /// Waits for a copy that Azure runs in the background, and returns the last answer about it.
    async fn await_copy(&self, key: &str, mut answer: Answer) -> Result<Answer> {
        let copy_id = answer.header("x-ms-copy-id").map(str::to_owned);
        let deadline = tokio::time::Instant::now() + COPY_TIMEOUT;

        while answer.header("x-ms-copy-status") == Some("pending") {
            if tokio::time::Instant::now() > deadline {
                return Err(Error::timed_out("the bucket is too slow to copy an upload"));
            }
            tokio::time::sleep(COPY_POLL_INTERVAL).await;
            let request = self.request(Method::HEAD, key, &[])?;
            answer = self.send(request, Bytes::new()).await?;
        }

        let is_same_copy = answer.header("x-ms-copy-id") == copy_id.as_deref();
        match answer.header("x-ms-copy-status") {
            None | Some("success") if is_same_copy => Ok(answer),
            _ => Err(Error::failed(
                "the bucket did not finish the copy of an upload",
            )),
        }
    }
}

/// A staging object whose parts have been joined.
pub(super) struct Staged {
    pub key: String,
    pub version: String,
}
