//! Finds out, before the first write, which conditions a server really enforces.
//!
//! The probe makes a scratch object, and sends it requests that the server ought to refuse. A
//! server that lets a write replace a newer object is rejected, since writers would overwrite each
//! other. One that only ignores the version on a delete, or on an object that is gone, is still
//! used: the bucket then checks the version itself just before it acts.
//!
//! The commit of an upload in parts is another request, so it has a probe of its own. That runs
//! before the first such upload, and a server that fails it gets the same check first.

use alcove_core::resource::{Condition, Error, ErrorKind, Result};
use uuid::Uuid;

use super::metadata::Metadata;
use super::put::Put;
use super::upload::Multipart;
use super::{Bucket, Cloud};
use crate::bridge::format::PROBE_PREFIX;
use crate::bridge::objects::{Backend, Depth};

/// How well a usable server enforces conditions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conditions {
    AllEnforced,
    /// A version must be checked before the request that names it is sent.
    SomeIgnored,
}

impl Bucket {
    /// Runs the probe, but accepts a bucket that fails only its writes.
    ///
    /// A bucket that is full must still open, or nothing could be deleted from it.
    pub(super) async fn probe_at_start(&self) -> Result<()> {
        let Err(error) = self.probed_conditions().await else {
            return Ok(());
        };
        if !error.is(ErrorKind::Failed) || !self.can_list_and_delete().await {
            return Err(error);
        }

        tracing::warn!(
            "the bucket takes no writes; it will be tested before the first that it takes: {error}"
        );
        Ok(())
    }

    /// Returns what the probe found, and runs it first if none has finished yet.
    pub(super) async fn probed_conditions(&self) -> Result<Conditions> {
        let conditions = self.conditions.get_or_try_init(|| self.run_probe()).await?;
        Ok(*conditions)
    }

    /// Returns how well the commit of an upload in parts is checked, and probes that if need be.
    pub(super) async fn probed_commit_conditions(&self) -> Result<Conditions> {
        let probe = || async {
            // It has a task of its own, so that a client that hangs up leaves no scratch object.
            let bucket = self.shared()?;
            let probe = async move { bucket.run_commit_probe().await };
            let task = self.uploads.tasks.spawn(probe);
            task.await.map_err(Error::from_source)?
        };
        Ok(*self.uploads.conditions.get_or_try_init(probe).await?)
    }

    async fn run_commit_probe(&self) -> Result<Conditions> {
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
            if was_accepted(upload.commit(condition).await)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn can_list_and_delete(&self) -> bool {
        let listed = self.list("", Depth::Children, 1).await;
        let deleted = self.send_delete(PROBE_PREFIX, None).await;
        listed.is_ok() && deleted.is_ok()
    }

    /// Tests the server on a scratch object, which is deleted whatever the outcome.
    async fn run_probe(&self) -> Result<Conditions> {
        let key = scratch_key();
        let probed = self.find_ignored_conditions(&key).await;
        let cleanup = self.send_delete(&key, None).await;

        let ignored = probed?;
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
        if was_accepted(self.send_delete(key, Some(&first_version)).await)? {
            ignored.push("If-Match on a delete");
        }

        self.send_delete(key, None).await?;
        if was_accepted(self.probe_put(key, 5, if_first_version()).await)? {
            ignored.push("If-Match on a missing object");
        }
        Ok(ignored)
    }

    /// Writes the scratch object so that it gets a new version.
    ///
    /// The object is empty where it can be, so that a credential with no headroom still passes.
    /// S3's version is a hash of the content, so there each round writes a different byte.
    async fn probe_put(&self, key: &str, round: u8, condition: Condition) -> Result<String> {
        let data = match self.cloud {
            Cloud::S3 { .. } => vec![round],
            Cloud::Azure(_) | Cloud::Gcs(_) => Vec::new(),
        };
        self.put_within_headroom(key, Put::new(data.into(), condition))
            .await
    }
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
