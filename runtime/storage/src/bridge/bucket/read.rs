//! Requests an object, its metadata, or a range of it.

use std::ops::Range;

use alcove_core::resource::{ByteRange, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{Error as CloudError, GetOptions, GetRange, GetResult};

use super::{Bucket, request_failed};
use crate::bridge::objects::{Backend, ObjectStream};

/// The largest offset that is sent. Servers read one as a signed number, and no object is so large.
const MAX_OFFSET: u64 = i64::MAX as u64;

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

    /// Opens a range, as the body of one response.
    pub(super) async fn request_range(
        &self,
        key: &str,
        range: ByteRange,
    ) -> Result<Option<ObjectStream>> {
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
