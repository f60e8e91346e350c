//! The verb `space`, which says how full a filesystem is.

use std::path::Path;

use alcove_core::resource::{Error, Result, Space};
use rustix::fs::fstatvfs;

use super::disk::FsContext;

/// Returns the room in the filesystem of `path`, or `None` for one that has no size, as `/proc`.
pub(super) fn space(context: &FsContext, path: &Path) -> Result<Option<Space>> {
    let (location, stat) = context.view.follow(path)?;
    location.check_content(&stat)?;
    let directory = if stat.kind.is_dir() {
        location.enter()?
    } else {
        location.dir
    };

    let filesystem = fstatvfs(&directory).map_err(Error::at(path))?;
    if filesystem.f_blocks == 0 {
        return Ok(None);
    }
    let used_blocks = filesystem.f_blocks.saturating_sub(filesystem.f_bfree);
    Ok(Some(Space {
        used: used_blocks.saturating_mul(filesystem.f_frsize),
        available: filesystem.f_bavail.saturating_mul(filesystem.f_frsize),
    }))
}
