//! Reads and writes a file of any size as a stream.
//!
//! An upload takes as long as its writer likes, so it holds no lock until its content is stored.
//! What it checks before it reads the body is only there to refuse early. All of it is checked
//! again under the lock, just before the commit.

use std::mem;

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, CHUNK_BYTES, Condition, Error, ErrorKind, Reason, Result,
    Space, Upload, stream_of,
};
use alcove_core::sync::{ConnectionBudget, FairPermit, Reservation, Reserved};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::attributes::check_attributes;
use super::write::{Content, Write, Written, check_condition, growth_of, inherit_attributes};
use super::{Area, Info, Parents, ScopedStore, not_found};
use crate::bridge::copying::prepare_copy;
use crate::bridge::objects::{NewObject, ObjectInfo};
use crate::bridge::view::Need;

/// The largest upload that a bucket is not asked about before its body has come. A bucket's writer
/// would hold so much in memory anyway, and each look is a request.
const MAX_GATHERED_BYTES: u64 = 5 << 20;

/// One version of a file, open for reading.
pub struct OpenFile {
    /// It has the version, and the size of the whole file.
    pub info: Info,
    pub body: ByteStream,
}

impl ScopedStore {
    /// Opens a range of the file at `path`.
    pub async fn open(&self, path: &str, range: ByteRange) -> Result<OpenFile> {
        self.check(Need::Read(path))?;

        if let Some(object) = self.homes.backend.open(&self.key(path), range).await? {
            return Ok(OpenFile {
                info: Info::file(path, &object.info),
                body: object.body,
            });
        }
        if self.always_exists(path) || self.has_children(path).await? {
            let error = Error::not_found(format!("/{path} is a directory"));
            return Err(error.with_reason(Reason::IsDirectory));
        }
        Err(not_found(path))
    }

    /// Writes the file at `path` from a stream, and returns its new version. In a team's folder, an
    /// upload with no condition replaces whatever is there.
    pub async fn upload(
        &self,
        path: &str,
        mut upload: Upload,
        parents: Parents,
        budget: &ConnectionBudget,
    ) -> Result<String> {
        self.check(Need::Write(path))?;
        check_attributes(upload.attributes)?;
        self.check_new_parent(path, parents).await?;

        if let Some(data) = self.gather_for_bucket(path, &mut upload, budget).await? {
            let write = Write {
                size: data.len() as u64,
                attributes: upload.attributes,
                condition: upload.condition,
                parents,
                content: Content::Whole(data),
            };
            let _permit = self.upload_permit().await;
            return self.store(path, write, self.empty_room()).await;
        }

        self.check_parents(path, parents).await?;
        if self.is_likely_new_and_small(path, &upload) {
            let data = Bytes::from(gather(&mut upload.body, u64::MAX).await?);
            let creating = self.try_create(path, data.clone(), upload.attributes);
            if let Some(version) = creating.await? {
                return Ok(version);
            }
            upload.body = stream_of(data);
        }
        self.store_stream(path, upload, budget).await
    }

    /// Returns how much of the quota is used.
    pub async fn space(&self) -> Result<Space> {
        self.check(Need::Space)?;

        let quota = self.quota_of(Area::Files);
        self.homes.quotas.space(&self.homes.backend, &quota).await
    }

    /// Makes a copy of `source` the file at `path`, for a caller whose access has been checked. It
    /// fails if the source is no longer at its version.
    pub(super) async fn store_copy(
        &self,
        source: &ObjectInfo,
        path: &str,
        attributes: Attributes,
        condition: Condition,
    ) -> Result<()> {
        let key = self.key(path);
        let size = source.size;
        let old = self.check_before_body(path, Some(size), &condition).await?;
        let old_size = old.as_ref().map(|old| old.size);

        let mut room = self.empty_room();
        let preparing = async {
            room.grow_to(growth_of(&key, size, old_size)).await?;
            room.overlap_to(size.min(old_size.unwrap_or(0)))?;
            let object = self.new_object(attributes, old.as_ref());
            prepare_copy(&*self.homes.backend, source, &key, object).await
        };
        let object = preparing.await;
        let write = Write {
            size,
            attributes,
            condition,
            parents: Parents::Make,
            content: Content::Prepared {
                object: object.map_err(|error| error.context(format_args!("/{path}")))?,
                spare: None,
            },
        };
        self.store(path, write, room).await?;
        Ok(())
    }

    /// Returns all of an upload that may make a small new file in a bucket. Any other is left as it
    /// was.
    async fn gather_for_bucket(
        &self,
        path: &str,
        upload: &mut Upload,
        budget: &ConnectionBudget,
    ) -> Result<Option<Bytes>> {
        let max_size = upload.size.unwrap_or(CHUNK_BYTES as u64);
        if self.homes.backend.directory().is_some()
            || matches!(upload.condition, Condition::Matches(_))
            || max_size > MAX_GATHERED_BYTES
        {
            return Ok(None);
        }

        let mut reservation = Reservation::default();
        if max_size > CHUNK_BYTES as u64 {
            // Whether it fits then depends on what it replaces, which is worth a look.
            let growth = growth_of(&self.key(path), max_size, None);
            if self.empty_room().check(growth).await.is_err() {
                return Ok(None);
            }
            reservation = budget.reserve(max_size as usize).await?;
        }

        let value = gather(&mut upload.body, max_size).await?;
        if value.len() as u64 <= max_size {
            return Ok(Some(Bytes::from_owner(Reserved { value, reservation })));
        }
        let rest = mem::replace(&mut upload.body, stream::empty().boxed());
        upload.body = stream_of(value.into()).chain(rest).boxed();
        Ok(None)
    }

