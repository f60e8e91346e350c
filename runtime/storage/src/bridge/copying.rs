//! Copies an object, inside the store where it can, and otherwise as a stream.

use alcove_core::resource::{ByteRange, Condition, Error, Result};
use futures_util::TryStreamExt;

use super::objects::{Backend, NewObject, ObjectInfo, Prepared};

/// How often a copy starts again because its source has changed.
pub(super) const MAX_COPY_ATTEMPTS: usize = 8;

/// Prepares a copy of `source` for `key`. This or the commit fails if the source has changed.
pub(super) async fn prepare_copy(
    backend: &dyn Backend,
    source: &ObjectInfo,
    key: &str,
    mut object: NewObject,
) -> Result<Box<dyn Prepared>> {
    object.size = Some(source.size);
    if let Some(prepared) = backend.prepare_copy(source, key, &object).await? {
        return Ok(prepared);
    }

    let opened = backend.open(&source.key, ByteRange::ALL).await?;
    let opened = opened.filter(|opened| opened.info.version == source.version);
    let mut body = opened.ok_or_else(source_changed)?.body;

    let mut writer = backend.create(key, object, None).await?;
    while let Some(chunk) = body.try_next().await? {
        writer.write(chunk).await?;
    }
    writer.finish().await?;
    Ok(writer)
}

/// Keeps `source` with its attributes at `key`, which nobody else writes.
pub(super) async fn duplicate(backend: &dyn Backend, source: &ObjectInfo, key: &str) -> Result<()> {
    if !backend.duplicate(source, key).await? {
        let object = NewObject::with(source.attributes());
        let mut prepared = prepare_copy(backend, source, key, object).await?;
        prepared.commit(Condition::Any).await?;
    }
    Ok(())
}

/// Whether `source` is no longer at its version. A look that fails counts as no change.
pub(super) async fn has_changed(backend: &dyn Backend, source: &ObjectInfo) -> bool {
    let found = backend.head(&source.key).await;
    found.is_ok_and(|found| found.and_then(|object| object.version) != source.version)
}

pub(super) fn source_changed() -> Error {
    Error::conflict("the source changed while it was copied")
}
