//! Moves content into a store and compares it there, with memory that does not grow with its size.

use alcove_core::resource::{Attributes, ByteStream, Condition, Result};
use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;

use super::objects::{Backend, NewObject, ObjectStream, ObjectWriter};

/// Writes an object that is in memory if `condition` holds, and returns its new version.
pub(super) async fn put_with_attributes(
    backend: &dyn Backend,
    key: &str,
    data: Bytes,
    attributes: Attributes,
    condition: Condition,
) -> Result<String> {
    if attributes.modified.is_none() && attributes.executable != Some(true) {
        return backend.put(key, data, condition).await;
    }

    let object = NewObject {
        size: Some(data.len() as u64),
        attributes,
    };
    let mut writer = backend.create(key, object, None).await?;
    writer.write(data).await?;
    writer.finish().await?;
    writer.commit(condition).await
}

/// Writes all of `source` for `key`, and returns the writer, which has only to be committed.
pub(super) async fn prepare_copy(
    backend: &dyn Backend,
    mut source: ObjectStream,
    key: &str,
    attributes: Attributes,
) -> Result<Box<dyn ObjectWriter>> {
    let object = NewObject {
        size: Some(source.info.size),
        attributes,
    };
    let mut writer = backend.create(key, object, None).await?;
    while let Some(chunk) = source.body.try_next().await? {
        writer.write(chunk).await?;
    }
    writer.finish().await?;
    Ok(writer)
}

/// Returns whether two streams have the same bytes, however each is cut into chunks.
pub(super) async fn have_same_bytes(mut left: ByteStream, mut right: ByteStream) -> Result<bool> {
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
    use futures_util::{StreamExt, stream};

    use super::*;

    async fn are_same(left: &'static str, right: &'static str) -> bool {
        let chunks = |text: &'static str| {
            stream::iter(text.split('|').map(|chunk| Ok(Bytes::from(chunk)))).boxed()
        };
        have_same_bytes(chunks(left), chunks(right)).await.unwrap()
    }

    #[tokio::test]
    async fn streams_are_compared_by_their_bytes_and_not_their_chunks() {
        assert!(are_same("ab||cde", "a|bcd|e|").await);
        assert!(!are_same("ab|cd", "abc|e").await);
        assert!(!are_same("ab", "ab|c").await);
        assert!(!are_same("ab|c", "ab").await);
    }
}