    async fn store_stream(
        &self,
        path: &str,
        mut upload: Upload,
        budget: &ConnectionBudget,
    ) -> Result<String> {
        let backend = &self.homes.backend;
        let key = self.key(path);
        let with_path = |error: Error| error.context(format_args!("/{path}"));

        let old = self
            .check_before_body(path, upload.size, &upload.condition)
            .await?;
        let old_size = old.as_ref().map(|old| old.size);
        let mut room = self.empty_room();
        let announced = growth_of(&key, upload.size.unwrap_or(0), old_size);
        room.check(announced).await.map_err(with_path)?;

        let attributes = inherit_attributes(upload.attributes, old.as_ref());
        let object = NewObject {
            size: upload.size,
            ..self.new_object(attributes, old.as_ref())
        };
        let creating = backend.create(&key, object, Some(budget));
        let mut writer = creating.await.map_err(with_path)?;

        let mut size = 0;
        let mut spare_copy = (!backend.deletes_atomically()).then(Vec::new);
        while let Some(chunk) = upload.body.try_next().await? {
            size += chunk.len() as u64;
            let growth = growth_of(&key, size, old_size);
            room.grow_to(growth).await.map_err(with_path)?;
            let overlap = size.min(old_size.unwrap_or(0));
            room.overlap_to(overlap).map_err(with_path)?;

            spare_copy = spare_copy.filter(|_| size <= CHUNK_BYTES as u64);
            if let Some(spare_copy) = &mut spare_copy {
                spare_copy.extend_from_slice(&chunk);
            }
            let _permit = self.upload_permit().await;
            writer.write(chunk).await.map_err(with_path)?;
        }
        let _permit = self.upload_permit().await;
        writer.finish().await.map_err(with_path)?;

        let write = Write {
            size,
            attributes,
            condition: upload.condition,
            parents: Parents::Make,
            content: Content::Prepared {
                object: writer,
                spare: spare_copy.map(Into::into),
            },
        };
        self.store(path, write, room).await
    }

    /// Waits until the requester may use the store. No upload keeps this while its body is awaited.
    async fn upload_permit(&self) -> FairPermit {
        let person = self.requester.to_string();
        self.homes.upload_permits.acquire(&person).await
    }

    fn is_likely_new_and_small(&self, path: &str, upload: &Upload) -> bool {
        is_small(upload.size)
            && !matches!(upload.condition, Condition::Matches(_))
            && !self.always_exists(path)
            && self
                .homes
                .backend
                .is_worth_creating_blindly(&self.key(path))
    }

    /// Creates a file with none of the look-ups that replacing one needs, which cost more than a
    /// small file itself. Returns `None` on any refusal, for the usual path to explain or get past.
    async fn try_create(
        &self,
        path: &str,
        data: Bytes,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        let backend = &*self.homes.backend;
        let key = self.key(path);
        let size = data.len() as u64;
        let _permit = self.upload_permit().await;
        let _guard = self.lock_for_change(&[path]).await?;
        let Ok(reservation) = self.reserve_for(Area::Files, &key, size, None).await else {
            return Ok(None);
        };

        let object = self.new_object(attributes, None);
        let creating = backend.put_object(&key, data, object.clone(), Condition::Absent);
        let version = match creating.await {
            Ok(version) => version,
            Err(error) if !error.is(ErrorKind::Failed) => return Ok(None),
            Err(error) => return Err(error.context(format_args!("/{path}"))),
        };
        drop(reservation);

        let written = Written {
            version,
            object,
            data: None,
        };
        self.conclude_write(path, written, None).await.map(Some)
    }

    /// Refuses an upload that is bound to fail, and returns the file that it would replace.
    async fn check_before_body(
        &self,
        path: &str,
        size: Option<u64>,
        condition: &Condition,
    ) -> Result<Option<Info>> {
        let old = if is_small(size) {
            // So small a body costs less than the look-ups that could refuse it.
            let object = self.homes.backend.head(&self.key(path)).await?;
            object.map(|object| Info::file(path, &object))
        } else {
            let _guard = self.lock_for_change(&[path]).await?;
            self.find_replaced(path, condition, Parents::Make).await?
        };

        check_condition(path, condition, old.as_ref())?;
        Ok(old)
    }
}

/// Whether an upload has announced less than one chunk.
fn is_small(size: Option<u64>) -> bool {
    size.is_some_and(|size| size < CHUNK_BYTES as u64)
}

/// Reads `body` to its end, or until it has more than `max_size` bytes. The chunks are copied, since
/// each may keep a larger buffer alive.
async fn gather(body: &mut ByteStream, max_size: u64) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    while data.len() as u64 <= max_size
        && let Some(chunk) = body.try_next().await?
    {
        data.extend_from_slice(&chunk);
    }
    Ok(data)
}
