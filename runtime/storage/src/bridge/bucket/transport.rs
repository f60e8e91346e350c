//! The one way from `object_store` to the network, and the credential's way into it.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue, IF_MATCH, IF_NONE_MATCH};
use object_store::azure::AzureCredential;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::gcp::GcpCredential;
use object_store::{ClientOptions, CredentialProvider};
use url::{Origin, Url};

use crate::bridge::Held;
use alcove_core::resource::Error;

const MAX_ERROR_BODY: usize = 64 * 1024;
/// Clouds shed load and close idle connections as a matter of course. An outage must still show quickly.
const PAUSES_BEFORE_REREADING: [Duration; 2] =
    [Duration::from_millis(25), Duration::from_millis(200)];

/// Reaches the configured origin and no other, so that no metadata service is ever asked.
#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub client: reqwest::Client,
    pub origin: Origin,
    /// MinIO hangs up after it refuses a condition, without saying so, which would fail the next write.
    pub closes_after_conditions: bool,
}

impl Transport {
    /// Only a read is repeated: a write that landed would come back from a second try as a conflict.
    async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if self.closes_after_conditions
            && [IF_MATCH, IF_NONE_MATCH]
                .iter()
                .any(|name| request.headers().contains_key(name))
        {
            request
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let is_passing = |status: StatusCode| {
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        };
        for pause in PAUSES_BEFORE_REREADING
            .into_iter()
            .filter(|_| request.method().is_safe())
        {
            match HttpService::call(&self.client, request.clone()).await {
                Ok(response) if is_passing(response.status()) => {}
                Err(error) if error.kind() != HttpErrorKind::Timeout => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
        }
        HttpService::call(&self.client, request).await
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if !Url::parse(&request.uri().to_string()).is_ok_and(|url| url.origin() == self.origin) {
            return Err(HttpError::new(
                HttpErrorKind::Unknown,
                Error::failed("the request is not for the bucket"),
            ));
        }
        let response = self.send(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        // An error's text may quote the request and its credential, so only its code is kept.
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_ERROR_BODY)
            .collect()
            .await
            .map(|body| body.to_bytes())
            .unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let code = body
            .split_once("<Code>")
            .map_or("", |(_, rest)| rest)
            .chars()
            .take_while(char::is_ascii_alphanumeric);
        let code: String = code.take(64).collect();
        // Its 404 would pass for a file that is not there.
        if code == "NoSuchBucket"
            || head
                .headers
                .get("x-ms-error-code")
                .is_some_and(|code| code == "ContainerNotFound")
        {
            return Err(HttpError::new(
                HttpErrorKind::Unknown,
                Error::failed("there is no such bucket (404)"),
            ));
        }
        Ok(HttpResponse::from_parts(head, code.into()))
    }
}

pub(super) struct Bearer<C>(Held, fn(String) -> C);

pub(super) fn for_azure(held: Held) -> Arc<Bearer<AzureCredential>> {
    Arc::new(Bearer(held, AzureCredential::BearerToken))
}

pub(super) fn for_gcs(held: Held) -> Arc<Bearer<GcpCredential>> {
    Arc::new(Bearer(held, |bearer| GcpCredential { bearer }))
}

impl<C> Debug for Bearer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bearer")
    }
}

#[async_trait]
impl<C> CredentialProvider for Bearer<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let token = self
            .0
            .token()
            .await
            .map_err(|error| object_store::Error::Generic {
                store: "credential",
                source: error.into(),
            })?;
        Ok(Arc::new(self.1(token)))
    }
}
