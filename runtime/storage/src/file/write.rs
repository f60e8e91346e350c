//! A file that exists is written in place, so that its mode, owner, links and birth time survive.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::Errno;

use super::disk::FsContext;
use super::draft::Drafts;
use super::journal::{Extent, NewBytes};
use super::locks::{Access, Attempt, HeldLocks, Key};
use super::path::{Name, Stat, sync};
use super::rearrange::rename_name;
use alcove_core::resource::{Error, ErrorKind, Result, Write, WriteMode};

pub(super) fn write(
    visit: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    write: &mut Write,
) -> Attempt<()> {
    let name = visit.view.aim(path)?;
    locks.try_lock(&name, Access::Exclusive)?;
    let seen = match name.look()? {
        Some(seen) => seen,
        None => {
            write.check(path.display(), None)?;
            match create(visit, &name, &write.data) {
                // Another program made it first.
                Err(error) if error.is(ErrorKind::Exists) && !write.create_only => name.stat()?,
                outcome => return Ok(outcome?),
            }
        }
    };
    if write.create_only {
        write.check(name.path.display(), Some(&seen.etag()))?;
    }
    name.require_regular(&seen)?;
    let access = match (write.mode, write.position) {
        (WriteMode::Truncate, _) => OFlags::WRONLY,
        // What another program appends meanwhile must not be overwritten.
        (WriteMode::Append, 0) => OFlags::WRONLY | OFlags::APPEND,
        _ => OFlags::RDWR,
    };
    let (file, opened) = name.open_file(access)?;
    locks.try_lock(Key::Content(opened.id), Access::Exclusive)?;
    Ok(change(visit, &name, &file, write)?)
}

/// Makes a file with its content, or leaves nothing.
fn create(visit: &FsContext, name: &Name, data: &[u8]) -> Result<()> {
    let mut drafts = Drafts::new(&visit.disk.journal);
    let draft = drafts.beside(name);
    let file = draft.create_file(0o666)?;
    file.write_all_at(data, 0)
        .and_then(|()| sync(&file))
        .map_err(|error| name.error(error))?;
    rename_name(&draft, name, true).map_err(|error| name.error(error))?;
    drafts.all_published();
    name.dir.sync()
}

fn change(visit: &FsContext, name: &Name, file: &File, write: &mut Write) -> Result<()> {
    let failure = |error: io::Error| name.error(error);
    let old = Stat::of(file).map_err(Error::at(&name.path))?;
    write.check(name.path.display(), Some(&old.etag()))?;

    let (before, after) = write.kept(old.size);
    let extent = Extent {
        start: before,
        end: before + write.data.len() as u64 + after,
        old_size: old.size,
    };
    visit
        .disk
        .limits
        .check_resource(name.path.display(), extent.end)?;
    let _tail = visit.budget.try_reserve(after as usize)?;
    let tail = write.data.len();
    write.data.resize(tail + after as usize, 0);
    file.read_exact_at(&mut write.data[tail..], before)
        .map_err(failure)?;

    reserve(file, extent).map_err(failure)?;
    let _entry = visit
        .disk
        .journal
        .note_rewrite(name, extent, NewBytes::Given(&write.data));
    overwrite(file, &write.data, extent)
        .and_then(|()| sync(file))
        .map_err(failure)
}

/// Claims the extent's blocks without changing a byte, where the filesystem can.
pub(super) fn reserve(file: &File, extent: Extent) -> io::Result<()> {
    let claim = |flags| {
        fallocate(
            file,
            FallocateFlags::KEEP_SIZE | flags,
            extent.start,
            extent.end - extent.start,
        )
    };
    // Blocks that a copy shares need room of their own too.
    let claimed = claim(FallocateFlags::UNSHARE_RANGE);
    match if claimed == Err(Errno::OPNOTSUPP) {
        claim(FallocateFlags::empty())
    } else {
        claimed
    } {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => {
            // This gives back what it did get.
            let _ = file.set_len(file.metadata().map_or(extent.old_size, |now| now.len()));
            Err(full.into())
        }
        _ => Ok(()),
    }
}

fn overwrite(file: &File, data: &[u8], extent: Extent) -> io::Result<()> {
    let Extent {
        start,
        end,
        old_size,
    } = extent;
    if extent.is_atomic() {
        file.write_all_at(data, start)?;
    } else {
        // What is new goes first. If room runs out although it was reserved, no old byte has changed yet.
        let (replacing, growing) = data.split_at(data.len().min((old_size - start) as usize));
        file.write_all_at(growing, old_size)
            .inspect_err(|_| drop(file.set_len(old_size)))?;
        file.write_all_at(replacing, start)?;
    }
    if end < old_size {
        file.set_len(end)
    } else {
        Ok(())
    }
}
