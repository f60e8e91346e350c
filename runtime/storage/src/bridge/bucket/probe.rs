//! Finds out, before the first write, which conditions a server really enforces.
//!
//! The probe makes a scratch object, and sends it requests that the server ought to refuse. A
//! server that lets a write replace a newer object is rejected, since writers would overwrite each
//! other. One that only ignores the version on a delete, or on an object that is gone, is still
//! used: the bucket then checks the version itself just before it acts.
//!
//! The commit of an upload in parts is another request, so it has a probe of its own. That runs
//! before the first such upload, and a server that fails it gets the same check first. So has a
//! copy inside the bucket, which is used only as far as the server checks it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use alcove_core::resource::{Condition, Error, ErrorKind, Result};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::commit::PutError;
use super::metadata::Metadata;
use super::put::Put;
use super::upload::Multipart;
use super::{Bucket, Cloud};
use crate::bridge::format::PROBE_PREFIX;
use crate::bridge::objects::{Backend, Depth, ObjectInfo, join};

/// How well a usable server enforces conditions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conditions {
    AllEnforced,
    /// A version must be checked before the request that names it is sent.
    SomeIgnored,
}

/// When a server may be asked to copy an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Copies {
    /// It checks the version of the source, and the condition on the copy.
    OnCondition,
    /// It checks only the version of the source.
    WithNoCondition,
    Never,
}

/// What the probes found. Each is empty until its probe has run to its end.
#[derive(Default)]
pub(super) struct Findings {
    pub puts: OnceCell<Conditions>,
    commits: OnceCell<Conditions>,
    copies: OnceCell<Copies>,
}

impl Bucket {
    /// Runs the probe, but accepts a bucket that fails only its writes.
    ///
    /// A bucket that is full must still open, or nothing could be deleted from it.
    pub(super) async fn probe_at_start(&self) -> Result<()> {
        // A URL that names a folder takes writes, and fails only here.
        let listed = self.list("", Depth::Children, 1).await;
        listed.map_err(|error| error.context("its url, prefix or credential does not work"))?;

        let Err(error) = self.probed_conditions().await else {
            return Ok(());
        };
        if !error.is(ErrorKind::Failed) || self.send_delete(PROBE_PREFIX, None).await.is_err() {
            return Err(error);
        }

        tracing::warn!(
            "the bucket takes no writes; it will be tested before the first that it takes: {error}"
        );
        Ok(())
    }

    /// Returns what the probe found, and runs it first if none has finished yet.
    pub(super) async fn probed_conditions(&self) -> Result<Conditions> {
        let probing = self.findings.puts.get_or_try_init(|| self.run_probe());
        Ok(*probing.await?)
    }

    /// Returns how well the commit of an upload in parts is checked, and probes that if need be.
    pub(super) async fn probed_commit_conditions(&self) -> Result<Conditions> {
        let probe = || self.run_to_end(Self::run_commit_probe);
        Ok(*self.findings.commits.get_or_try_init(probe).await?)
    }

    /// Returns when the server may be asked to copy, and probes that if need be.
    pub(super) async fn probed_copies(&self) -> Result<Copies> {
        let probe = || self.run_to_end(Self::run_copy_probe);
        Ok(*self.findings.copies.get_or_try_init(probe).await?)
    }

