//! A move as one rename, which a crash cannot leave half done.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::CWD;

use super::{DirStore, gone, lock, make_folder, open};
use crate::bridge::objects::check_key;
use crate::bridge::quota::MAX_NAMES;
use crate::file::rename_at;
use alcove_core::resource::{Error, Kind, Result};

impl DirStore {
    pub(super) fn rename_now(
        &self,
        from: &str,
        to: &str,
        kind: Kind,
        fail_if_exists: bool,
    ) -> io::Result<Result<()>> {
        // A key that grew too long could never be read again.
        if kind == Kind::Directory && to.len() > from.len() {
            let objects = self
                .walk(from.to_owned(), true, MAX_NAMES as usize)?
                .objects;
            let longest = objects
                .iter()
                .map(|object| &object.key[from.len()..])
                .max_by_key(|rest| rest.len());
            if let Err(refusal) = check_key(&format!("{to}{}", longest.unwrap_or_default())) {
                return Ok(Err(refusal));
            }
        }
        let source = self.root.join(from);
        let destination = self.root.join(to);
        let parent = destination.parent().unwrap_or(&self.root);
        let _locks = lock_both(&source, &destination)?;
        while let Err(error) =
            rename_at(CWD, &source, CWD, &destination, fail_if_exists).map_err(io::Error::from)
        {
            let refusal = match error.kind() {
                ErrorKind::NotFound if source.symlink_metadata().is_ok() => {
                    make_folder(parent).or_else(gone)?;
                    continue;
                }
                // A crash may have left an empty folder there.
                ErrorKind::AlreadyExists | ErrorKind::IsADirectory
                    if fs::remove_dir(&destination).is_ok() =>
                {
                    continue;
                }
                ErrorKind::NotFound => Error::not_found("the source is no longer there"),
                ErrorKind::AlreadyExists if fail_if_exists => {
                    Error::exists("the destination already exists")
                }
                ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => {
                    Error::denied("the destination is a directory that is not empty")
                }
                ErrorKind::IsADirectory | ErrorKind::NotADirectory => {
                    Error::denied("a file and a directory cannot replace each other")
                }
                _ => return Err(error),
            };
            return Ok(Err(refusal));
        }
        File::open(parent)
            .and_then(|parent| parent.sync_all())
            .or_else(gone)?;
        self.prune_above(&source).map(Ok)
    }
}

/// Locks whichever of the two are files, so that no conditional write to either is under way.
///
/// A lock follows its file through a rename, so no order of taking them is safe. Instead, this never
/// waits for one while it holds the other.
fn lock_both(a: &Path, b: &Path) -> io::Result<Vec<File>> {
    let mut paths = [a, b];
    loop {
        let first = lock(paths[0])?;
        let Some((second, found)) = open(paths[1])? else {
            return Ok(first.into_iter().map(|(file, _)| file).collect());
        };
        // Two hard links to one file have one lock.
        if first
            .as_ref()
            .is_some_and(|(_, first)| first.ino() == found.ino())
        {
            return Err(io::Error::other(
                "the source and the destination are one file",
            ));
        }
        match second.try_lock() {
            Ok(()) if fs::metadata(paths[1]).is_ok_and(|now| now.ino() == found.ino()) => {
                return Ok(first
                    .into_iter()
                    .map(|(file, _)| file)
                    .chain([second])
                    .collect());
            }
            Err(TryLockError::Error(error)) => return Err(error),
            _ => paths.reverse(),
        }
    }
}
