//! Sends the request that makes an object, so that it neither lands twice nor is falsely refused.
//!
//! After an attempt that the bucket may have carried out, the object is looked at. Its
//! [`Lineage`] says whether the write has landed, and only if it has not is it sent again.

use std::time::Duration;

use alcove_core::resource::{Condition, Error, Result};
use hyper::StatusCode;
use tokio::time::{Instant, sleep};

use super::Bucket;
use super::failure::{Failure, bucket_failed};
use super::lineage::Lineage;
use super::metadata::Metadata;
use super::probe::is_scratch;
use super::request::{Answer, Request};
use super::retry::Retries;
use super::transport::is_being_copied;
use super::version::version_conflict;

/// The version that a write is given if another has replaced it before it was known to have landed.
/// Like its true one by then, it matches no object.
const REPLACED_VERSION: &str = "replaced";

/// The pause between looks at a copy that Azure runs in the background.
const COPY_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The longest wait for such a copy.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

/// The object that a request makes, and the condition on which it does.
pub(super) struct Commit<'a> {
    pub key: &'a str,
    /// What the object will have. The request must carry it, or else the upload that it ends.
    pub metadata: &'a Metadata,
    pub condition: &'a Condition,
}

/// Why a write failed, which decides whether its headroom is refunded.
pub(super) enum PutError {
    /// The write certainly stored nothing.
    NotStored(Error),
    /// The write may have been stored all the same.
    OutcomeUnknown(Error),
}

impl From<PutError> for Error {
    fn from(error: PutError) -> Self {
        match error {
            PutError::NotStored(error) | PutError::OutcomeUnknown(error) => error,
        }
    }
}

/// What a look shows of a write that may have landed.
enum Verdict {
    /// The object is the write's. This is the answer to the look.
    Landed(Answer),
    /// It landed, and another write has followed it.
    Replaced,
    /// It has not landed, and its condition still holds.
    NotYet,
    /// It has not landed, and never will.
    Refused,
    Unknown,
}

impl Bucket {
    /// Commits a request that carries all of its object's `metadata`, and gives that a lineage.
    pub(super) async fn commit_whole(
        &self,
        request: Request,
        key: &str,
        metadata: Metadata,
        condition: &Condition,
    ) -> Result<String, PutError> {
        let metadata = &self.with_new_lineage(metadata, key, condition);
        let commit = Commit {
            key,
            metadata,
            condition,
        };
        self.commit(self.with_metadata(request, metadata), commit)
            .await
    }

    /// Sends `request` on the commit's condition, and returns the object's new version.
    pub(super) async fn commit(
        &self,
        request: Request,
        commit: Commit<'_>,
    ) -> Result<String, PutError> {
        let request = self.with_condition(request, commit.condition);
        let request = request.map_err(PutError::NotStored)?;
        let Some(answer) = self.send_until_clear(&request, &commit).await? else {
            return Ok(REPLACED_VERSION.to_owned());
        };

        let ending = async { self.version_in(&self.await_copy(commit.key, answer).await?) };
        let version = ending.await.map_err(PutError::OutcomeUnknown)?;
        let lineage = self.lineage_in(commit.metadata, &version);
        self.lineages.remember(commit.key, &version, lineage);
        self.crowded_folders.note_write(commit.key);
        Ok(version)
    }

    /// Returns an answer that describes the new object, or `None` if it has been replaced already.
    async fn send_until_clear(
        &self,
        request: &Request,
        commit: &Commit<'_>,
    ) -> Result<Option<Answer>, PutError> {
        let replaced = self.lineages.replaced_by(commit.key, commit.condition);
        let mut retries = Retries::new();
        let mut may_have_landed = false;

        loop {
            let failure = match self.send_once(request).await {
                Ok(answer) => return Ok(Some(answer)),
                Err(failure) => failure,
            };
            // An earlier attempt may land late, and so be the cause of this one's refusal.
            may_have_landed |= failure.may_have_acted;
            let is_sent_again = retries.pause_after(&failure).await;

            if may_have_landed {
                let verdict = self.look_for(commit, replaced.as_ref()).await;
                match verdict.map_err(|error| PutError::OutcomeUnknown(unclear(error)))? {
                    Verdict::Landed(answer) => return Ok(Some(answer)),
                    Verdict::Replaced => return Ok(None),
                    Verdict::Refused => return Err(failed_condition(commit.condition)),
                    Verdict::NotYet => {}
                    Verdict::Unknown => {
                        return Err(PutError::OutcomeUnknown(unclear(failure.report())));
                    }
                }
            }
            if !is_sent_again {
                return Err(give_up(failure, commit.condition));
            }
        }
    }

