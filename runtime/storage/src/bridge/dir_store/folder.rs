//! Makes, syncs and removes the folders that objects are in.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path};

use alcove_core::fs::sync_directory;
use rustix::fs::{Access, access};

use super::DirStore;
use super::error::ignore_missing;

/// Only the daemon's own user may look into the store.
pub(super) const FOLDER_MODE: u32 = 0o700;

impl DirStore {
    /// Removes the folders that the removal of `path` has left empty, and makes that durable.
    pub(super) fn prune_empty_ancestors(&self, path: &Path) -> io::Result<()> {
        for folder in path.ancestors().skip(1) {
            let was_removed = *folder != *self.root && fs::remove_dir(folder).is_ok();
            if !was_removed {
                return sync_folder(folder);
            }
        }
        Ok(())
    }
}

/// The folders that had to be made for a new name, which are synced along with that name.
#[derive(Default)]
pub(super) struct NewFolders {
    /// How many of the folders above the name were missing, counted from the bottom.
    count: usize,
}

impl NewFolders {
    /// Makes the missing folders above `path`. Another process may remove them again at any time.
    pub fn create(&mut self, path: &Path) -> io::Result<()> {
        let folders = path.ancestors().skip(1);
        let missing: Vec<&Path> = folders.take_while(|folder| !folder.exists()).collect();
        // Another writer may have made the folder this moment, and not have synced it yet.
        self.count = self.count.max(missing.len()).max(1);

        for folder in missing.into_iter().rev() {
            match DirBuilder::new().mode(FOLDER_MODE).create(folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => ignore_missing(created)?,
            }
        }
        Ok(())
    }

    /// Makes the new name `path` durable, and those of the new folders.
    pub fn sync(&self, path: &Path) -> io::Result<()> {
        for folder in path.ancestors().skip(1).take(self.count + 1) {
            sync_folder(folder)?;
        }
        Ok(())
    }
}

/// Makes the changes to the entries of `folder` durable. A folder that has gone is no error.
fn sync_folder(folder: &Path) -> io::Result<()> {
    ignore_missing(sync_directory(folder))
}

/// Fails unless `folder` can be listed, or is missing and could be made with its parents.
pub(super) fn check_openable(folder: &Path) -> io::Result<()> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        listed => return listed.map(drop),
    }

    // A dangling link counts as there, since no folder can be made in its place.
    let folder = path::absolute(folder)?;
    let mut ancestors = folder.ancestors();
    let nearest = ancestors.find(|path| path.symlink_metadata().is_ok());
    let needed = Access::WRITE_OK | Access::EXEC_OK;
    Ok(access(nearest.unwrap_or(&folder), needed)?)
}
