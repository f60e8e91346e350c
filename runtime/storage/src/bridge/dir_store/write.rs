//! Writes and removes one object, atomically and on a condition.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::num::NonZero;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use alcove_core::resource::{Condition, Error, Reason};
use rustix::fs::{Advice, fadvise};
use tempfile::NamedTempFile;

use super::DirStore;
use super::error::{DiskResult, ignore_missing};
use super::folder::{create_folder, sync_folder};
use super::object_file::{ObjectFile, version_of};

/// The folder, at the top of the store, of the files that are still being written.
pub(super) const DRAFTS_FOLDER: &str = ".drafts";

/// A draft is written in chunks of this size, so that the disk can start before the copy ends.
const WRITE_CHUNK_SIZE: usize = 4 << 20;

/// The largest replaced file that its writer closes itself. Closing it frees its blocks, which the
/// caller need not wait for.
const MAX_INLINE_CLOSE: u64 = 4 << 20;

impl DirStore {
    /// Stores `data` at `path` if `condition` holds, and returns the new version.
    ///
    /// An absent object has no file to lock. The rename then refuses to replace anything, and a
    /// writer that loses that race goes round again to check its condition against the winner.
    pub(super) fn write_object(
        &self,
        path: &Path,
        data: &[u8],
        condition: &Condition,
    ) -> DiskResult<String> {
        let mut draft = self.write_draft(data)?;
        let new_version = version_of(&draft.as_file().metadata()?);

        loop {
            let old = ObjectFile::open_locked(path)?;
            let old_version = old.as_ref().map(ObjectFile::version);
            condition.check("it", old_version.as_deref())?;

            let renamed = match old {
                Some(_) => draft.persist(path),
                None => draft.persist_noclobber(path),
            };
            match renamed {
                // The new file stays open, and so locked, until its name is durable.
                Ok(_new_file) => {
                    ignore_missing(sync_folder(parent_of(path)))?;
                    if let Some(old) = old {
                        close_replaced(old);
                    }
                    return Ok(new_version);
                }
                Err(failure) => {
                    draft = failure.file;
                    prepare_retry(failure.error, draft.path(), path)?;
                }
            }
        }
    }

    /// Removes the object at `path` if `condition` holds. An absent object is no error.
    pub(super) fn remove_object(&self, path: &Path, condition: &Condition) -> DiskResult<()> {
        let Some(locked) = ObjectFile::open_locked(path)? else {
            return Ok(());
        };
        condition.check("it", Some(&locked.version()))?;

        fs::remove_file(path)?;
        self.prune_empty_ancestors(path)?;
        Ok(())
    }

    /// Returns a locked draft that durably holds `data`.
    fn write_draft(&self, data: &[u8]) -> io::Result<NamedTempFile> {
        let draft = self.create_draft()?;
        let file = draft.as_file();

        write_in_chunks(file, data)?;
        // The kernel's own times are too coarse to tell two versions apart.
        file.set_modified(SystemTime::now())?;
        file.sync_all()?;
        Ok(draft)
    }

    /// Returns an empty draft, which is locked to show that its writer is alive.
    fn create_draft(&self) -> io::Result<NamedTempFile> {
        let drafts = self.root.join(DRAFTS_FOLDER);
        loop {
            // `NamedTempFile::new_in` would put the path in its error.
            let draft = tempfile::Builder::new().make_in(&drafts, create_private_file)?;
            draft.as_file().lock()?;

            // A daemon that started just before the lock may have removed it as abandoned.
            if draft.as_file().metadata()?.nlink() > 0 {
                return Ok(draft);
            }
        }
    }
}

/// Removes a draft that nobody has locked, which was left by a process that died.
pub(super) fn remove_if_abandoned(path: &Path) {
    let Ok(Some(draft)) = ObjectFile::open(path) else {
        return;
    };
    if draft.file.try_lock().is_ok() {
        let _ = fs::remove_file(path);
    }
}

fn create_private_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

fn write_in_chunks(mut file: &File, data: &[u8]) -> io::Result<()> {
    for (index, chunk) in data.chunks(WRITE_CHUNK_SIZE).enumerate() {
        file.write_all(chunk)?;

        // This advice has the disk start on the chunk while the next one is copied.
        if chunk.len() == WRITE_CHUNK_SIZE {
            let offset = (index * WRITE_CHUNK_SIZE) as u64;
            let length = NonZero::new(WRITE_CHUNK_SIZE as u64);
            let _ = fadvise(file, offset, length, Advice::DontNeed);
        }
    }
    Ok(())
}

/// Clears the way after renaming `draft` to `path` failed with `error`, or fails if it cannot.
fn prepare_retry(error: io::Error, draft: &Path, path: &Path) -> DiskResult<()> {
    match error.kind() {
        // The draft is there, so it is the object's folder that is missing.
        ErrorKind::NotFound if draft.exists() => {
            ignore_missing(create_folder(parent_of(path)))?;
            Ok(())
        }
        ErrorKind::AlreadyExists => {
            let another_writer_won = ObjectFile::open(path)?.is_some();
            if another_writer_won {
                return Ok(());
            }

            // A crash may have left an empty folder there.
            let was_removed = fs::remove_dir(path).is_ok();
            if was_removed || !path.exists() {
                return Ok(());
            }
            Err(name_clash(Reason::IsDirectory).into())
        }
        ErrorKind::NotADirectory => Err(name_clash(Reason::NotDirectory).into()),
        _ => Err(error.into()),
    }
}

/// Closes the file of the version that a write has replaced, on another thread if it is large.
fn close_replaced(old: ObjectFile) {
    if old.size() > MAX_INLINE_CLOSE {
        tokio::task::spawn_blocking(move || drop(old));
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn name_clash(reason: Reason) -> Error {
    Error::denied("a file and a directory cannot have one name").with_reason(reason)
}
