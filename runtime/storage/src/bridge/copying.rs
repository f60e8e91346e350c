//! Moves content into a store, with memory that does not grow with its size.

use alcove_core::resource::{Attributes, Condition, Result};
use bytes::Bytes;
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
