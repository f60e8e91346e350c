//! Requests an object, its metadata, or a range of it.

use std::ops::Range;

use alcove_core::resource::{ByteRange, Result};
use futures_util::{StreamExt, stream};
use hyper::{HeaderMap, Method};

use super::failure::{Failure, bucket_failed};
use super::request::{Answer, Request, header_text};
use super::version::missing_version;
use super::{Bucket, Cloud};
use crate::bridge::objects::{Backend, Object, ObjectInfo, ObjectStream};

/// The largest offset that is sent. Servers read one as a signed number, and no object is so large.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// The headers that give an object's size. GCS may leave out the usual one for a compressed object.
const SIZE_HEADERS: [&str; 2] = ["x-goog-stored-content-length", "content-length"];

impl Bucket {
    pub(super) async fn fetch(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        let request = self.read_request("a read", Method::GET, key)?;
        let Some(answer) = if_found(self.send(&request.max_answer(max_size)).await)? else {
            return Ok(None);
        };

        let info = self.describe(key, answer.body.len() as u64, &answer.headers);
        Ok(Some(Object {
            version: info.version.ok_or_else(missing_version)?,
            data: answer.body.into(),
        }))
    }

    pub(super) async fn fetch_head(&self, key: &str) -> Result<Option<Answer>> {
        let request = self.read_request("a look", Method::HEAD, key)?;
        match self.send(&request).await {
            Err(failure) if failure.is_unexplained() => {}
            outcome => return if_found(outcome),
        }

        // The answer to a HEAD has no body. A GET says why it is refused, and if that is for an
        // expired token, it gets a new one.
        let read = self.read_request("a look", Method::GET, key)?;
        match self.stream(&read).await {
            Ok(_) => if_found(self.send(&request).await),
            Err(failure) => if_found(Err(failure)),
        }
    }

    fn read_request(&self, purpose: &'static str, method: Method, key: &str) -> Result<Request> {
        let request = self.request(purpose, method, key)?;
        Ok(match self.cloud {
            // GCS would decompress an object that was stored with gzip, and give no size or range.
            Cloud::Gcs => request.header("accept-encoding", "gzip"),
            _ => request,
        })
    }

    /// Returns what the headers of an answer about a whole object say of it.
    pub(super) fn describe_whole(&self, key: &str, headers: &HeaderMap) -> Result<ObjectInfo> {
        let size = SIZE_HEADERS.iter().find_map(|it| header_text(headers, it));
        let size = size.and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| bucket_failed("it gave no size with an object"))?;
        Ok(self.describe(key, size, headers))
    }

    /// Opens a range, as the body of one response.
    pub(super) async fn request_range(
        &self,
        key: &str,
        range: ByteRange,
    ) -> Result<Option<ObjectStream>> {
        if range.length == Some(0) || range.offset > MAX_OFFSET {
            return self.open_nothing(key).await;
        }

        let mut request = self.read_request("a read", Method::GET, key)?;
        let header = range_header(range);
        if let Some(header) = &header {
            request = request.header("range", header);
        }
        let opened = self.stream(&request).await;

        // A server refuses a range that starts past the end, and not each in the same way.
        if let Err(failure) = &opened
            && failure.status.is_some_and(|it| it.is_client_error())
            && !failure.is_missing()
            && header.is_some()
            && let Ok(Some(empty)) = self.open_nothing(key).await
            && range.within(empty.info.size).is_empty()
        {
            return Ok(Some(empty));
        }

        let Some((headers, body)) = if_found(opened)? else {
            return Ok(None);
        };
        let info = match content_range(&headers) {
            Some((start, size)) if start == range.offset => self.describe(key, size, &headers),
            None if range.offset == 0 => self.describe_whole(key, &headers)?,
            _ => return Err(bucket_failed("it sent another range than was asked for")),
        };
        Ok(Some(ObjectStream { info, body }))
    }

    /// Opens a range that has no bytes, which HTTP cannot ask for.
    async fn open_nothing(&self, key: &str) -> Result<Option<ObjectStream>> {
        let info = self.head(key).await?;
        Ok(info.map(|info| ObjectStream {
            info,
            body: stream::empty().boxed(),
        }))
    }
}

/// Turns the failure to find an object into `None`.
fn if_found<T>(outcome: Result<T, Failure>) -> Result<Option<T>> {
    match outcome {
        Ok(found) => Ok(Some(found)),
        Err(failure) if failure.is_missing() => Ok(None),
        Err(failure) => Err(failure.report()),
    }
}

/// Returns the `Range` that asks for `range`, or `None` for all of an object.
fn range_header(range: ByteRange) -> Option<String> {
    match range.within(MAX_OFFSET) {
        Range { start, end } if end < MAX_OFFSET => Some(format!("bytes={start}-{}", end - 1)),
        Range { start: 0, .. } => None,
        Range { start, .. } => Some(format!("bytes={start}-")),
    }
}

/// Returns where a partial answer starts, and the size of the whole object.
fn content_range(headers: &HeaderMap) -> Option<(u64, u64)> {
    let range = header_text(headers, "content-range")?.strip_prefix("bytes ")?;
    let (start, _) = range.split_once('-')?;
    let (_, size) = range.split_once('/')?;
    Some((start.parse().ok()?, size.parse().ok()?))
}
