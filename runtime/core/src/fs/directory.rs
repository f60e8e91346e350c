//! Makes private directories, and makes changes to a directory durable.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::resource::{Error, Result};

/// Makes a directory and its missing parents, for their owner alone. One that exists keeps its mode.
pub fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(Error::at(path))
}

/// Makes the changes to a directory's entries durable, such as a rename or a removal.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