    /// Runs a probe in a task of its own, so that a client that hangs up leaves no scratch object.
    async fn run_to_end<T, F>(&self, probe: fn(Arc<Self>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let task = self.uploads.tasks.spawn(probe(self.shared()?));
        task.await.map_err(Error::from_source)?
    }

    async fn run_copy_probe(self: Arc<Self>) -> Result<Copies> {
        let keys = [scratch_key(), scratch_key()];
        let probed = self.try_copies(&keys[0], &keys[1]).await;
        for key in &keys {
            self.send_delete(key, None).await?;
        }
        probed
    }

    async fn try_copies(&self, source_key: &str, key: &str) -> Result<Copies> {
        let at_version = |version| ObjectInfo::new(source_key.to_owned(), Some(version));
        let stale = at_version(self.probe_put(source_key, 1, Condition::Any).await?);
        let source = at_version(self.probe_put(source_key, 2, Condition::Any).await?);
        let copy = async |source, condition| {
            self.send_copy(source, key, Metadata::new(), &condition)
                .await
        };
        let is_copied = async |source, condition| match copy(source, condition).await {
            Err(PutError::NotStored(error)) if error.is(ErrorKind::Unsupported) => Ok(false),
            outcome => was_accepted(outcome.map_err(Error::from)),
        };

        let first_version = self.probe_put(key, 3, Condition::Any).await?;
        let version = match copy(&source, Condition::Any).await {
            Err(PutError::NotStored(error)) => {
                // If a write fails too, the fault is not the copy's, and may pass.
                self.probe_put(key, 4, Condition::Any).await?;
                tracing::warn!("the bucket makes no copy, so each is read and written: {error}");
                return Ok(Copies::Never);
            }
            outcome => outcome?,
        };
        if is_copied(&stale, Condition::Any).await? {
            return Ok(Copies::Never);
        }
        let is_checked = is_copied(&source, Condition::Matches(version)).await?
            && !is_copied(&source, Condition::Absent).await?
            && !is_copied(&source, Condition::Matches(first_version)).await?;
        if is_checked {
            return Ok(Copies::OnCondition);
        }
        Ok(Copies::WithNoCondition)
    }

    async fn run_commit_probe(self: Arc<Self>) -> Result<Conditions> {
        let key = scratch_key();
        let probed = self.accepts_false_commit(&key).await;
        let cleanup = self.send_delete(&key, None).await;

        let is_ignored = probed?;
        cleanup?;
        if !is_ignored {
            return Ok(Conditions::AllEnforced);
        }
        tracing::warn!(
            "the bucket ignores conditions on an upload in parts; \
             Alcove checks first, so a narrow race remains"
        );
        Ok(Conditions::SomeIgnored)
    }

    /// Whether an upload in parts can replace an object in spite of its condition.
    async fn accepts_false_commit(&self, key: &str) -> Result<bool> {
        let stale_version = self.probe_put(key, 1, Condition::Any).await?;
        self.probe_put(key, 2, Condition::Any).await?;

        let mut upload = Multipart::begin(self.shared()?, key, Metadata::new()).await?;
        upload.send(vec![3].into());
        upload.finish().await?;

        for condition in [Condition::Absent, Condition::Matches(stale_version)] {
            if was_accepted(upload.send_commit(condition).await)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Refuses an Azure account with a hierarchical namespace. There a write makes its folders as
    /// objects of their own, which outlast their files and would pass for files themselves.
    async fn refuse_real_folders(&self) -> Result<()> {
        let folder = scratch_key();
        let key = join(&folder, "file");
        self.probe_put(&key, 1, Condition::Any).await?;
        let found = self.fetch_head(&folder).await;
        self.send_delete(&key, None).await?;

        if found?.is_none() {
            return Ok(());
        }
        self.send_delete(&folder, None).await?;
        Err(Error::invalid(
            "the storage account has a hierarchical namespace (Data Lake Storage), \
             whose folders Alcove cannot remove: use an account without one",
        ))
    }

    /// Tests the server on a scratch object, which is deleted whatever the outcome.
    async fn run_probe(&self) -> Result<Conditions> {
        if let Cloud::Azure = self.cloud {
            self.refuse_real_folders().await?;
        }

        let key = scratch_key();
        let probed = self.find_ignored_conditions(&key).await;
        let cleanup = self.send_delete(&key, None).await;

        let ignored = probed.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => Error::invalid(format!(
                "the bucket has no conditional write, so writers would overwrite each other: \
                 use another ({error})"
            )),
            _ => error,
        })?;
        let conditions = if ignored.is_empty() {
            Conditions::AllEnforced
        } else {
            tracing::warn!(
                "the bucket ignores {}; Alcove checks first, so a narrow race remains",
                ignored.join(" and ")
            );
            Conditions::SomeIgnored
        };

        cleanup?;
        Ok(conditions)
    }

    /// Returns the ignored conditions that can be worked around, and fails on any other.
    async fn find_ignored_conditions(&self, key: &str) -> Result<Vec<&'static str>> {
        let first_version = self.probe_put(key, 1, Condition::Absent).await?;
        let if_first_version = || Condition::Matches(first_version.clone());

        if was_accepted(self.probe_put(key, 2, Condition::Absent).await)? {
            return Err(unsafe_bucket("a second If-None-Match: *"));
        }

        // This write makes the first version stale for every request after it.
        self.probe_put(key, 3, if_first_version()).await?;
        if was_accepted(self.probe_put(key, 4, if_first_version()).await)? {
            return Err(unsafe_bucket("a stale If-Match"));
        }

        let mut ignored = Vec::new();
        if was_accepted(self.send_delete(key, Some(&first_version)).await)?
            || self.lacks_conditional_delete.load(Relaxed)
        {
            ignored.push("If-Match on a delete");
        }

        self.send_delete(key, None).await?;
        if was_accepted(self.probe_put(key, 5, if_first_version()).await)? {
            ignored.push("If-Match on a missing object");
        }
        Ok(ignored)
    }

    /// Writes the scratch object so that it gets a new version. It takes no headroom, so that a
    /// credential with none still passes.
    ///
    /// S3's version is a hash of the content, so each round writes a different byte.
    async fn probe_put(&self, key: &str, round: u8, condition: Condition) -> Result<String> {
        let put = Put::new(vec![round].into(), condition);
        Ok(self.send_put(key, put).await?)
    }
}

/// Whether `key` is a probe's, which must hear each refusal from the server itself.
pub(super) fn is_scratch(key: &str) -> bool {
    key.starts_with(PROBE_PREFIX)
}

fn scratch_key() -> String {
    format!("{PROBE_PREFIX}{}", Uuid::new_v4())
}

/// Whether the server carried out a request whose condition was false.
fn was_accepted<T>(result: Result<T>) -> Result<bool> {
    match result {
        Ok(_) => Ok(true),
        Err(error) if error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists) => Ok(false),
        Err(error) => Err(error),
    }
}

fn unsafe_bucket(accepted: &str) -> Error {
    Error::invalid(format!(
        "the bucket accepts {accepted}, so writers would overwrite each other: use another"
    ))
}