    /// Looks at the object. `replaced` is the lineage of what the write was to replace.
    async fn look_for(&self, commit: &Commit<'_>, replaced: Option<&Lineage>) -> Result<Verdict> {
        let ours = self.lineage_in(commit.metadata, "");
        let mut version = None;
        let mut is_traceable = false;

        if let Some(answer) = self.fetch_head(commit.key).await? {
            let found = version.insert(self.version_in(&answer)?);
            let lineage = self.lineage_in(&self.metadata_in(&answer.headers), found);
            if lineage.is_of(&ours) {
                return Ok(Verdict::Landed(answer));
            }
            if lineage.continues(&ours) {
                return Ok(Verdict::Replaced);
            }
            is_traceable = match commit.condition {
                Condition::Absent => lineage.is_whole(),
                _ => replaced.is_some_and(|replaced| lineage.continues(replaced)),
            };
        }

        if is_scratch(commit.key) || commit.condition.check("it", version.as_deref()).is_ok() {
            return Ok(Verdict::NotYet);
        }
        // A version that this daemon has not just seen was most likely stale from the start.
        let was_stale = matches!(commit.condition, Condition::Matches(_)) && replaced.is_none();
        if is_traceable || was_stale {
            return Ok(Verdict::Refused);
        }
        Ok(Verdict::Unknown)
    }

    /// Waits for a copy that Azure runs in the background, and returns the last answer about it.
    async fn await_copy(&self, key: &str, mut answer: Answer) -> Result<Answer> {
        let unfinished = || bucket_failed("it did not finish a copy");
        let copy_id = answer.header("x-ms-copy-id").map(str::to_owned);
        let deadline = Instant::now() + COPY_TIMEOUT;

        while is_being_copied(&answer.headers) {
            if Instant::now() > deadline {
                return Err(Error::timed_out("the bucket is too slow to finish a copy"));
            }
            sleep(COPY_POLL_INTERVAL).await;
            answer = self.fetch_head(key).await?.ok_or_else(unfinished)?;
        }

        let is_same_copy = answer.header("x-ms-copy-id") == copy_id.as_deref();
        match answer.header("x-ms-copy-status") {
            None | Some("success") if is_same_copy => Ok(answer),
            _ => Err(unfinished()),
        }
    }
}

/// Returns the error for the last attempt at a write.
fn give_up(failure: Failure, condition: &Condition) -> PutError {
    let is_refused = match failure.code.as_str() {
        "PreconditionFailed" | "BlobAlreadyExists" => true,
        // S3 says this of a version whose object is gone.
        "NoSuchKey" => matches!(condition, Condition::Matches(_)),
        "SourceConditionNotMet" => return PutError::NotStored(version_conflict()),
        // S3 drops an upload whose end has collided with another write.
        "NoSuchUpload" => {
            let error = failure.report();
            return PutError::NotStored(error.context("the upload is lost; send it again"));
        }
        _ => failure.has_status(StatusCode::PRECONDITION_FAILED),
    };
    if is_refused {
        return failed_condition(condition);
    }

    if failure.is_not_implemented() {
        PutError::NotStored(Error::unsupported(failure.report()))
    } else if failure.may_have_acted {
        PutError::OutcomeUnknown(failure.report())
    } else {
        PutError::NotStored(failure.report())
    }
}

fn failed_condition(condition: &Condition) -> PutError {
    PutError::NotStored(match condition {
        Condition::Absent => Error::exists("it already exists"),
        Condition::Any | Condition::Matches(_) => version_conflict(),
    })
}

fn unclear(cause: Error) -> Error {
    cause.after_partial_change("it may or may not have been written")
}
