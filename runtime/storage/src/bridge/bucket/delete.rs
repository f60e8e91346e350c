//! Deletes an object from a bucket.
//!
//! `object_store` has no conditional delete, so this module builds and signs the request itself.

use alcove_core::resource::{Error, Result, Uri};
use hyper::header::{AUTHORIZATION, IF_MATCH};
use hyper::{Request, StatusCode};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};

use super::version::{to_entity_tag, version_conflict};
use super::{Bucket, Cloud, request_failed};
use crate::bridge::objects::Objects;

/// The version of Azure's REST API that a delete asks for.
const AZURE_API_VERSION: &str = "2023-11-03";

/// The `strftime` format of a date in an HTTP header.
const HTTP_DATE_FORMAT: &str = "%a, %d %b %Y %H:%M:%S GMT";

impl Bucket {
    /// Sends one delete, which is conditional if it names a version. An absent object is no error.
    pub(super) async fn send_delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let request = self.delete_request(key, version).await?;
        let response = self.transport.call(request).await.map_err(request_failed)?;

        let status = response.status();
        if status.is_success() || status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        if status == StatusCode::PRECONDITION_FAILED {
            // Some servers also say this of an object that is not there.
            return match self.head(key).await? {
                Some(_) => Err(version_conflict()),
                None => Ok(()),
            };
        }
        Err(Error::failed(format!(
            "the bucket of Homes answered a delete with {status}"
        )))
    }

    /// Returns the request, with its token or its signature.
    async fn delete_request(&self, key: &str, version: Option<&str>) -> Result<HttpRequest> {
        let path = self.object_path(key)?;
        let encoded_path = Uri::encode_path(path.as_ref().as_bytes());
        let mut builder = Request::delete(format!("{}/{encoded_path}", self.url));

        if let Some(version) = version {
            // GCS takes no tag, but a malformed version is refused for it too.
            let tag = to_entity_tag(version)?;
            builder = match self.cloud {
                Cloud::Gcs(_) => builder.header("x-goog-if-generation-match", version),
                Cloud::Azure(_) | Cloud::S3 { .. } => builder.header(IF_MATCH, tag),
            };
        }

        if let Some(credential) = self.cloud.bearer_credential() {
            let token = credential.token().await?;
            builder = builder.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        if let Cloud::Azure(_) = self.cloud {
            let date = jiff::Timestamp::now().strftime(HTTP_DATE_FORMAT);
            builder = builder
                .header("x-ms-version", AZURE_API_VERSION)
                .header("x-ms-date", date.to_string());
        }

        let mut request = builder
            .body(HttpRequestBody::empty())
            .map_err(request_failed)?;
        if let Cloud::S3 { keys, region } = &self.cloud {
            AwsAuthorizer::new(keys, "s3", region)
                .try_authorize(&mut request, None)
                .map_err(request_failed)?;
        }
        Ok(request)
    }
}
