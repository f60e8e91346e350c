//! Finds out, before the first write, which conditions a server really honours.

use super::Bucket;
use crate::bridge::format::PROBE_PREFIX;
use crate::bridge::objects::Objects;
use alcove_core::resource::{Condition, Error, ErrorKind, Result};

/// Whether the server let through what it should have refused.
fn accepted<T>(outcome: Result<T>) -> Result<bool> {
    match outcome {
        Err(refusal) if refusal.is(ErrorKind::Conflict) || refusal.is(ErrorKind::Exists) => {
            Ok(false)
        }
        outcome => outcome.map(|_| true),
    }
}

impl Bucket {
    /// A bucket that is full must still open, or nothing could be deleted from it.
    pub(super) async fn probe_at_start(&self) -> Result<()> {
        match self.has_gaps().await {
            Err(error) if error.is(ErrorKind::Failed) => {
                let (listed, deleted) = (
                    self.list("", false, 1).await,
                    self.send_delete(PROBE_PREFIX, None).await,
                );
                listed.and(deleted).map_err(|_| error.clone())?;
                tracing::warn!(
                    "the bucket takes no writes; it will be tested before the first that it takes: {error}"
                );
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    pub(super) async fn has_gaps(&self) -> Result<bool> {
        self.has_gaps
            .get_or_try_init(|| self.try_conditions())
            .await
            .copied()
    }

    async fn try_conditions(&self) -> Result<bool> {
        let key = format!("{PROBE_PREFIX}{}", uuid::Uuid::new_v4());
        let gaps = self.find_gaps(&key).await;
        let tidied = self.send_delete(&key, None).await;
        let gaps = gaps?;
        if !gaps.is_empty() {
            tracing::warn!(
                "the bucket ignores {}; Alcove checks first, so a narrow race remains",
                gaps.join(" and ")
            );
        }
        tidied.map(|()| !gaps.is_empty())
    }

    /// Sends no bytes of content that a full credential would refuse, where versions allow.
    async fn find_gaps(&self, key: &str) -> Result<Vec<&'static str>> {
        // S3's version is a hash of the content.
        let differs = matches!(self.cloud, super::Cloud::S3 { .. });
        let put = |round: u8, condition| {
            self.put_within_headroom(key, vec![round; usize::from(differs)].into(), condition)
        };
        let unsafe_bucket = |what: &str| {
            Error::invalid(format!(
                "the bucket accepts {what}, so writers would overwrite each other: use another"
            ))
        };

        let stale = put(1, Condition::Absent).await?;
        if accepted(put(2, Condition::Absent).await)? {
            return Err(unsafe_bucket("a second If-None-Match: *"));
        }
        put(3, Condition::Matches(stale.clone())).await?;
        if accepted(put(4, Condition::Matches(stale.clone())).await)? {
            return Err(unsafe_bucket("a stale If-Match"));
        }
        let mut gaps = Vec::new();
        if accepted(self.send_delete(key, Some(&stale)).await)? {
            gaps.push("If-Match on a delete");
        }
        self.send_delete(key, None).await?;
        if accepted(put(5, Condition::Matches(stale)).await)? {
            gaps.push("If-Match on a missing object");
        }
        Ok(gaps)
    }
}
