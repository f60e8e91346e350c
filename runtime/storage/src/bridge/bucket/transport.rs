//! The only path from `object_store` to the network.
//!
//! It keeps requests to the bucket's origin, retries reads, and strips the text from errors.

use std::time::Duration;

use alcove_core::resource::Error;
use async_trait::async_trait;
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue, IF_MATCH, IF_NONE_MATCH};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use url::{Origin, Url};

/// The largest body of an error that is searched for a code. The server chooses the size.
const MAX_ERROR_BODY: usize = 64 * 1024;

/// The most characters of an error's code that are kept, since messages quote it.
const MAX_ERROR_CODE: usize = 64;

/// The pause before each retry of a read. Clouds shed load and close idle connections as a matter
/// of course, but an outage must still show quickly.
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(200)];

/// Reaches the configured origin and no other, so that no metadata service is ever asked.
#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub client: reqwest::Client,
    pub origin: Origin,
    /// Whether a conditional request closes its connection. MinIO hangs up without saying so after
    /// it refuses a condition, which would fail the next write on that connection.
    pub close_after_conditional: bool,
}

impl Transport {
    fn is_for_bucket(&self, request: &HttpRequest) -> bool {
        let url = Url::parse(&request.uri().to_string());
        url.is_ok_and(|url| url.origin() == self.origin)
    }

    /// Retries only a read. A write that was stored would come back from a retry as a conflict.
    async fn send_with_retries(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method().is_safe() {
            for delay in READ_RETRY_DELAYS {
                let result = HttpService::call(&self.client, request.clone()).await;
                if !is_retryable(&result) {
                    return result;
                }
                // The failed response must not keep its connection during the pause.
                drop(result);
                tokio::time::sleep(delay).await;
            }
        }
        HttpService::call(&self.client, request).await
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if !self.is_for_bucket(&request) {
            return Err(transport_error("the request is not for the bucket"));
        }
        if self.close_after_conditional && is_conditional(&request) {
            let close = HeaderValue::from_static("close");
            request.headers_mut().insert(CONNECTION, close);
        }

        let response = self.send_with_retries(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        redact_error_response(response).await
    }
}

fn is_conditional(request: &HttpRequest) -> bool {
    let headers = request.headers();
    headers.contains_key(IF_MATCH) || headers.contains_key(IF_NONE_MATCH)
}

fn is_retryable(result: &Result<HttpResponse, HttpError>) -> bool {
    match result {
        Ok(response) => {
            let status = response.status();
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        }
        Err(error) => error.kind() != HttpErrorKind::Timeout,
    }
}

/// Replaces the body of an error with its code, as the text may quote the request's credential.
///
/// A missing bucket becomes a failure, because its 404 would pass for a missing object.
async fn redact_error_response(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (head, body) = response.into_parts();
    let code = read_error_code(body).await;

    let azure_code = head.headers.get("x-ms-error-code");
    if code == "NoSuchBucket" || azure_code.is_some_and(|code| code == "ContainerNotFound") {
        return Err(transport_error("there is no such bucket (404)"));
    }
    Ok(HttpResponse::from_parts(head, code.into()))
}

/// Returns the `<Code>` in the XML of an error, or an empty string if none can be read.
async fn read_error_code(body: HttpResponseBody) -> String {
    let Ok(body) = Limited::new(body, MAX_ERROR_BODY).collect().await else {
        return String::new();
    };
    let bytes = body.to_bytes();
    let text = String::from_utf8_lossy(&bytes);

    let Some((_, after_tag)) = text.split_once("<Code>") else {
        return String::new();
    };
    after_tag
        .chars()
        .take_while(char::is_ascii_alphanumeric)
        .take(MAX_ERROR_CODE)
        .collect()
}

fn transport_error(message: &str) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Error::failed(message))
}
