//! A request whose body is the content of an upload, which the host sends after the guest's call
//! has ended.
//!
//! The request passes the same checks as one of `wasi:http`. It lasts for as long as the client
//! takes, so it counts against the caller's own `limits.http_streams`.

use std::time::Duration;

use alcove_core::resource::{ByteStream, Error, Result};
use alcove_core::text::truncated;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{CONTENT_LENGTH, RETRY_AFTER};
use hyper::{Method, Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::grant::BodyReader;
use super::outgoing::{Outgoing, Payload};
use super::request::Sender;
use crate::guest::data::Guest;

/// The most bytes of a refusal's body that its error quotes.
const MAX_CAUSE_BYTES: usize = 300;

/// A request that waits for its body.
pub(crate) struct DraftRequest {
    sender: Sender,
    request: Outgoing,
}

/// What the request's body is fed with. A body that loses its feeder before `End` fails, so that no
/// server takes a part of the content for all of it.
enum Piece {
    Chunk(Bytes),
    End,
}

impl DraftRequest {
    pub fn new(
        guest: &Guest,
        method: &str,
        url: &str,
        headers: &[(String, String)],
    ) -> Result<Self> {
        let method = match method {
            "PUT" => Method::PUT,
            "POST" => Method::POST,
            "PATCH" => Method::PATCH,
            _ => return Err(Error::invalid("a draft is sent by PUT, POST or PATCH")),
        };
        let grants = guest.grants.clone();
        Ok(Self {
            request: Outgoing::from_parts(method, url, headers)?,
            sender: Sender::new(grants, guest.context.as_ref(), BodyReader::Host),
        })
    }

    /// Sends `content`, which has `size` bytes if that is given. Fails unless the server has taken
    /// all of it and has answered with a success.
    pub async fn send(self, content: ByteStream, size: Option<u64>) -> Result<()> {
        let Self {
            sender,
            mut request,
        } = self;
        let origin = request.origin();
        let stall = sender.grants.services.limits.stall;
        let permit = sender.open_stream()?;

        let (feeder, pieces) = mpsc::channel(1);
        request.body = Payload::Streamed(body_of(pieces));
        if let Some(size) = size {
            request.headers.insert(CONTENT_LENGTH, size.into());
        }

        // A name's look-up cannot be cancelled, so giving up on the upload must not free its
        // permit. The request therefore runs in a task of its own.
        let content_over = CancellationToken::new();
        let over_guard = content_over.clone().drop_guard();
        let answering = tokio::spawn(async move {
            let _permit = permit;
            let patience_over = async {
                content_over.cancelled().await;
                sleep(stall.0).await;
            };
            let exchange = async { check_answer(sender.send_untimed(request).await?).await };
            tokio::select! {
                outcome = exchange => Some(outcome),
                () = patience_over => None,
            }
        });

        let stalled = || Error::timed_out(format!("{origin} stalled for {stall} (limits.stall)"));
        let chunks = content.map_ok(Piece::Chunk);
        let mut pieces = chunks.chain(stream::iter([Ok(Piece::End)]));
        let mut has_taken_all = true;
        let mut sent = 0;
        while let Some(piece) = pieces.try_next().await? {
            let length = piece.length();
            let feeding = timeout(stall.0, feeder.send(piece));
            // A request of a known length is over with its last byte, and does not wait for `End`.
            if feeding.await.map_err(|_| stalled())?.is_err() && size != Some(sent) {
                has_taken_all = false;
                break;
            }
            sent += length;
        }
        drop(over_guard);

        let outcome = answering.await.map_err(Error::failed)?;
        outcome.ok_or_else(stalled)??;
        if !has_taken_all {
            return Err(Error::failed(format!(
                "{origin} answered before the upload had ended"
            )));
        }
        Ok(())
    }
}

impl Piece {
    fn length(&self) -> u64 {
        match self {
            Self::Chunk(chunk) => chunk.len() as u64,
            Self::End => 0,
        }
    }
}

fn body_of(pieces: mpsc::Receiver<Piece>) -> ByteStream {
    let chunks = stream::try_unfold(pieces, |mut pieces| async move {
        match pieces.recv().await {
            Some(Piece::Chunk(chunk)) => Ok(Some((chunk, pieces))),
            Some(Piece::End) => Ok(None),
            None => Err(Error::failed("the upload broke off")),
        }
    });
    chunks.boxed()
}

/// Fails unless `response` is a success. Nothing has been published, so a refusal that asks for
/// patience lets the client try again.
async fn check_answer(response: Response<ByteStream>) -> Result<()> {
    let (head, mut body) = response.into_parts();
    if head.status.is_success() {
        return Ok(());
    }

    let mut cause = Vec::new();
    while cause.len() < MAX_CAUSE_BYTES
        && let Ok(Some(chunk)) = body.try_next().await
    {
        cause.extend_from_slice(&chunk);
    }
    let words = String::from_utf8_lossy(&cause);
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut refusal = format!("the server answered {} to the upload", head.status);
    if !words.is_empty() {
        refusal = format!("{refusal}: {}", truncated(words, MAX_CAUSE_BYTES));
    }

    let seconds = head
        .headers
        .get(RETRY_AFTER)
        .and_then(|it| it.to_str().ok()?.parse().ok());
    Err(match head.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::denied(refusal),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            Error::busy(refusal).with_retry_after(seconds.map(Duration::from_secs))
        }
        _ => Error::failed(refusal),
    })
}
