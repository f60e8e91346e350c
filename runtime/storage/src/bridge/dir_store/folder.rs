//! Makes, syncs and removes the folders that objects are in.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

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
                return ignore_missing(sync_folder(folder));
            }
        }
        Ok(())
    }
}

/// Makes `folder` and the ancestors that it lacks, and makes each of them durable.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    if !parent.exists() {
        create_folder(parent)?;
    }

    let created = DirBuilder::new().mode(FOLDER_MODE).create(folder);
    if let Err(error) = created
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(error);
    }
    sync_folder(parent)
}

/// Makes the changes to the entries of `folder` durable.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
