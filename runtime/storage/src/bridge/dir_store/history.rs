//! What the history needs of a disk: a second name for an old version, and a file's origin.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use alcove_core::resource::{Condition, Error};
use rustix::fs::{CWD, XattrFlags, fgetxattr, fsetxattr};
use rustix::io::Errno;

use super::error::{DiskResult, none_if_missing};
use super::folder::NewFolders;
use super::object_file::FileStat;

/// The extended attribute that holds an object's origin.
const ORIGIN_ATTRIBUTE: &str = "user.alcove.origin";

/// Room for any origin, even an encrypted one.
const MAX_ORIGIN_BYTES: usize = 256;

/// Gives the file at `source` the second name `path`, if `condition` holds for it. It returns
/// `false` on a filesystem that has no hard links.
///
/// The name is not synced. A filesystem with a journal commits it no later than the change that
/// follows, and a sync of its own would double the cost of a small write.
pub(super) fn link(source: &Path, condition: &Condition, path: &Path) -> DiskResult<bool> {
    while let Err(error) = fs::hard_link(source, path) {
        match error.kind() {
            ErrorKind::NotFound if source.exists() => NewFolders::default().create(path)?,
            ErrorKind::NotFound => return Err(Error::conflict("it is no longer there").into()),
            ErrorKind::PermissionDenied | ErrorKind::Unsupported | ErrorKind::CrossesDevices => {
                return Ok(false);
            }
            _ => return Err(error.into()),
        }
    }

    // The source was not locked, so it is the new name that tells which version it got.
    let version = none_if_missing(FileStat::at(CWD, path))?.map(|stat| stat.version());
    if let Err(conflict) = condition.check("it", version.as_deref()) {
        let _ = fs::remove_file(path);
        return Err(conflict.into());
    }
    Ok(true)
}

pub(super) fn read_origin(file: &File) -> Option<String> {
    let mut buffer = [0; MAX_ORIGIN_BYTES];
    let length = fgetxattr(file, ORIGIN_ATTRIBUTE, &mut buffer).ok()?;
    String::from_utf8(buffer[..length].to_vec()).ok()
}

pub(super) fn write_origin(file: &File, origin: &str) -> io::Result<()> {
    let flags = XattrFlags::empty();
    Ok(fsetxattr(file, ORIGIN_ATTRIBUTE, origin.as_bytes(), flags)?)
}

/// Fails if the filesystem of `root` has no extended attributes.
pub(super) fn check_origins(root: &Path) -> DiskResult<()> {
    // This replaces an attribute that is never there, so it changes nothing.
    let flags = XattrFlags::REPLACE;
    if fsetxattr(File::open(root)?, ORIGIN_ATTRIBUTE, b"", flags) == Err(Errno::NOTSUP) {
        let message = "history needs a filesystem with extended attributes (user_xattr)";
        return Err(Error::invalid(message).into());
    }
    Ok(())
}
