//! Builds, signs and sends the requests that `object_store` has no call for.

use std::fmt::Display;

use alcove_core::resource::{Condition, Error, Result, Uri};
use alcove_core::sync::blocking;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, ETAG, IF_MATCH, IF_NONE_MATCH};
use hyper::http::request::Builder;
use hyper::{HeaderMap, Method, Request, StatusCode};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpService};
use url::form_urlencoded;

use super::transport::{MAX_XML_BODY, element_text, error_code};
use super::version::{missing_version, to_entity_tag, to_generation};
use super::{Bucket, Cloud, request_failed};

/// The version of Azure's REST API that these requests ask for.
const AZURE_API_VERSION: &str = "2023-11-03";

/// The `strftime` format of a date in an HTTP header.
const HTTP_DATE_FORMAT: &str = "%a, %d %b %Y %H:%M:%S GMT";

/// The largest body that is signed on the caller's own thread. A signature hashes all of it.
const MAX_INLINE_SIGNED: usize = 64 * 1024;

/// The header of GCS's one condition. Generation 0 stands for an object that is absent.
const IF_GENERATION_MATCH: &str = "x-goog-if-generation-match";

/// A bucket's whole answer to a request.
pub(super) struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    /// For a status of failure, the transport has left only the error's code here.
    body: String,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn element(&self, name: &str) -> Option<&str> {
        element_text(&self.body, name)
    }

    /// Returns the code of the error, which may be empty, or `None` if the request succeeded.
    ///
    /// S3 answers a slow request with 200 at once, and may then put an error in the body.
    pub fn error_code(&self) -> Option<String> {
        if !self.status.is_success() {
            return Some(self.body.clone());
        }
        self.body
            .contains("<Error>")
            .then(|| error_code(&self.body))
    }

    /// Fails unless the request succeeded. `request` names it in the error.
    pub fn check(self, request: &str) -> Result<Self> {
        match self.error_code() {
            Some(_) => Err(self.failure(request)),
            None => Ok(self),
        }
    }

    pub fn failure(&self, request: &str) -> Error {
        let status = self.status;
        let code = self.error_code().unwrap_or_default();
        let message = format!("the bucket of Homes answered {request} with {status} {code}");
        Error::failed(message.trim_end())
    }

    /// Returns the entity tag, which S3 gives in the body if it has one.
    pub fn entity_tag(&self) -> Option<String> {
        match self.element("ETag") {
            Some(escaped) => Some(escaped.replace("&quot;", "\"").replace("&#34;", "\"")),
            None => self.header(ETAG.as_str()).map(str::to_owned),
        }
    }
}

impl Bucket {
    /// Begins a request about the object at `key`.
    pub(super) fn request(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
    ) -> Result<Builder> {
        let mut url = format!("{}/{}", self.url, self.encoded_key(key)?);
        if !query.is_empty() {
            let mut encoder = form_urlencoded::Serializer::new(String::new());
            url = format!("{url}?{}", encoder.extend_pairs(query).finish());
        }
        Ok(Request::builder().method(method).uri(url))
    }

    /// Begins a request that copies one object to another within the bucket.
    pub(super) fn copy_request(&self, from: &str, to: &str) -> Result<Builder> {
        let from = self.encoded_key(from)?;
        let bucket_name = self.url.path().rsplit('/').next().unwrap_or_default();
        let (header, source) = match self.cloud {
            Cloud::Azure(_) => ("x-ms-copy-source", format!("{}/{from}", self.url)),
            Cloud::Gcs(_) => ("x-goog-copy-source", format!("{bucket_name}/{from}")),
            Cloud::S3 { .. } => ("x-amz-copy-source", format!("{bucket_name}/{from}")),
        };
        Ok(self.request(Method::PUT, to, &[])?.header(header, source))
    }

    /// Makes a request depend on `condition`.
    pub(super) fn with_condition(
        &self,
        request: Builder,
        condition: &Condition,
    ) -> Result<Builder> {
        Ok(match (condition, &self.cloud) {
            (Condition::Any, _) => request,
            (Condition::Absent, Cloud::Gcs(_)) => request.header(IF_GENERATION_MATCH, "0"),
            (Condition::Absent, _) => request.header(IF_NONE_MATCH, "*"),
            (Condition::Matches(version), Cloud::Gcs(_)) => {
                request.header(IF_GENERATION_MATCH, to_generation(version)?)
            }
            (Condition::Matches(version), _) => request.header(IF_MATCH, to_entity_tag(version)?),
        })
    }

    /// Sends a request. An answer with a status of failure is no error yet.
    pub(super) async fn send(&self, request: Builder, body: Bytes) -> Result<Answer> {
        let request = self.authorize(request, body).await?;
        let response = self.transport.call(request).await.map_err(request_failed)?;

        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_XML_BODY).collect().await;
        let body = body.map_err(|error| request_failed(std::io::Error::other(error)))?;
        Ok(Answer {
            status: head.status,
            headers: head.headers,
            body: String::from_utf8_lossy(&body.to_bytes()).into_owned(),
        })
    }

    /// Returns the version of the object that a request made.
    pub(super) fn version_in(&self, answer: &Answer) -> Result<String> {
        let generation = answer.header("x-goog-generation").map(str::to_owned);
        self.version_from(answer.entity_tag(), generation)
            .ok_or_else(missing_version)
    }

    fn encoded_key(&self, key: &str) -> Result<impl Display> {
        let path = self.object_path(key)?;
        Ok(Uri::encode_path(path.as_ref().as_bytes()).to_string())
    }

    /// Returns the whole request, with its token or its signature.
    async fn authorize(&self, mut builder: Builder, body: Bytes) -> Result<HttpRequest> {
        let size = body.len();
        if matches!(builder.method_ref(), Some(&Method::PUT | &Method::POST)) {
            builder = builder.header(CONTENT_LENGTH, size);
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

        let mut request = builder.body(body.into()).map_err(request_failed)?;
        let Cloud::S3 { keys, region } = &self.cloud else {
            return Ok(request);
        };
        let keys = keys.clone();
        let region = region.clone();
        let sign = move || {
            AwsAuthorizer::new(&keys, "s3", &region)
                .try_authorize(&mut request, None)
                .map_err(request_failed)?;
            Ok(request)
        };
        if size <= MAX_INLINE_SIGNED {
            return sign();
        }
        blocking(sign).await
    }
}
