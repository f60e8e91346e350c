//! Directories that only their owner can enter.

use std::fs::DirBuilder;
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
