//! The only path from `object_store` to the network.
//!
//! It keeps requests to the bucket's origin, bounds each wait, retries what is safe to repeat, and
//! strips the text from errors.

use std::time::Duration;

use alcove_core::resource::Error;
use async_trait::async_trait;
use futures_util::stream;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::header::{CONNECTION, HeaderValue, IF_MATCH, IF_NONE_MATCH};
use hyper::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use url::{Origin, Url};

/// The largest body that is searched for an element. The server chooses the size.
pub(super) const MAX_XML_BODY: usize = 64 * 1024;

/// The most characters of an error's code that are kept, since messages quote it.
const MAX_ERROR_CODE: usize = 64;

/// The pause before each retry of a read. Clouds shed load and close idle connections as a matter
/// of course, but an outage must still show quickly.
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(200)];

/// The pause before each retry of a [`Repeatable`] request. It is more patient than a read, since a
/// failure would waste all the parts before it.
const UPLOAD_RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(500),
    Duration::from_secs(2),
];

/// The longest wait for a response to begin, and then for each piece of its body. Nothing bounds a
/// whole download, whose pace is its reader's.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// A request has a second more for each this many bytes of its own body.
const SLOWEST_BYTES_PER_SECOND: usize = 64 * 1024;

/// Marks a request that changes something, but does no harm if it arrives twice.
#[derive(Clone)]
pub(super) struct Repeatable;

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

    /// Retries no commit. One that was stored would come back from a retry as a conflict.
    async fn send_with_retries(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let delays: &[Duration] = if request.method().is_safe() {
            &READ_RETRY_DELAYS
        } else if request.extensions().get::<Repeatable>().is_some() {
            &UPLOAD_RETRY_DELAYS
        } else {
            &[]
        };

        for &delay in delays {
            let result = self.send_once(request.clone()).await;
            if !is_retryable(&result) {
                return result;
            }
            // The failed response must not keep its connection during the pause.
            drop(result);
            tokio::time::sleep(delay).await;
        }
        self.send_once(request).await
    }

    async fn send_once(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let seconds_to_send = request.body().content_length() / SLOWEST_BYTES_PER_SECOND;
        let limit = STALL_TIMEOUT + Duration::from_secs(seconds_to_send as u64);

        let response = timeout(limit, HttpService::call(&self.client, request)).await;
        Ok(response.map_err(timed_out)??.map(fail_on_stall))
    }
}

/// Returns `body` with a bound on each wait for it. The time between waits does not count.
fn fail_on_stall(body: HttpResponseBody) -> HttpResponseBody {
    let frames = stream::try_unfold(body, |mut body| async move {
        let frame = timeout(STALL_TIMEOUT, body.frame())
            .await
            .map_err(timed_out)?;
        Ok(frame.transpose()?.map(|frame| (frame, body)))
    });
    HttpResponseBody::new(StreamBody::new(frames))
}

fn timed_out(elapsed: Elapsed) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, elapsed)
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

        let is_download = request.method() == Method::GET;
        let response = self.send_with_retries(request).await?;
        if is_download && is_being_copied(&response) {
            return Err(transport_error(
                "the object is still being written; try again",
            ));
        }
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

/// Whether Azure is still copying to the blob in the background. Until it is done, the blob reads
/// as empty.
fn is_being_copied(response: &HttpResponse) -> bool {
    let status = response.headers().get("x-ms-copy-status");
    status.is_some_and(|status| status == "pending")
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
    let Ok(body) = Limited::new(body, MAX_XML_BODY).collect().await else {
        return String::new();
    };
    error_code(&String::from_utf8_lossy(&body.to_bytes()))
}

/// Returns as much of the `<Code>` in `xml` as is safe to quote.
pub(super) fn error_code(xml: &str) -> String {
    let code = element_text(xml, "Code").unwrap_or_default();
    code.chars()
        .take_while(char::is_ascii_alphanumeric)
        .take(MAX_ERROR_CODE)
        .collect()
}

/// Returns the text of the first element called `name`, with its entities as they are.
pub(super) fn element_text<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, after_tag) = xml.split_once(&format!("<{name}>"))?;
    after_tag.split('<').next()
}

fn transport_error(message: &str) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Error::failed(message))
}
