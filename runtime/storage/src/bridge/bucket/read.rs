//! Reads an object, or streams a range of one version of it.
//!
//! A reader may be so slow that the server closes the connection. The rest of the range is then
//! asked for again, and taken only if the object is still at the same version.

use std::ops::Range;
use std::sync::Arc;

use alcove_core::resource::{ByteRange, ByteStream, Error, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{Error as CloudError, GetOptions, GetRange, GetResult};

use super::version::missing_version;
use super::{Bucket, request_failed};
use crate::bridge::objects::{Backend, ObjectStream};

/// The largest offset that is sent. Servers read one as a signed number, and no object is so large.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// How often in a row a read is resumed without getting a byte further.
const MAX_FRUITLESS_RESUMES: usize = 2;

impl Bucket {
    /// Sends a GET or a HEAD, and returns `None` if the object is not there.
    pub(super) async fn fetch(&self, key: &str, options: GetOptions) -> Result<Option<GetResult>> {
        let path = self.object_path(key)?;
        match self.cloud_store.get_opts(&path, options).await {
            Ok(response) => Ok(Some(response)),
            Err(CloudError::NotFound { .. }) => Ok(None),
            Err(error) => Err(request_failed(error)),
        }
    }

    pub(super) async fn fetch_head(&self, key: &str) -> Result<Option<GetResult>> {
        self.fetch(key, GetOptions::new().with_head(true)).await
    }

    /// Opens a range, as a stream that outlives its connection.
    pub(super) async fn open_range(
        &self,
        key: &str,
        range: ByteRange,
    ) -> Result<Option<ObjectStream>> {
        let Some(ObjectStream { info, body }) = self.request_range(key, range).await? else {
            return Ok(None);
        };
        let reader = Reader {
            bucket: self.shared()?,
            key: key.to_owned(),
            version: info.version.clone().ok_or_else(missing_version)?,
            left: range.within(info.size),
            body,
        };
        let body = reader.into_stream();
        Ok(Some(ObjectStream { info, body }))
    }

    /// Opens a range, as the body of one response.
    async fn request_range(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>> {
        if range.length == Some(0) || range.offset > MAX_OFFSET {
            return self.open_nothing(key).await;
        }

        let options = GetOptions::new().with_range(to_get_range(range));
        let error = match self.fetch(key, options).await {
            Ok(response) => return Ok(response.map(|response| self.stream_of(response))),
            Err(error) if range == ByteRange::ALL || error.reason().is_some() => return Err(error),
            Err(error) => error,
        };

        // A server refuses a range that starts past the end, and not each in the same way.
        match self.open_nothing(key).await {
            Ok(Some(opened)) if range.within(opened.info.size).is_empty() => Ok(Some(opened)),
            _ => Err(error),
        }
    }

    /// Opens a range that has no bytes, which HTTP cannot ask for.
    async fn open_nothing(&self, key: &str) -> Result<Option<ObjectStream>> {
        let info = self.head(key).await?;
        Ok(info.map(|info| ObjectStream {
            info,
            body: stream::empty().boxed(),
        }))
    }

    fn stream_of(&self, response: GetResult) -> ObjectStream {
        ObjectStream {
            info: self.describe(response.meta.clone(), &response.attributes),
            body: response.into_stream().map_err(request_failed).boxed(),
        }
    }
}

fn to_get_range(range: ByteRange) -> Option<GetRange> {
    match range.within(MAX_OFFSET) {
        Range { start, end } if end < MAX_OFFSET => Some(GetRange::Bounded(start..end)),
        Range { start: 0, .. } => None,
        Range { start, .. } => Some(GetRange::Offset(start)),
    }
}

/// The read of a range of one version.
struct Reader {
    bucket: Arc<Bucket>,
    key: String,
    version: String,
    /// The bytes that are still to be read.
    left: Range<u64>,
    body: ByteStream,
}

impl Reader {
    fn into_stream(self) -> ByteStream {
        stream::try_unfold(self, |mut reader| async move {
            if reader.left.is_empty() {
                return Ok(None);
            }
            let chunk = reader.next_chunk().await?;
            Ok(Some((chunk, reader)))
        })
        .boxed()
    }

    async fn next_chunk(&mut self) -> Result<Bytes> {
        for _ in 0..MAX_FRUITLESS_RESUMES {
            match self.receive().await {
                Ok(chunk) => return Ok(chunk),
                Err(error) => tracing::debug!("a read from the bucket is resumed: {error}"),
            }
            self.resume().await?;
        }
        self.receive().await
    }

    async fn receive(&mut self) -> Result<Bytes> {
        let Some(mut chunk) = self.body.try_next().await? else {
            return Err(Error::failed("the bucket of Homes ended a read early"));
        };
        let left = self.left.end - self.left.start;
        chunk.truncate(left.try_into().unwrap_or(usize::MAX));
        self.left.start += chunk.len() as u64;
        Ok(chunk)
    }

    async fn resume(&mut self) -> Result<()> {
        let rest = ByteRange::new(self.left.start, self.left.end - self.left.start);
        match self.bucket.request_range(&self.key, rest).await? {
            Some(opened) if opened.info.version.as_ref() == Some(&self.version) => {
                self.body = opened.body;
                Ok(())
            }
            _ => Err(Error::conflict("it was changed while it was read")),
        }
    }
}
