//! Content that passes in chunks, so that memory does not grow with its size.

use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::{Attributes, Condition, Error, Metadata, Result};
use crate::sync::Reserved;

/// The size of the chunks that a store reads. One fits the processor's cache, and is large enough
/// that the cost of a system call does not count.
pub const CHUNK_BYTES: usize = 256 * 1024;

/// The chunks of some content, in order. Nothing is polled after an error.
///
/// Only a stream that ends without an error has given all of its content. So a stream whose source
/// breaks off must end with an error.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// The part of a resource that a read asks for. What lies past the resource's end is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteRange {
    pub offset: u64,
    /// It is `None` for all that follows the offset.
    pub length: Option<u64>,
}

impl ByteRange {
    pub const ALL: Self = Self {
        offset: 0,
        length: None,
    };

    pub fn new(offset: u64, length: u64) -> Self {
        Self {
            offset,
            length: Some(length),
        }
    }

    /// Returns the bytes that this covers in a resource of `size` bytes.
    pub fn within(self, size: u64) -> Range<u64> {
        let start = self.offset.min(size);
        let end = match self.length {
            Some(length) => start.saturating_add(length).min(size),
            None => size,
        };
        start..end
    }
}

/// An open read: one version of a resource, and the bytes of that version that were asked for.
///
/// It holds no lock and no instance of a guest, so its reader may take any time.
pub struct Download {
    /// The facts of the whole resource. The size is `None` only where it cannot be known before
    /// the body has ended.
    pub metadata: Metadata,
    /// It ends with an error if the rest of that version can no longer be read.
    pub body: ByteStream,
}

/// A write that replaces all of a resource with the content of a stream.
///
/// The content appears whole or not at all. A store holds no lock while it waits for the body, and
/// keeps nothing if the body ends with an error. It checks the condition before it reads the body,
/// so that a refusal is quick, and again when it publishes the content.
pub struct Upload {
    pub body: ByteStream,
    /// The number of bytes that the writer announced. The pipeline fails a body that has more or
    /// fewer, so a store can trust it.
    pub size: Option<u64>,
    pub content_type: Option<String>,
    pub condition: Condition,
    pub attributes: Attributes,
}

impl Download {
    /// Returns `range` of a content that is in memory, and sets the size in `metadata`.
    ///
    /// The content stays reserved until the last chunk has been dropped.
    pub fn from_memory(mut metadata: Metadata, data: Reserved<Vec<u8>>, range: ByteRange) -> Self {
        let size = data.value.len() as u64;
        let Range { start, end } = range.within(size);
        metadata.size = Some(size);

        let part = Bytes::from_owner(data).slice(start as usize..end as usize);
        Self {
            metadata,
            body: stream_of(part),
        }
    }
}

/// Returns the stream of a content that is in memory. Its chunks share that memory.
pub fn stream_of(data: Bytes) -> ByteStream {
    let size = data.len();
    let chunks = (0..size)
        .step_by(CHUNK_BYTES)
        .map(move |start| Ok(data.slice(start..size.min(start + CHUNK_BYTES))));
    stream::iter(chunks).boxed()
}

/// Returns `body` with an error in place of anything other than exactly `length` bytes.
pub fn exactly(length: u64, body: ByteStream) -> ByteStream {
    stream::try_unfold((body, length), move |(mut body, left)| async move {
        let Some(chunk) = body.try_next().await? else {
            if left == 0 {
                return Ok(None);
            }
            let got = length - left;
            return Err(Error::failed(format!(
                "the content ended after {got} of its {length} bytes"
            )));
        };
        match left.checked_sub(chunk.len() as u64) {
            Some(left) => Ok(Some((chunk, (body, left)))),
            None => Err(Error::failed(format!(
                "the content is longer than its {length} bytes"
            ))),
        }
    })
    .boxed()
}

/// Returns whether two streams have the same bytes, however each is cut into chunks.
pub async fn have_same_bytes(mut left: ByteStream, mut right: ByteStream) -> Result<bool> {
    let mut left_chunk = Bytes::new();
    let mut right_chunk = Bytes::new();
    loop {
        refill(&mut left_chunk, &mut left).await?;
        refill(&mut right_chunk, &mut right).await?;

        let length = left_chunk.len().min(right_chunk.len());
        if length == 0 {
            return Ok(left_chunk.is_empty() && right_chunk.is_empty());
        }
        if left_chunk[..length] != right_chunk[..length] {
            return Ok(false);
        }
        left_chunk.advance(length);
        right_chunk.advance(length);
    }
}

/// Replaces a `chunk` that is used up. It stays empty only at the end of `stream`.
async fn refill(chunk: &mut Bytes, stream: &mut ByteStream) -> Result<()> {
    while chunk.is_empty()
        && let Some(next) = stream.try_next().await?
    {
        *chunk = next;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn collect(body: ByteStream) -> Result<Vec<u8>> {
        let chunks: Vec<Bytes> = body.try_collect().await?;
        Ok(chunks.concat())
    }

    #[test]
    fn a_range_ends_where_the_resource_does() {
        assert_eq!(ByteRange::ALL.within(10), 0..10);
        assert_eq!(ByteRange::new(2, 3).within(10), 2..5);
        assert_eq!(ByteRange::new(8, u64::MAX).within(10), 8..10);
        assert_eq!(ByteRange::new(u64::MAX, 1).within(10), 10..10);
    }

    #[tokio::test]
    async fn content_in_memory_comes_in_chunks() {
        let data = Bytes::from(vec![7; CHUNK_BYTES + 1]);
        let chunks: Vec<Bytes> = stream_of(data).try_collect().await.unwrap();
        let sizes: Vec<usize> = chunks.iter().map(Bytes::len).collect();
        assert_eq!(sizes, [CHUNK_BYTES, 1]);
    }

    #[tokio::test]
    async fn a_stream_must_have_the_length_that_was_announced() {
        let body = |length| collect(exactly(length, stream_of("abc".into())));
        assert_eq!(body(3).await.unwrap(), b"abc");
        assert!(body(2).await.unwrap_err().to_string().contains("longer"));
        assert!(
            body(4)
                .await
                .unwrap_err()
                .to_string()
                .contains("3 of its 4")
        );
    }

    async fn are_same(left: &'static str, right: &'static str) -> bool {
        let chunks = |text: &'static str| {
            stream::iter(text.split('|').map(|chunk| Ok(Bytes::from(chunk)))).boxed()
        };
        have_same_bytes(chunks(left), chunks(right)).await.unwrap()
    }

    #[tokio::test]
    async fn streams_are_compared_by_their_bytes_and_not_their_chunks() {
        assert!(are_same("ab||cde", "a|bcd|e|").await);
        assert!(are_same("ab||cd", "a|bcd").await);
        assert!(are_same("", "|").await);
        assert!(!are_same("ab|cd", "a|bc").await);
        assert!(!are_same("ab|cd", "abc|e").await);
        assert!(!are_same("ab", "ab|c").await);
        assert!(!are_same("ab|c", "ab").await);
    }
}
