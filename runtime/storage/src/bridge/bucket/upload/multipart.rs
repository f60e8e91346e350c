//! One upload in parts, which removes itself from the bucket once it has been dropped.
//!
//! Each request runs to its end in a task that keeps the upload in use. A request that was only
//! cut off could still land after the removal, and would then stay for good.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alcove_core::resource::{Condition, Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::protocol::Target;
use super::record::{RENEW_INTERVAL, Record, warn_of_leftover};
use crate::bridge::Bucket;
use crate::bridge::bucket::commit::PutError;
use crate::bridge::bucket::headroom::Headroom;
use crate::bridge::bucket::metadata::Metadata;
use crate::bridge::bucket::probe::Conditions;
use crate::bridge::objects::{Backend, ObjectInfo, Prepared};

/// An upload in parts, as its writer holds it.
pub(in crate::bridge::bucket) struct Multipart {
    in_use: Arc<InUse>,
    /// The parts that are on their way, in order.
    sending: VecDeque<JoinHandle<Result<String>>>,
    /// The number of parts that have been begun.
    count: usize,
    /// The XML that names the parts that have arrived.
    arrived: String,
    /// The staging object, once the parts have been joined in one.
    staged: Option<ObjectInfo>,
}

/// What the writer and its requests share. The removal starts when the last of them is done.
struct InUse {
    upload: Arc<Upload>,
    target: Target,
    _release: DropGuard,
}

/// What outlives them, until the removal has ended.
struct Upload {
    bucket: Arc<Bucket>,
    key: String,
    metadata: Metadata,
    headroom: Headroom,
    /// Whether a commit has succeeded, or may have. The headroom then stays spent.
    may_be_stored: AtomicBool,
}

impl Multipart {
    /// Begins an upload to `key`, and stores its record.
    pub async fn begin(bucket: Arc<Bucket>, key: &str, metadata: Metadata) -> Result<Self> {
        let metadata = bucket.with_new_lineage(metadata, key, &Condition::Any);
        let upload = Arc::new(Upload {
            headroom: Headroom::of(&bucket),
            bucket: bucket.clone(),
            key: key.to_owned(),
            metadata,
            may_be_stored: AtomicBool::new(false),
        });
        let (begun, in_use) = oneshot::channel();
        bucket.uploads.tasks.spawn(upload.look_after(begun));

        Ok(Self {
            in_use: Arc::new(in_use.await.map_err(Error::from_source)??),
            sending: VecDeque::new(),
            count: 0,
            arrived: String::new(),
            staged: None,
        })
    }

    /// Returns the number of parts that have been begun.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes the credential's headroom for a part. It comes back if the upload is abandoned.
    pub async fn take_headroom(&self, bytes: u64) -> Result<()> {
        self.in_use.upload.headroom.take(bytes).await
    }

    /// Starts to send the next part.
    pub fn send(&mut self, data: Bytes) {
        self.count += 1;
        let number = self.count;
        let task = self.spawn(|in_use| async move {
            let bucket = &in_use.upload.bucket;
            bucket.send_part(&in_use.target, number, data).await
        });
        self.sending.push_back(task);
    }

    /// Starts to copy the next part from `source`.
    pub fn copy_part(&mut self, source: ObjectInfo, range: Range<u64>) {
        self.count += 1;
        let number = self.count;
        let task = self.spawn(|in_use| async move {
            let bucket = &in_use.upload.bucket;
            bucket
                .copy_part(&in_use.target, number, &source, range)
                .await
        });
        self.sending.push_back(task);
    }

    /// Waits until no more than `count` parts are on their way.
    pub async fn drain_to(&mut self, count: usize) -> Result<()> {
        while self.sending.len() > count
            && let Some(task) = self.sending.pop_front()
        {
            self.arrived += &task.await.map_err(Error::from_source)??;
        }
        Ok(())
    }

    /// Waits for all parts, and joins them if that takes place in a staging object.
    pub async fn finish(&mut self) -> Result<()> {
        self.drain_to(0).await?;
        if !self.in_use.upload.bucket.stages_uploads() {
            return Ok(());
        }

        let parts = std::mem::take(&mut self.arrived);
        let task = self.spawn(|in_use| async move {
            let version = in_use.join(&parts, &Condition::Any).await?;
            Ok(ObjectInfo::new(in_use.target.key.clone(), Some(version)))
        });
        self.staged = Some(task.await.map_err(Error::from_source)??);
        Ok(())
    }

    /// Sends the commit, and leaves it to the server to check `condition`.
    pub async fn send_commit(&self, condition: Condition) -> Result<String> {
        let parts = self.arrived.clone();
        let staged = self.staged.clone();
        let task = self.spawn(|in_use| async move {
            let Upload { bucket, key, .. } = &*in_use.upload;
            let metadata = in_use.upload.metadata.clone();
            let result = match staged {
                // A daemon that takes the upload for abandoned empties the staging object, so the
                // copy must be of its version.
                Some(staged) => bucket.send_copy(&staged, key, metadata, &condition).await,
                None => in_use.join(&parts, &condition).await,
            };
            if !matches!(result, Err(PutError::NotStored(_))) {
                in_use.upload.may_be_stored.store(true, Ordering::Relaxed);
            }
            Ok(result?)
        });
        task.await.map_err(Error::from_source)?
    }

    /// Runs a request to its end, with the upload in use.
    fn spawn<T, F>(&self, request: impl FnOnce(Arc<InUse>) -> F) -> JoinHandle<Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        tokio::spawn(request(self.in_use.clone()))
    }
}

#[async_trait]
impl Prepared for Multipart {
    async fn commit(&mut self, condition: Condition) -> Result<String> {
        let Upload { bucket, key, .. } = &*self.in_use.upload;
        bucket.check_before_put(key, &condition).await?;

        if bucket.probed_commit_conditions().await? == Conditions::SomeIgnored {
            let found = bucket.head(key).await?.and_then(|object| object.version);
            condition.check("it", found.as_deref())?;
        }
        self.send_commit(condition).await
    }
}

impl InUse {
    async fn join(&self, parts: &str, condition: &Condition) -> Result<String, PutError> {
        let Upload {
            bucket, metadata, ..
        } = &*self.upload;
        bucket
            .join_parts(&self.target, parts, metadata, condition)
            .await
    }
}

impl Upload {
    /// Begins the upload, keeps its record alive while it is in use, and then removes it.
    async fn look_after(self: Arc<Self>, begun: oneshot::Sender<Result<InUse>>) {
        let mut record = match Record::begin(&self.bucket, &self.key, &self.metadata).await {
            Ok(record) => record,
            Err(error) => return drop(begun.send(Err(error))),
        };

        let released = CancellationToken::new();
        let in_use = InUse {
            upload: self.clone(),
            target: record.target.clone(),
            _release: released.clone().drop_guard(),
        };
        // If the save fails or the writer has gone, `in_use` is dropped here.
        let saved = record.save(&self.bucket).await;
        drop(begun.send(saved.map(|()| in_use)));

        while tokio::time::timeout(RENEW_INTERVAL, released.cancelled())
            .await
            .is_err()
        {
            if let Err(error) = record.save(&self.bucket).await {
                tracing::debug!("cannot renew an upload's record: {error}");
            }
        }

        match record.remove(&self.bucket).await {
            Ok(()) if self.may_be_stored.load(Ordering::Relaxed) => {}
            Ok(()) => self.headroom.refund(),
            Err(error) => warn_of_leftover(&error),
        }
    }
}
