//! Keeps a server that repeats a request's credential from showing it to the guest.
//!
//! In a header, and in the body of a refusal, the secret is starred out. In the body of a success
//! that would damage somebody's file in silence, so that body fails instead. A secret is found only
//! as it was sent, and not if the server encodes it anew or serves it in pieces.

use std::io;

use alcove_core::resource::{ByteStream, CHUNK_BYTES, Error, Result};
use async_compression::tokio::bufread::GzipDecoder;
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, RANGE};
use hyper::{HeaderMap, Method, Response, StatusCode};
use memchr::memmem;
use tokio::task::coop::consume_budget;
use tokio_util::io::{ReaderStream, StreamReader};

use super::outgoing::Outgoing;

/// The shortest text of a header that is looked for. A shorter one could be there by chance.
const MIN_SENT: usize = 8;

/// The same for a password or a key that is not sent as it is. It is often a word, or a name.
const MIN_UNSENT: usize = 12;

/// The texts that the answer to one request must not hold.
#[derive(Default)]
pub(super) struct Secrets {
    texts: Vec<Vec<u8>>,
}

impl Secrets {
    /// Adds a secret that was sent in a header, whose whole value was `value`.
    pub fn add_sent(&mut self, secret: &str, value: &str) {
        let long_enough = [secret, value].into_iter().find(|it| it.len() >= MIN_SENT);
        self.texts.extend(long_enough.map(Vec::from));
    }

    /// Adds a secret that the server knows, though it was not sent as it is.
    pub fn add_unsent(&mut self, secret: &str) {
        if secret.len() >= MIN_UNSENT {
            self.texts.push(secret.into());
        }
    }

    /// Returns `response` with none of the secrets in it.
    pub fn remove_from(self, mut response: Response<ByteStream>) -> Response<ByteStream> {
        let headers = response.headers_mut();
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            if self.star_out(&mut bytes) {
                *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
            }
        }

        let is_success = response.status().is_success();
        response.map(|body| {
            let scan = Scan {
                body: Some(body),
                held_back: BytesMut::new(),
                secrets: self,
                is_success,
            };
            stream::try_unfold(scan, Scan::next_chunk).boxed()
        })
    }

    /// Returns whether `bytes` held any of the secrets.
    fn star_out(&self, bytes: &mut [u8]) -> bool {
        let mut has_found = false;
        for text in &self.texts {
            let starts: Vec<_> = memmem::find_iter(bytes, text).collect();
            for start in starts {
                bytes[start..start + text.len()].fill(b'*');
                has_found = true;
            }
        }
        has_found
    }

    fn longest(&self) -> usize {
        self.texts.iter().map(Vec::len).max().unwrap_or(0)
    }
}

/// A body on its way through the search.
struct Scan {
    /// It is `None` once the body has ended.
    body: Option<ByteStream>,
    /// The end of what has arrived, where a secret could begin. Its length does not depend on its
    /// content, or the guest could learn a secret a byte at a time.
    held_back: BytesMut,
    secrets: Secrets,
    is_success: bool,
}

impl Scan {
    async fn next_chunk(mut self) -> Result<Option<(Bytes, Self)>> {
        while let Some(body) = &mut self.body {
            let Some(chunk) = body.try_next().await? else {
                self.body = None;
                break;
            };
            self.held_back.extend_from_slice(&chunk);
            if self.secrets.star_out(&mut self.held_back) && self.is_success {
                return Err(Error::denied(
                    "the server's answer holds the credential that was sent, so it is withheld",
                ));
            }

            let safe = self.held_back.len().saturating_sub(self.secrets.longest());
            if safe > 0 {
                return Ok(Some((self.held_back.split_to(safe).freeze(), self)));
            }
        }
        let rest = self.held_back.split().freeze();
        Ok((!rest.is_empty()).then_some((rest, self)))
    }
}

/// The encoding that a request with a credential asks for. It is one that the host can see through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Identity,
    /// The host inflates the answer, and the guest gets it plain.
    Gzip,
}

impl Encoding {
    /// Takes what the guest accepts out of `request`, and returns what is asked for in its place.
    pub fn take_from(request: &mut Outgoing) -> Self {
        let accepted = request.headers.remove(ACCEPT_ENCODING);
        let takes_gzip = accepted.is_some_and(|it| it.to_str().is_ok_and(|it| it.contains("gzip")));
        // A part of a compressed body cannot be inflated.
        let gets_whole_body =
            request.method != Method::HEAD && !request.headers.contains_key(RANGE);
        if takes_gzip && gets_whole_body {
            return Self::Gzip;
        }
        Self::Identity
    }

    pub fn ask_in(self, headers: &mut HeaderMap) {
        let name = match self {
            Self::Identity => "identity",
            Self::Gzip => "gzip",
        };
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(name));
    }

    /// Returns `response` inflated, if it was asked for in gzip and has come so.
    pub fn decode(self, mut response: Response<ByteStream>) -> Response<ByteStream> {
        let encoding = response.headers().get(CONTENT_ENCODING);
        let is_gzip = encoding.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let is_empty = [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED];
        if self != Self::Gzip || !is_gzip || is_empty.contains(&response.status()) {
            return response;
        }

        response.headers_mut().remove(CONTENT_ENCODING);
        response.headers_mut().remove(CONTENT_LENGTH);
        response.map(inflated)
    }
}

fn inflated(body: ByteStream) -> ByteStream {
    let mut decoder = GzipDecoder::new(StreamReader::new(body.map_err(io::Error::other)));
    decoder.multiple_members(true);

    let chunks = ReaderStream::with_capacity(decoder, CHUNK_BYTES).then(async |chunk| {
        // A small body can inflate to a great deal, with no wait for the network in between.
        consume_budget().await;
        chunk.map_err(|error| error.downcast().unwrap_or_else(Error::from_source))
    });
    chunks.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "k-0123456789";

    /// Returns what the guest gets of an answer whose body arrives in chunks of `size` bytes.
    async fn received(status: u16, text: &str, size: usize) -> (String, Result<()>) {
        let chunks = text.as_bytes().chunks(size).map(Bytes::copy_from_slice);
        let body = stream::iter(chunks.map(Ok).collect::<Vec<_>>()).boxed();
        let response = Response::builder().status(status).body(body).unwrap();
        let mut secrets = Secrets::default();
        secrets.add_sent(SECRET, SECRET);

        let mut body = secrets.remove_from(response).into_body();
        let mut text = String::new();
        loop {
            match body.try_next().await {
                Ok(Some(chunk)) => text.push_str(str::from_utf8(&chunk).unwrap()),
                end => return (text, end.map(drop)),
            }
        }
    }

    #[tokio::test]
    async fn a_refusal_has_the_secret_starred_out_however_it_is_cut() {
        for size in 1..40 {
            let (text, end) = received(401, &format!("bad key {SECRET}{SECRET}!"), size).await;

            assert_eq!(text, format!("bad key {}!", "*".repeat(24)), "{size}");
            assert!(end.is_ok());
        }
    }

    #[tokio::test]
    async fn a_success_fails_before_any_of_the_secret_is_given() {
        for size in 1..40 {
            let (text, end) = received(200, &format!("your header was {SECRET}."), size).await;

            assert!("your header was ".starts_with(&text), "{text}");
            assert!(end.is_err());
        }
    }

    #[tokio::test]
    async fn any_other_body_passes_whole() {
        for size in 1..40 {
            let (text, end) = received(200, "almost k-012345678 and k-01", size).await;

            assert_eq!(text, "almost k-012345678 and k-01");
            assert!(end.is_ok());
        }
    }
}
