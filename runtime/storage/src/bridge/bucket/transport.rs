//! Sends a request to the bucket, with a bound on each wait and on the size of the answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use alcove_core::resource::ByteStream;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::{HeaderMap, Method};
use reqwest::Response;
use tokio::time::timeout;

use super::Bucket;
use super::failure::{Failure, is_late_error};
use super::request::{Answer, MAX_XML_BODY, Request, header_text};
use super::retry::retrying;
use super::sign::sign;
use crate::bridge::credential::Proof;
use crate::bridge::objects::check_size;

/// The longest wait for a response to begin, and then for each piece of its body. Nothing bounds a
/// whole download, whose pace is its reader's.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// A request has a second more for each this many bytes of its own body.
const SLOWEST_BYTES_PER_SECOND: usize = 64 * 1024;

impl Bucket {
    /// Sends a request that does no harm if it arrives twice, and reads all of its answer.
    pub(super) async fn send(&self, request: &Request) -> Result<Answer, Failure> {
        retrying(|| self.send_once(request)).await
    }

    /// Sends a GET, and returns the answer's headers and its body as it comes.
    pub(super) async fn stream(
        &self,
        request: &Request,
    ) -> Result<(HeaderMap, ByteStream), Failure> {
        let (response, _) = retrying(|| self.begin(request)).await?;
        let headers = response.headers().clone();

        let state = (response, request.clone());
        let chunks = stream::try_unfold(state, |(mut response, request)| async move {
            let chunk = next_chunk(&request, &mut response).await?;
            Ok(chunk.map(|chunk| (chunk, (response, request))))
        });
        Ok((headers, chunks.map_err(Failure::report).boxed()))
    }

    /// Makes one attempt at a request, and reads all of its answer.
    pub(super) async fn send_once(&self, request: &Request) -> Result<Answer, Failure> {
        let (response, proof) = self.begin(request).await?;
        let status = response.status();
        let answer = read_answer(request, response, request.max_answer).await?;
        if is_late_error(&request.method, &answer) {
            return Err(Failure::refused(request, status, &answer, &proof));
        }
        Ok(answer)
    }

    /// Returns a response of success whose body is yet to be read, and the proof that it took.
    ///
    /// A request that the bucket refuses for its proof is sent once more if there is a new one.
    async fn begin(&self, request: &Request) -> Result<(Response, Arc<Proof>), Failure> {
        let proof = self.credential.proof().await?;
        let refusal = match self.exchange(request, &proof).await {
            Err(failure) if failure.is_of_credential() => failure,
            outcome => return Ok((outcome?, proof)),
        };

        self.credential.note_refusal(&proof);
        let next = self.credential.proof().await?;
        if next == proof {
            return Err(refusal);
        }
        Ok((self.exchange(request, &next).await?, next))
    }

    async fn exchange(&self, request: &Request, proof: &Arc<Proof>) -> Result<Response, Failure> {
        let mut signed = sign(request, &self.cloud, proof).await?;
        if self.is_minio.load(Relaxed) && is_conditional(request) {
            let close = HeaderValue::from_static("close");
            signed.headers_mut().insert(CONNECTION, close);
        }

        let seconds_to_send = request.body.len() / SLOWEST_BYTES_PER_SECOND;
        let limit = STALL_TIMEOUT + Duration::from_secs(seconds_to_send as u64);
        let response = timeout(limit, self.client.execute(signed)).await;
        let response = response.map_err(|_| Failure::timed_out(request))?;
        let response = response.map_err(|error| Failure::broken(request, error))?;

        let headers = response.headers();
        if header_text(headers, "server") == Some("MinIO") {
            self.is_minio.store(true, Relaxed);
        }
        if request.method == Method::GET && is_being_copied(headers) {
            return Err(Failure::still_being_written());
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }

        // The status says enough where the body is too large, or breaks off.
        let headers = headers.clone();
        let answer = read_answer(request, response, MAX_XML_BODY).await;
        let body = answer.map(|answer| answer.body).unwrap_or_default();
        let answer = Answer { headers, body };
        Err(Failure::refused(request, status, &answer, proof))
    }
}

async fn read_answer(
    request: &Request,
    mut response: Response,
    max_size: u64,
) -> Result<Answer, Failure> {
    let announced = response.content_length().unwrap_or(0);
    check_size(announced, max_size)?;

    let mut body = Vec::with_capacity(announced as usize);
    while let Some(chunk) = next_chunk(request, &mut response).await? {
        check_size((body.len() + chunk.len()) as u64, max_size)?;
        body.extend_from_slice(&chunk);
    }
    Ok(Answer {
        headers: std::mem::take(response.headers_mut()),
        body: body.into(),
    })
}

async fn next_chunk(request: &Request, response: &mut Response) -> Result<Option<Bytes>, Failure> {
    let chunk = timeout(STALL_TIMEOUT, response.chunk()).await;
    let chunk = chunk.map_err(|_| Failure::timed_out(request))?;
    chunk.map_err(|error| Failure::broken(request, error))
}

fn is_conditional(request: &Request) -> bool {
    request.headers.contains_key("if-match") || request.headers.contains_key("if-none-match")
}

/// Whether Azure is still copying to the blob in the background. Until it is done, the blob reads
/// as empty.
pub(super) fn is_being_copied(headers: &HeaderMap) -> bool {
    header_text(headers, "x-ms-copy-status") == Some("pending")
}
