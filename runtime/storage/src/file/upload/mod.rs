//! The verb `upload`, which replaces all of a file with the content of a stream.
//!
//! 1. Check that the write could succeed, so that a refusal does not wait for the body.
//! 2. Receive the body into a [`Spool`]. No lock is held, and a thread only while a chunk is
//!    written. A body of less than one chunk needs no spool, and is written as `put` writes.
//! 3. Walk the path again, since its directory may have been renamed or removed meanwhile. Lock
//!    the name, and check the condition again.
//! 4. Give the spool a draft's name. A new file is that draft, renamed. A file that exists is
//!    overwritten from it in place, under the journal, so it keeps all that `put` keeps.
//!
//! Removing a large spool takes time, so it is always dropped on a blocking thread. That relies on
//! the pipeline, which runs a change to its end.

mod spool;
mod writeback;

use std::fs::File;
use std::io;
use std::mem;
use std::path::{Path, PathBuf};

use alcove_core::resource::{
    Attributes, ByteStream, CHUNK_BYTES, Condition, Error, ErrorKind, Result, Upload, Write,
};
use bytes::Bytes;
use futures_util::TryStreamExt;
use rustix::fs::{Access, AtFlags, OFlags, accessat};

use self::spool::{Purpose, Spool};
use super::attributes::{apply_and_sync, check_settable};
use super::disk::{FsContext, WorkKind};
use super::journal::{Extent, NewBytes};
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{Location, Stat};
use super::version::stat_after_tick;
use super::write::{self, prepare_rewrite};

/// Where an upload goes, and on what terms.
#[derive(Clone)]
struct Destination {
    path: PathBuf,
    condition: Condition,
    attributes: Attributes,
}

/// A body, cut and joined into whole chunks, so that small pieces do not each cost a thread hop.
struct Chunks {
    body: ByteStream,
    /// What the last chunk had no room for.
    rest: Bytes,
}

/// Carries out `upload`, and returns the new etag.
pub(super) async fn upload(context: &FsContext, path: &Path, upload: Upload) -> Result<String> {
    let destination = Destination {
        path: path.to_owned(),
        condition: upload.condition,
        attributes: upload.attributes,
    };
    let checked = destination.clone();
    let purpose = context
        .run(WorkKind::Short, move |context, _locks| {
            Ok(checked.check(context)?)
        })
        .await?;

    let mut chunks = Chunks {
        body: upload.body,
        rest: Bytes::new(),
    };
    let mut first = Vec::new();
    chunks.fill(&mut first).await?;
    if first.len() < CHUNK_BYTES {
        return write_small(context, destination, first).await;
    }

    let spool_path = path.to_owned();
    let spool = context
        .run(WorkKind::Short, move |context, _locks| {
            Ok(Spool::create(context, &spool_path, purpose)?)
        })
        .await?;
    let spool = receive(context, spool, first, chunks).await?;

    context
        .run(WorkKind::Long, move |context, locks| {
            destination.publish(context, locks, &spool)
        })
        .await
}

async fn write_small(
    context: &FsContext,
    destination: Destination,
    data: Vec<u8>,
) -> Result<String> {
    let path = destination.path;
    let write = Write::new(data).attributes(destination.attributes);
    let mut write = match destination.condition {
        Condition::Any => write,
        Condition::Absent => write.create_only(),
        Condition::Matches(etag) => write.if_match(etag),
    };

    context
        .run(WorkKind::Short, move |context, locks| {
            let file = write::write(context, locks, &path, &mut write)?;
            Ok(stat_after_tick(&file, &path)?.etag())
        })
        .await
}

/// Writes `chunk` and all that follow it to the spool.
async fn receive(
    context: &FsContext,
    mut spool: Spool,
    mut chunk: Vec<u8>,
    mut chunks: Chunks,
) -> Result<Spool> {
    loop {
        let is_last = chunk.len() < CHUNK_BYTES;
        let append = move || {
            spool.append(&chunk)?;
            Ok((spool, chunk))
        };
        (spool, chunk) = context.on_thread(WorkKind::Short, append).await?;
        if is_last {
            return Ok(spool);
        }

        if let Err(error) = chunks.fill(&mut chunk).await {
            let discard = move || {
                drop(spool);
                Err(error)
            };
            return context.on_thread(WorkKind::Short, discard).await;
        }
    }
}

