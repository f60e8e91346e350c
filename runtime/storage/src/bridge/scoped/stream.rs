//! Reads and writes a file of any size as a stream.
//!
//! An upload takes as long as its writer likes, so it holds no lock until its content is stored.
//! What it checks before it reads the body is only there to refuse early. All of it is checked
//! again under the lock, just before the commit.

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, CHUNK_BYTES, Condition, Error, ErrorKind, Reason, Result,
    Space, Upload, stream_of,
};
use alcove_core::sync::{ConnectionBudget, FairPermit};
use bytes::Bytes;
use futures_util::TryStreamExt;

use super::attributes::check_attributes;
use super::write::{Written, growth_of, inherit_attributes};
use super::{Area, Info, ScopedStore, not_found};
use crate::bridge::copying::put_with_attributes;
use crate::bridge::objects::NewObject;
use crate::bridge::quota::QuotaReservation;
use crate::bridge::view::Need;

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
        self.open_file(path, range).await
    }

    /// Does the work of [`Self::open`], for a caller whose access has been checked.
    pub(super) async fn open_file(&self, path: &str, range: ByteRange) -> Result<OpenFile> {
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

    /// Writes the file at `path` from a stream, with the folders that it needs, and returns its new
    /// version. In a team's folder, an upload with no condition replaces whatever is there.
    pub async fn upload(
        &self,
        path: &str,
        upload: Upload,
        budget: &ConnectionBudget,
    ) -> Result<String> {
        self.check(Need::Write(path))?;
        check_attributes(upload.attributes)?;
        self.check_new_parent(path).await?;
        self.store_stream(path, upload, Some(budget)).await
    }

    /// Returns how much of the quota is used.
    pub async fn space(&self) -> Result<Space> {
        self.check(Need::Space)?;

        let quota = self.quota_of(Area::Files);
        self.homes.quotas.space(&self.homes.backend, &quota).await
    }

    /// Does the work of [`Self::upload`], for a caller whose access has been checked.
    pub(super) async fn store_stream(
        &self,
        path: &str,
        mut upload: Upload,
        budget: Option<&ConnectionBudget>,
    ) -> Result<String> {
        let backend = &self.homes.backend;
        let key = self.key(path);
        let with_path = |error: Error| error.context(format_args!("/{path}"));

        if self.is_likely_new_and_small(path, &upload) {
            let data = gather(upload.body).await?;
            let creating = self.try_create(path, data.clone(), upload.attributes);
            if let Some(version) = creating.await? {
                return Ok(version);
            }
            upload.body = stream_of(data);
        }

        let old = self
            .check_before_body(path, upload.size, &upload.condition)
            .await?;
        let old_size = old.as_ref().map(|old| old.size);
        let mut room = self.homes.quotas.room(backend, self.quota_of(Area::Files));
        let announced = growth_of(&key, upload.size.unwrap_or(0), old_size);
        room.check(announced).await.map_err(with_path)?;

        let attributes = inherit_attributes(upload.attributes, old.as_ref());
        let object = NewObject {
            size: upload.size,
            attributes,
        };
        let creating = backend.create(&key, object, budget);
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

        let _guard = self.lock_for_change(&[path]).await?;
        let old = self.find_replaced(path, &upload.condition).await?;
        check_condition(path, &upload.condition, old.as_ref())?;
        let growth = growth_of(&key, size, old.as_ref().map(|old| old.size));
        room.grow_to(growth).await.map_err(with_path)?;

        let reservation = room.into_reservation();
        let version = writer.commit(upload.condition).await.map_err(with_path)?;
        drop(reservation);

        let written = Written {
            version,
            attributes,
            data: spare_copy.map(Into::into),
        };
        self.conclude_write(path, written, old.as_ref()).await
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
        let _permit = self.upload_permit().await;
        let _guard = self.lock_for_change(&[path]).await?;
        let Ok(reservation) = self.reserve_for_new(&key, data.len() as u64).await else {
            return Ok(None);
        };

        let creating = put_with_attributes(backend, &key, data, attributes, Condition::Absent);
        let version = match creating.await {
            Ok(version) => version,
            Err(error) if !error.is(ErrorKind::Failed) => return Ok(None),
            Err(error) => return Err(error.context(format_args!("/{path}"))),
        };
        drop(reservation);

        let written = Written {
            version,
            attributes,
            data: None,
        };
        self.conclude_write(path, written, None).await.map(Some)
    }

    async fn reserve_for_new(&self, key: &str, size: u64) -> Result<QuotaReservation> {
        let quota = self.quota_of(Area::Files);
        let growth = growth_of(key, size, None);
        self.homes
            .quotas
            .reserve(&self.homes.backend, quota, growth)
            .await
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
            self.find_replaced(path, condition).await?
        };

        check_condition(path, condition, old.as_ref())?;
        Ok(old)
    }
}

/// Whether an upload has announced less than one chunk.
fn is_small(size: Option<u64>) -> bool {
    size.is_some_and(|size| size < CHUNK_BYTES as u64)
}

/// Returns all of a small body. Its chunks are copied, since each may keep a larger buffer alive.
async fn gather(mut body: ByteStream) -> Result<Bytes> {
    let mut data = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        data.extend_from_slice(&chunk);
    }
    Ok(data.into())
}

/// Refuses a write over `old` unless `condition` holds. The store checks again as it commits.
fn check_condition(path: &str, condition: &Condition, old: Option<&Info>) -> Result<()> {
    condition.check(format_args!("/{path}"), old.map(Info::version_or_empty))
}
