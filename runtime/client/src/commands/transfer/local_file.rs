//! Reads and writes the files of this machine for a copy.
//!
//! Only regular files are read or replaced.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::units::Size;

use crate::remote::IfExists;

/// The bits of a mode that a copy keeps. They leave out setuid, setgid and the sticky bit.
const PERMISSION_BITS: u32 = 0o777;

/// The mode, before the umask, of a file whose source has no mode that is known.
const DEFAULT_FILE_MODE: u32 = 0o666;

/// The mode, before the umask, of a directory whose source has no mode that is known.
const DEFAULT_DIRECTORY_MODE: u32 = 0o777;

/// The bits that every new directory gets, so that its owner can copy files into it.
const OWNER_BITS: u32 = 0o700;

/// Reads a whole file, unless it is larger than the host's `limit` in bytes.
pub(super) fn read(path: &Path, limit: Option<u64>) -> Result<Vec<u8>> {
    let (mut file, metadata) = open_regular(path)?;

    // The host would refuse it too, but sending it takes several times its size in memory.
    if let Some(limit) = limit
        && metadata.len() > limit
    {
        let message = format!(
            "{} is too large: the limit is {} (limits.resource)",
            path.display(),
            Size(limit)
        );
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }

    let mut data = Vec::new();
    file.read_to_end(&mut data).map_err(Error::at(path))?;
    Ok(data)
}

/// Writes a whole file.
pub(super) fn write(path: &Path, data: &[u8], if_exists: IfExists) -> Result<()> {
    let mut file = create(path, DEFAULT_FILE_MODE, if_exists)?;
    file.write_all(data).map_err(Error::at(path))
}

/// Copies one local file to another. A new file gets the permissions of the source.
pub(super) fn copy(source: &Path, destination: &Path, if_exists: IfExists) -> Result<()> {
    let (mut input, metadata) = open_regular(source)?;

    // Opening the destination truncates it, which here would destroy the source.
    if let Ok(existing) = fs::metadata(destination)
        && existing.dev() == metadata.dev()
        && existing.ino() == metadata.ino()
    {
        let message = format!("{} cannot be copied onto itself", source.display());
        return Err(Error::invalid(message));
    }

    let mut output = create(destination, metadata.mode() & PERMISSION_BITS, if_exists)?;
    io::copy(&mut input, &mut output).map_err(Error::at(destination))?;
    Ok(())
}

/// Makes a directory and its parents, with the permissions of the local `source` if there is one.
pub(super) fn create_directory(path: &Path, source: Option<&Path>) -> Result<()> {
    let mode = match source.map(fs::metadata) {
        Some(Ok(metadata)) => metadata.mode() & PERMISSION_BITS,
        Some(Err(_)) | None => DEFAULT_DIRECTORY_MODE,
    };
    DirBuilder::new()
        .recursive(true)
        .mode(mode | OWNER_BITS)
        .create(path)
        .map_err(Error::at(path))
}

/// Opens a regular file to read. Anything else is refused, since reading a pipe or a device might
/// never end.
fn open_regular(path: &Path) -> Result<(File, Metadata)> {
    let metadata = fs::metadata(path).map_err(Error::at(path))?;
    if !metadata.is_file() {
        let message = format!("{} is not a regular file", path.display());
        return Err(not_regular_error(message, &metadata));
    }

    let file = File::open(path).map_err(Error::at(path))?;
    Ok((file, metadata))
}

/// Creates or truncates a regular file. Like the host's `file:`, it does not write through a link.
fn create(path: &Path, mode: u32, if_exists: IfExists) -> Result<File> {
    if let Ok(existing) = path.symlink_metadata()
        && !existing.is_file()
    {
        let message = format!(
            "{} is in the way, and is not a regular file",
            path.display()
        );
        return Err(not_regular_error(message, &existing));
    }

    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .create_new(if_exists == IfExists::Fail)
        .mode(mode)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
        .map_err(Error::at(path))
}

/// Returns the refusal of something that is not a regular file.
fn not_regular_error(message: String, metadata: &Metadata) -> Error {
    let error = Error::denied(message);
    if metadata.is_dir() {
        error.with_reason(Reason::IsDirectory)
    } else {
        error
    }
}
