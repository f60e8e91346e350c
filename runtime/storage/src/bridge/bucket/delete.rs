//! Deletes an object from a bucket. `object_store` has no conditional delete.

use alcove_core::resource::{Condition, Result};
use bytes::Bytes;
use hyper::{Method, StatusCode};

use super::Bucket;
use super::version::version_conflict;
use crate::bridge::objects::Backend;

impl Bucket {
    /// Sends one delete, which is conditional if it names a version. An absent object is no error.
    pub(super) async fn send_delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let mut request = self.request(Method::DELETE, key, &[])?;
        if let Some(version) = version {
            request = self.with_condition(request, &Condition::Matches(version.to_owned()))?;
        }

        let answer = self.send(request, Bytes::new()).await?;
        match answer.status {
            StatusCode::NOT_FOUND => Ok(()),
            // Some servers also say this of an object that is not there.
            StatusCode::PRECONDITION_FAILED => match self.head(key).await? {
                Some(_) => Err(version_conflict()),
                None => Ok(()),
            },
            _ => answer.check("a delete").map(drop),
        }
    }
}
