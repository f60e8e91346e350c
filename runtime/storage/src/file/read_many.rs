//! The verb `get many`, which reads some small files of one directory on one thread.
//!
//! A search reads thousands of files, and a walk from the root and a change of thread for each would
//! cost more than the reading. Each file passes the same checks as in `read`. One that fails any is
//! left to `read`, which waits for its locks and words the refusal.

use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Result, Uri};
use alcove_core::sync::Reserved;
use rustix::buffer::spare_capacity;
use rustix::fs::OFlags;

use super::disk::FsContext;
use super::locks::LockKey;
use super::path::Dir;

pub(super) fn read_many(
    context: &FsContext,
    path: &Path,
    names: &[String],
) -> Result<Vec<Option<Reserved<Vec<u8>>>>> {
    let (location, _) = context.view.follow(path)?;
    let directory = location.enter()?;
    let contents = names
        .iter()
        .map(|name| read_plain_file(context, path, &directory, name));
    Ok(contents.collect())
}

/// `spelled` is the directory's path as the caller gave it, which may lead through links.
fn read_plain_file(
    context: &FsContext,
    spelled: &Path,
    directory: &Arc<Dir>,
    name: &str,
) -> Option<Reserved<Vec<u8>>> {
    if !Uri::is_name(name.as_bytes()) {
        return None;
    }
    if let Some(rules) = &context.view.rules {
        let is_allowed_in = |folder: &Path| rules.allows(&folder.join(name));
        if !is_allowed_in(&directory.path) || spelled != directory.path && !is_allowed_in(spelled) {
            return None;
        }
    }

    let location = directory.locate(name.as_ref()).ok()?;
    let kind = location.stat().ok()?.kind;
    if kind.is_dir() || kind.is_symlink() {
        return None;
    }
    if !kind.is_file() {
        // A pipe, a socket or a device has no content to search, and must not be opened.
        return Some(Reserved::default());
    }

    let (file, stat) = location.open_file(OFlags::RDONLY).ok()?;
    let limits = &context.disk.limits;
    limits.check_resource(name, stat.size).ok()?;
    let lock = context.disk.locks.get(LockKey::Content(stat.id));
    let _guard = lock.try_read_owned().ok()?;

    // The extra byte shows whether the file has grown.
    let size = stat.size as usize;
    let reservation = context.budget.try_reserve(size).ok()?;
    let mut value = Vec::with_capacity(size + 1);
    let count = rustix::io::read(&file, spare_capacity(&mut value)).ok()?;
    (count == size).then_some(Reserved { value, reservation })
}
