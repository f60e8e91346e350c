//! Streams a range of one version of an object, over as many responses as that takes.
//!
//! A reader may be so slow that the server closes the connection. The rest of the range is then
//! asked for again, and taken only if the object is still at the same version.
//!
//! MinIO locks an object for as long as it sends it, so a slow reader would hold up every writer.
//! On S3, a response is therefore dropped once it has been open for [`MAX_HOLD`]. From then on each
//! request asks only for what the reader is likely to take in [`WINDOW_TIME`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{ByteRange, ByteStream, CHUNK_BYTES, Error, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::version::missing_version;
use super::{Bucket, Cloud};
use crate::bridge::objects::ObjectStream;

/// How often in a row a read is resumed without getting a byte further.
const MAX_FRUITLESS_RESUMES: usize = 3;

/// The longest that a response from S3 stays open, and so that a writer waits for it.
const MAX_HOLD: Duration = Duration::from_secs(5);

/// It is well under [`MAX_HOLD`], since a dropped response wastes its connection and its buffers.
const WINDOW_TIME: Duration = Duration::from_secs(2);

/// The least that a request asks for. So much fits in a socket's buffers, and holds nobody up.
const MIN_WINDOW: u64 = CHUNK_BYTES as u64;

impl Bucket {
    /// Opens a range, as a stream that outlives its connection.
    pub(super) async fn open_range(
        &self,
        key: &str,
        range: ByteRange,
    ) -> Result<Option<ObjectStream>> {
        let Some(ObjectStream { info, body }) = self.request_range(key, range).await? else {
            return Ok(None);
        };
        let left = range.within(info.size);
        let download = Download {
            bucket: self.shared()?,
            key: key.to_owned(),
            version: info.version.clone().ok_or_else(missing_version)?,
            response: Response::new(self, body, left.end - left.start),
            left,
        };
        let body = download.into_stream();
        Ok(Some(ObjectStream { info, body }))
    }

    fn may_lock_while_sending(&self) -> bool {
        matches!(self.cloud, Cloud::S3 { .. })
    }
}

/// The body of one response.
struct Response {
    /// The timer replaces it with an empty one. Nothing else is locked while this is.
    body: Arc<Mutex<ByteStream>>,
    _timer: Option<AbortOnDropHandle<()>>,
    began: Instant,
    received: u64,
}

impl Response {
    fn new(bucket: &Bucket, body: ByteStream, length: u64) -> Self {
        let body = Arc::new(Mutex::new(body));
        let timer = (bucket.may_lock_while_sending() && length > MIN_WINDOW).then(|| {
            let body = body.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                sleep(MAX_HOLD).await;
                *body.lock().await = stream::empty().boxed();
            }))
        });
        Self {
            body,
            _timer: timer,
            began: Instant::now(),
            received: 0,
        }
    }

    async fn next_chunk(&mut self) -> Result<Bytes> {
        let chunk = self.body.lock().await.try_next().await?;
        let chunk = chunk.ok_or_else(|| Error::failed("the bucket of Homes sent no more"))?;
        self.received += chunk.len() as u64;
        Ok(chunk)
    }

    /// Returns how much to ask for next, going by the pace at which this was read.
    fn next_window(&self) -> u64 {
        let scale = WINDOW_TIME.div_duration_f64(self.began.elapsed());
        ((self.received as f64 * scale) as u64).max(MIN_WINDOW)
    }
}

/// The read of a range of one version.
struct Download {
    bucket: Arc<Bucket>,
    key: String,
    version: String,
    /// The bytes that are still to be read.
    left: Range<u64>,
    response: Response,
}

impl Download {
    fn into_stream(self) -> ByteStream {
        stream::try_unfold(self, |mut download| async move {
            if download.left.is_empty() {
                return Ok(None);
            }
            let mut chunk = download.next_chunk().await?;
            chunk.truncate(download.bytes_left().try_into().unwrap_or(usize::MAX));
            download.left.start += chunk.len() as u64;
            Ok(Some((chunk, download)))
        })
        .boxed()
    }

    fn bytes_left(&self) -> u64 {
        self.left.end - self.left.start
    }

    async fn next_chunk(&mut self) -> Result<Bytes> {
        for _ in 0..MAX_FRUITLESS_RESUMES {
            match self.response.next_chunk().await {
                Ok(chunk) => return Ok(chunk),
                Err(error) => tracing::debug!("a download is resumed: {error}"),
            }
            self.resume().await?;
        }
        self.response.next_chunk().await
    }

    async fn resume(&mut self) -> Result<()> {
        let mut length = self.bytes_left();
        if self.bucket.may_lock_while_sending() {
            length = length.min(self.response.next_window());
        }

        let range = ByteRange::new(self.left.start, length);
        match self.bucket.request_range(&self.key, range).await? {
            Some(opened) if opened.info.version.as_ref() == Some(&self.version) => {
                self.response = Response::new(&self.bucket, opened.body, length);
                Ok(())
            }
            _ => Err(Error::conflict("it was changed while it was read")),
        }
    }
}
