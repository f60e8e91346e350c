//! Deletes an object from a bucket. If the delete names a version, a second attempt never takes the
//! object's successor along.

use std::sync::atomic::Ordering::Relaxed;

use alcove_core::resource::{Condition, Result};
use hyper::{Method, StatusCode};

use super::Bucket;
use super::failure::Failure;
use super::lineage::Lineage;
use super::probe::is_scratch;
use super::retry::Retries;
use super::version::version_conflict;

impl Bucket {
    /// Sends a delete, which is conditional if it names a version. An absent object is no error.
    ///
    /// A server that has no conditional delete gets a plain one, so the caller must look first.
    pub(super) async fn send_delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let condition = version.map_or(Condition::Any, |it| Condition::Matches(it.to_owned()));
        let doomed = version.and_then(|_| self.lineages.replaced_by(key, &condition));
        let mut retries = Retries::new();
        let mut may_have_acted = false;
        self.crowded_folders.forget_above(key);

        loop {
            let mut request = self.request("a delete", Method::DELETE, key)?;
            let is_conditional = version.is_some() && !self.lacks_conditional_delete.load(Relaxed);
            if is_conditional {
                request = self.with_condition(request, &condition)?;
            }
            let failure = match self.send_once(&request).await {
                Err(failure) if !failure.is_missing() => failure,
                _ => return Ok(()),
            };
            if is_conditional && failure.is_not_implemented() {
                self.lacks_conditional_delete.store(true, Relaxed);
                continue;
            }

            may_have_acted |= failure.may_have_acted;
            // Some servers also say this of an object that is not there.
            let is_refused = failure.has_status(StatusCode::PRECONDITION_FAILED);
            let is_sent_again = retries.pause_after(&failure).await;
            if may_have_acted || is_refused {
                let doomed = doomed.as_ref().filter(|_| may_have_acted);
                if self.is_gone(key, &condition, doomed).await? {
                    return Ok(());
                }
            }

            if is_refused {
                return Err(version_conflict());
            }
            if !is_sent_again {
                return Err(failure.report());
            }
        }
    }

    /// Whether the object that a delete was for has gone. It is a conflict if it was replaced.
    ///
    /// An object that does not continue the lineage `doomed` was made after the delete had acted.
    async fn is_gone(
        &self,
        key: &str,
        condition: &Condition,
        doomed: Option<&Lineage>,
    ) -> Result<bool> {
        let Some(answer) = self.fetch_head(key).await? else {
            return Ok(true);
        };
        let version = self.version_in(&answer)?;
        let lineage = self.lineage_in(&self.metadata_in(&answer.headers), &version);
        if doomed.is_some_and(|doomed| !lineage.continues(doomed)) {
            return Ok(true);
        }
        if !is_scratch(key) {
            condition.check("it", Some(&version))?;
        }
        Ok(false)
    }

    /// Deletes the empty object `folder/`, which a cloud's console makes to show a folder.
    pub(super) async fn send_placeholder_delete(&self, folder: &str) -> Result<()> {
        let path = format!("{}/", self.path_of(folder)?);
        let look = self.request_at("a look", Method::HEAD, Some(&path));
        let delete = self.request_at("a delete", Method::DELETE, Some(&path));

        let deleting = async {
            // One with content is another program's file, whatever its name.
            let is_empty = self.send(&look).await?.header("content-length") == Some("0");
            if is_empty {
                self.send(&delete).await?;
            }
            Ok::<_, Failure>(())
        };
        match deleting.await {
            Err(failure) if !failure.is_missing() => Err(failure.report()),
            _ => Ok(()),
        }
    }
}
