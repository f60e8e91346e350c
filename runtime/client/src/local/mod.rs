//! The files of this machine, which are reached without the host.

mod draft;
mod overwrite;
mod source;

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use alcove_core::fs::mode::{self, PERMISSION_BITS};
use alcove_core::resource::{Attributes, Error, Reason, Result};

pub(crate) use self::draft::{DraftCleanup, NewFile, is_draft_name, remove_abandoned_draft};
pub(crate) use self::overwrite::overwrite;
pub(crate) use self::source::Source;
use crate::remote::{DeleteMode, Symlinks};

/// The mode, before the umask, of a directory whose source has no mode that is known.
const DEFAULT_DIRECTORY_MODE: u32 = 0o777;

/// The bits that every new directory gets, so that its owner can copy files into it.
const OWNER_BITS: u32 = 0o700;

/// Whether a file is marked as a program.
pub(crate) fn is_executable(metadata: &Metadata) -> bool {
    mode::is_executable(metadata.mode())
}

/// Returns `mode` with the executable bit as given.
fn with_executable(mode: u32, executable: Option<bool>) -> u32 {
    match executable {
        Some(true) => mode::as_executable(mode),
        Some(false) if mode::is_executable(mode) => mode::as_not_executable(mode),
        _ => mode,
    }
}

/// Sets a regular file's attributes durably.
pub(crate) fn set_attributes(path: &Path, attributes: Attributes) -> Result<()> {
    let (file, metadata) = open_regular(path, Symlinks::NoFollow)?;
    let mode = with_executable(metadata.mode(), attributes.executable);
    if mode != metadata.mode() {
        let permissions = Permissions::from_mode(mode);
        file.set_permissions(permissions).map_err(Error::at(path))?;
    }
    if let Some(modified) = attributes.modified {
        file.set_modified(modified).map_err(Error::at(path))?;
    }
    file.sync_all().map_err(Error::at(path))
}

/// Makes a directory and its parents, with the permissions of the local `source` if there is one.
///
/// A link to a directory will do in its place only if `symlinks` says to follow it.
pub(crate) fn create_directory(
    path: &Path,
    source: Option<&Path>,
    symlinks: Symlinks,
) -> Result<()> {
    let mode = match source.map(fs::metadata) {
        Some(Ok(metadata)) => metadata.mode() & PERMISSION_BITS,
        Some(Err(_)) | None => DEFAULT_DIRECTORY_MODE,
    };
    DirBuilder::new()
        .recursive(true)
        .mode(mode | OWNER_BITS)
        .create(path)
        .map_err(Error::at(path))?;

    if symlinks == Symlinks::NoFollow && path.is_symlink() {
        let message = format!("{} is in the way, and is a link", path.display());
        return Err(Error::denied(message));
    }
    Ok(())
}

/// Removes a file or a directory. A link is removed, and never followed.
pub(crate) fn delete(path: &Path, mode: DeleteMode) -> Result<()> {
    let metadata = path.symlink_metadata().map_err(Error::at(path))?;
    let result = match mode {
        _ if !metadata.is_dir() => fs::remove_file(path),
        DeleteMode::NonRecursive => fs::remove_dir(path),
        DeleteMode::Recursive => fs::remove_dir_all(path),
    };
    result.map_err(Error::at(path))
}

/// Makes the names in a directory durable.
pub(crate) fn sync_directory(path: &Path) -> Result<()> {
    let directory = File::open(path).map_err(Error::at(path))?;
    match directory.sync_all() {
        // Some network filesystems have no such call, and need none.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result.map_err(Error::at(path)),
    }
}

/// Opens a regular file to read. Anything else is refused, since reading a pipe or a device might
/// never end.
fn open_regular(path: &Path, symlinks: Symlinks) -> Result<(File, Metadata)> {
    // The open of a pipe would otherwise wait for a writer.
    let mut flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    if symlinks == Symlinks::NoFollow {
        flags |= libc::O_NOFOLLOW;
    }
    let opening = File::options().read(true).custom_flags(flags).open(path);
    let file = opening.map_err(Error::at(path))?;

    let metadata = file.metadata().map_err(Error::at(path))?;
    if !metadata.is_file() {
        let message = format!("{} is not a regular file", path.display());
        return Err(not_regular_error(message, &metadata));
    }
    Ok((file, metadata))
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
