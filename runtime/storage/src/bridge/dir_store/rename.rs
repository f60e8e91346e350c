//! Moves an object or a folder with one rename, which a crash cannot leave half done.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::Path;

use alcove_core::resource::{Condition, Error, Kind, Reason};
use rustix::fs::CWD;

use super::DirStore;
use super::error::{DiskError, DiskResult};
use super::folder::NewFolders;
use super::object_file::ObjectFile;
use crate::bridge::objects::{Depth, check_key};
use crate::bridge::quota::MAX_NAMES;
use crate::file::rename_at;

impl DirStore {
    /// Moves whatever has the key `from` to the key `to`, and makes that durable.
    pub(super) fn rename_key(
        &self,
        from: &str,
        to: &str,
        kind: Kind,
        condition: &Condition,
    ) -> DiskResult<()> {
        if kind == Kind::Directory && to.len() > from.len() {
            self.check_moved_keys(from, to)?;
        }

        let source = self.root.join(from);
        let destination = self.root.join(to);
        let mut new_folders = NewFolders::default();
        let _locks = lock_both(&source, &destination)?;
        if let Condition::Matches(_) = condition {
            let version = ObjectFile::open(&destination)?.map(|it| it.version());
            condition.check("the destination", version.as_deref())?;
        }
        let fail_if_exists = *condition == Condition::Absent;

        while let Err(errno) = rename_at(CWD, &source, CWD, &destination, fail_if_exists) {
            let error = io::Error::from(errno);
            let can_retry = match error.kind() {
                // The source is there, so it is the destination's folder that is missing.
                ErrorKind::NotFound if source.symlink_metadata().is_ok() => {
                    new_folders.create(&destination)?;
                    true
                }
                // A crash may have left an empty folder there.
                ErrorKind::AlreadyExists | ErrorKind::IsADirectory => {
                    fs::remove_dir(&destination).is_ok()
                }
                _ => false,
            };
            if !can_retry {
                return Err(rename_error(error, fail_if_exists));
            }
        }

        new_folders.sync(&destination)?;
        self.prune_empty_ancestors(&source)?;
        Ok(())
    }

    /// Refuses to move a folder if a key in it would grow too long ever to be read again.
    fn check_moved_keys(&self, from: &str, to: &str) -> DiskResult<()> {
        let listing = self.walk(from.to_owned(), Depth::Recursive, MAX_NAMES as usize)?;
        let longest_suffix = listing
            .objects
            .iter()
            .map(|object| &object.key[from.len()..])
            .max_by_key(|suffix| suffix.len())
            .unwrap_or_default();

        check_key(&format!("{to}{longest_suffix}"))?;
        Ok(())
    }
}

/// Returns the refusal that a failed rename amounts to, or else the fault itself.
fn rename_error(error: io::Error, fail_if_exists: bool) -> DiskError {
    let refusal = match error.kind() {
        ErrorKind::NotFound => Error::not_found("the source is no longer there"),
        ErrorKind::AlreadyExists if fail_if_exists => {
            Error::exists("the destination already exists")
        }
        ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => {
            Error::denied("the destination is a directory that is not empty")
                .with_reason(Reason::NotEmpty)
        }
        ErrorKind::IsADirectory => kind_mismatch(Reason::IsDirectory),
        ErrorKind::NotADirectory => kind_mismatch(Reason::NotDirectory),
        _ => return DiskError::Io(error),
    };
    DiskError::Refused(refusal.with_source(error))
}

fn kind_mismatch(reason: Reason) -> Error {
    Error::denied("a file and a directory cannot replace each other").with_reason(reason)
}

/// Locks whichever of the two are files, so that no conditional write to either is under way.
///
/// A lock follows its file through a rename, so no order of taking them is safe. Instead, this
/// never waits for one while it holds the other. If the second is busy, it lets the first go and
/// starts again with the two swapped.
fn lock_both(source: &Path, destination: &Path) -> io::Result<[Option<ObjectFile>; 2]> {
    let mut first_path = source;
    let mut second_path = destination;
    loop {
        let first = ObjectFile::open_locked(first_path)?;
        let Some(second) = ObjectFile::open(second_path)? else {
            return Ok([first, None]);
        };

        // Two hard links to one file have one lock, which could never be taken twice.
        if let Some(first) = &first
            && first.inode() == second.inode()
        {
            return Err(io::Error::other(
                "the source and the destination are one file",
            ));
        }

        match second.file.try_lock() {
            Ok(()) if second.is_still_at(second_path) => return Ok([first, Some(second)]),
            Ok(()) | Err(TryLockError::WouldBlock) => mem::swap(&mut first_path, &mut second_path),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
