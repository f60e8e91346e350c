//! The verb `delete`. A link is removed itself, and never its target.

use std::io;
use std::path::Path;

use alcove_core::resource::{Error, Reason, Result};
use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::disk::{FsContext, Outcome, WorkKind};
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::Location;
use super::tree::remove_tree;

pub(super) fn delete(
    context: &FsContext,
    locks: &mut HeldLocks,
    work: WorkKind,
    path: &Path,
    recursive: bool,
) -> Attempt<Outcome> {
    let location = context.view.locate(path)?;
    location.check_tree()?;
    locks.try_lock(LockKey::name(&location), LockMode::Exclusive)?;

    let is_directory = location.stat()?.kind.is_dir();
    if !is_directory {
        unlink(&location, path, AtFlags::empty())?;
    } else if !recursive {
        unlink(&location, path, AtFlags::REMOVEDIR)?;
    } else if work == WorkKind::Long {
        remove_tree(&location, context.view.rules.as_ref())?;
    } else {
        return Ok(Outcome::NeedsLongWork);
    }

    location.dir.sync()?;
    Ok(Outcome::Done)
}

/// Removes one name. `path` is how the caller spelled it.
fn unlink(location: &Location, path: &Path, flags: AtFlags) -> Result<()> {
    match location.unlink(flags) {
        Ok(()) => Ok(()),
        Err(errno @ (Errno::NOTEMPTY | Errno::EXIST)) => {
            let path = path.display();
            let message =
                format!("{path} is a directory that is not empty; deleting it needs recursive");
            Err(Error::denied(message)
                .with_reason(Reason::NotEmpty)
                .with_source(io::Error::from(errno)))
        }
        Err(errno) => Err(location.error(errno)),
    }
}