impl Chunks {
    /// Puts the next chunk in `chunk`. It is shorter than [`CHUNK_BYTES`] only if it is the last.
    async fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<()> {
        chunk.clear();
        while chunk.len() < CHUNK_BYTES {
            let mut piece = mem::take(&mut self.rest);
            if piece.is_empty() {
                match self.body.try_next().await? {
                    Some(next) => piece = next,
                    None => break,
                }
            }

            let room = CHUNK_BYTES - chunk.len();
            if piece.len() > room {
                self.rest = piece.split_off(room);
            }
            // Left to itself, the vector could double to almost two chunks.
            let capacity = (chunk.len() + piece.len()).next_power_of_two();
            chunk.reserve_exact(capacity - chunk.len());
            chunk.extend_from_slice(&piece);
        }
        Ok(())
    }
}

impl Destination {
    /// Refuses an upload that could not be published as things stand.
    fn check(&self, context: &FsContext) -> Result<Purpose> {
        let target = context.view.locate(&self.path)?;
        context.note_link_target(&self.path, &target);
        // Opening a file to write would tell the programs that watch it that it was written.
        let check_writable = |name: &Path| {
            accessat(&target.dir, name, Access::WRITE_OK, AtFlags::EACCESS)
                .map_err(Error::at(&target.path))
        };

        let Some(existing) = target.try_stat()? else {
            self.condition.check(self.path.display(), None)?;
            check_writable(Path::new("."))?;
            return Ok(Purpose::Create);
        };
        self.check_kind(&target, &existing)?;
        target.check_content(&existing)?;
        check_writable(Path::new(&target.name))?;
        self.check_version(&existing)?;

        if !self.attributes.is_empty()
            && let Ok((file, stat)) = target.open_file(OFlags::RDONLY)
        {
            check_settable(&file, &stat, self.attributes, &target.path)?;
        }
        Ok(Purpose::Overwrite)
    }

    /// Refuses anything but a regular file. If nothing at all may be there, it says that instead.
    fn check_kind(&self, target: &Location, existing: &Stat) -> Result<()> {
        if self.condition == Condition::Absent {
            self.check_version(existing)?;
        }
        target.check_regular(existing)
    }

    fn check_version(&self, existing: &Stat) -> Result<()> {
        let etag = existing.etag();
        self.condition.check(self.path.display(), Some(&etag))
    }

    /// Makes the spool the content of the file, and returns the new etag. This is long work.
    fn publish(
        &self,
        context: &FsContext,
        locks: &mut HeldLocks,
        spool: &Spool,
    ) -> Attempt<String> {
        let target = context.view.locate(&self.path)?;
        locks.try_lock(LockKey::name(&target), LockMode::Exclusive)?;

        if target.try_stat()?.is_none() {
            self.condition.check(self.path.display(), None)?;
            let draft = spool.to_new_file(&context.disk.journal, &target)?;
            match draft.publish(&target, self.attributes) {
                Ok(file) => return Ok(stat_after_tick(&file, &target.path)?.etag()),
                // Another program made the file first, so the upload goes to that one.
                Err(error) if error.is(ErrorKind::Exists) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(self.overwrite(context, locks, spool, &target)?)
    }

    fn overwrite(
        &self,
        context: &FsContext,
        locks: &HeldLocks,
        spool: &Spool,
        target: &Location,
    ) -> Result<String> {
        let path = &target.path;
        self.check_kind(target, &target.stat()?)?;
        let (file, opened) = target.open_file(OFlags::WRONLY)?;
        let mut draft = spool.to_source(&context.disk.journal, target)?;

        let _guards = locks.block_on_contents(&[(opened.id, LockMode::Exclusive)]);
        let old = Stat::of(&file).map_err(Error::at(path))?;
        self.check_version(&old)?;
        check_settable(&file, &old, self.attributes, path)?;

        let source = Stat::of(&draft.file).map_err(Error::at(path))?;
        let extent = Extent {
            start: 0,
            end: source.size,
            old_size: old.size,
        };
        prepare_rewrite(&context.disk, &file, old.id, extent).map_err(Error::at(path))?;

        let journal_entry = draft.drafts.journal_entry();
        journal_entry.record_rewrite(target, extent, NewBytes::InFile(&draft.location, &source));
        let result = self.copy_over(&draft.file, &file);
        journal_entry.withdraw_rewrite();

        if let Err(error) = result {
            let error = target.error(error);
            return Err(error.after_partial_change("the file may hold a part of the upload"));
        }
        Ok(stat_after_tick(&file, path)?.etag())
    }

    fn copy_over(&self, source: &File, target: &File) -> io::Result<()> {
        let size = writeback::copy(source, target)?;
        target.set_len(size)?;
        apply_and_sync(target, self.attributes)
    }
}
