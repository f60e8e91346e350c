//! A rename that can refuse to replace its destination, on any filesystem.

use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{RenameFlags, renameat, renameat_with};
use rustix::io::Errno;

use super::Stat;

/// What a move or a copy does if something is at its destination.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::file) enum IfExists {
    Fail,
    Replace,
}

/// Renames `from` to `to`, each relative to its directory.
///
/// With `fail_if_exists`, the kernel refuses to replace `to` in the same step. A filesystem such
/// as NFS lacks the flag for that, and there a check just before the rename has to do.
pub(crate) fn rename_at(
    from_dir: impl AsFd,
    from: &Path,
    to_dir: impl AsFd,
    to: &Path,
    fail_if_exists: bool,
) -> Result<(), Errno> {
    if fail_if_exists {
        let result = renameat_with(&from_dir, from, &to_dir, to, RenameFlags::NOREPLACE);
        let lacks_flag = result == Err(Errno::INVAL);
        if !lacks_flag {
            return result;
        }
        if Stat::at(&to_dir, to.as_os_str()).is_ok() {
            return Err(Errno::EXIST);
        }
    }
    renameat(from_dir, from, to_dir, to)
}
