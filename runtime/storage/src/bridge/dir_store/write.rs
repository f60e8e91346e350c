//! Writes and removes one object, atomically and on a condition.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use alcove_core::resource::{Attributes, Condition, Error, Reason};

use super::draft::Draft;
use super::error::DiskResult;
use super::folder::NewFolders;
use super::object_file::ObjectFile;
use super::{DirStore, drop_on_thread};

impl DirStore {
    /// Stores `data` at `path` if `condition` holds, and returns the new version.
    pub(super) fn write_object(
        &self,
        path: &Path,
        data: &[u8],
        condition: &Condition,
    ) -> DiskResult<String> {
        let mut draft = Draft::create(&self.root, Attributes::new())?;
        draft.append(data)?;
        let version = draft.seal(&self.group_commit)?;

        self.publish(&mut draft, path, condition)?;
        Ok(version)
    }

    /// Durably makes a sealed draft the object at `path`, if `condition` holds.
    ///
    /// An absent object has no file to lock. The rename then refuses to replace anything, and a
    /// writer that loses that race goes round again to check its condition against the winner.
    pub(super) fn publish(
        &self,
        draft: &mut Draft,
        path: &Path,
        condition: &Condition,
    ) -> DiskResult<()> {
        let mut new_folders = NewFolders::above(path);
        loop {
            let old = ObjectFile::open_locked(path)?;
            let old_version = old.as_ref().map(ObjectFile::version);
            condition.check("it", old_version.as_deref())?;

            let fail_if_exists = old.is_none();
            if let Err(error) = draft.rename(path, fail_if_exists) {
                prepare_retry(error, draft, path, &mut new_folders)?;
                continue;
            }

            self.group_commit.sync(|| new_folders.sync())?;
            if let Some(old) = old.filter(ObjectFile::is_slow_to_close) {
                drop_on_thread(old);
            }
            return Ok(());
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
        ErrorKind::NotFound if draft.exists() => Ok(new_folders.create()?),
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
