//! Writes and removes one object, atomically and on a condition.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use alcove_core::fs::close_by_size;
use alcove_core::resource::{Condition, Error, Reason};
use bytes::Bytes;

use super::DirStore;
use super::draft::Draft;
use super::error::DiskResult;
use super::folder::NewFolders;
use super::object_file::ObjectFile;
use crate::bridge::objects::NewObject;

/// The write of an object that is in memory.
pub(super) struct WholeWrite {
    pub path: PathBuf,
    pub data: Bytes,
    pub object: NewObject,
    pub condition: Condition,
}

impl WholeWrite {
    /// Durably stores the object in the store at `root`, and returns its new version.
    pub fn store_alone(&self, root: &Path) -> DiskResult<String> {
        let (mut draft, version) = self.write_draft(root)?;
        draft.sync()?;
        publish(&mut draft, &self.path, &self.condition)?;
        Ok(version)
    }

    /// Returns a draft that is complete but not yet durable, and the version that it will have.
    pub fn write_draft(&self, root: &Path) -> DiskResult<(Draft, String)> {
        // This only saves the work. The check that counts is made as the draft is renamed.
        if self.condition == Condition::Absent {
            let old = ObjectFile::open(&self.path)?;
            self.condition
                .check("it", old.map(|old| old.version()).as_deref())?;
        }

        let mut draft = Draft::create(root, &self.object)?;
        draft.append(&self.data)?;
        let version = draft.seal()?;
        Ok((draft, version))
    }
}

/// An object that has its name, which is not yet durable.
pub(super) struct Renamed {
    path: PathBuf,
    new_folders: NewFolders,
    /// The object that it replaced, which stays locked until this is dropped.
    old: Option<ObjectFile>,
}

impl Renamed {
    pub fn sync(&self) -> io::Result<()> {
        self.new_folders.sync(&self.path)
    }
}

impl Drop for Renamed {
    fn drop(&mut self) {
        if let Some(old) = self.old.take() {
            close_by_size(old.file);
        }
    }
}

/// Durably makes a synced draft the object at `path`, if `condition` holds.
pub(super) fn publish(draft: &mut Draft, path: &Path, condition: &Condition) -> DiskResult<()> {
    let renamed = rename_into_place(draft, path, condition, ObjectFile::open_locked)?;
    Ok(renamed.sync()?)
}

/// Makes a synced draft the object at `path` if `condition` holds. `lock` locks what is there.
///
/// An absent object has no file to lock. The rename then refuses to replace anything, and a writer
/// that loses that race goes round again to check its condition against the winner.
pub(super) fn rename_into_place(
    draft: &mut Draft,
    path: &Path,
    condition: &Condition,
    lock: fn(&Path) -> io::Result<Option<ObjectFile>>,
) -> DiskResult<Renamed> {
    let mut new_folders = NewFolders::default();
    loop {
        let old = lock(path)?;
        let old_version = old.as_ref().map(ObjectFile::version);
        condition.check("it", old_version.as_deref())?;

        let fail_if_exists = old.is_none();
        match draft.rename(path, fail_if_exists) {
            Ok(()) => {
                return Ok(Renamed {
                    path: path.to_owned(),
                    new_folders,
                    old,
                });
            }
            Err(error) => prepare_retry(error, draft, path, &mut new_folders)?,
        }
    }
}

impl DirStore {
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
}

/// Clears the way after renaming `draft` to `path` failed with `error`, or fails if it cannot.
fn prepare_retry(
    error: io::Error,
    draft: &Draft,
    path: &Path,
    new_folders: &mut NewFolders,
) -> DiskResult<()> {
    match error.kind() {
        // The draft is there, so it is the object's folder that is missing.
        ErrorKind::NotFound if draft.exists() => Ok(new_folders.create(path)?),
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

fn name_clash(reason: Reason) -> Error {
    Error::denied("a file and a directory cannot have one name").with_reason(reason)
}
