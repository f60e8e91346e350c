//! The verb `put`, which creates a file or changes one.
//!
//! A new file is made as a draft and then renamed, so it appears with its content or not at all.
//!
//! A file that exists is written in place, so that its mode, owner, links and birth time survive.
//! Such a write has no draft to throw away, so it goes in this order, with both the name and the
//! content locked:
//!
//! 1. Claim the disk blocks, so that a full disk is found before a byte has changed.
//! 2. Record the change in the journal, so that the next start can finish it after a kill.
//! 3. Write the part that grows the file, then the part that replaces old bytes, and then cut off
//!    what is left over.
//! 4. Sync the file, and only then remove the journal's entry.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use alcove_core::resource::{Error, ErrorKind, Result, Write, WriteMode};
use rustix::fs::{FallocateFlags, Mode, OFlags, fallocate};
use rustix::io::Errno;

use super::disk::FsContext;
use super::draft::Drafts;
use super::journal::{Extent, NewBytes};
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{IfExists, Location, Stat, sync_data};

/// The mode of a new file, before the umask is applied.
const NEW_FILE_MODE: Mode = Mode::from_raw_mode(0o666);

pub(super) fn write(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    write: &mut Write,
) -> Attempt<()> {
    let location = context.view.locate(path)?;
    locks.try_lock(LockKey::name(&location), LockMode::Exclusive)?;

    let existing = match location.try_stat()? {
        Some(stat) => stat,
        None => {
            write.check(path.display(), None)?;
            match create(context, &location, &write.data) {
                Ok(()) => return Ok(()),
                // Another program made the file first, so the write goes to that one.
                Err(error) if error.is(ErrorKind::Exists) && !write.create_only => {
                    location.stat()?
                }
                Err(error) => return Err(error.into()),
            }
        }
    };
    if write.create_only {
        write.check(location.path.display(), Some(&existing.etag()))?;
    }
    location.check_regular(&existing)?;

    let (file, stat) = location.open_file(open_flags(write))?;
    locks.try_lock(LockKey::Content(stat.id), LockMode::Exclusive)?;
    Ok(write_in_place(context, &location, &file, write)?)
}

/// Returns the access that `write` needs to a file that exists.
fn open_flags(write: &Write) -> OFlags {
    match write.mode {
        WriteMode::Truncate => OFlags::WRONLY,
        // What another program appends meanwhile must not be overwritten.
        WriteMode::Append if write.position == 0 => OFlags::WRONLY | OFlags::APPEND,
        // An insertion reads the bytes that it pushes back.
        _ => OFlags::RDWR,
    }
}

/// Makes a file with its content, or leaves nothing.
fn create(context: &FsContext, target: &Location, data: &[u8]) -> Result<()> {
    let at_target = Error::at::<io::Error>(&target.path);
    let mut drafts = Drafts::new(&context.disk.journal);
    let draft = drafts.add_beside(target);

    let file = draft.create_file(NEW_FILE_MODE)?;
    file.write_all_at(data, 0).map_err(&at_target)?;
    sync_data(&file).map_err(&at_target)?;

    draft
        .rename(target, IfExists::Fail)
        .map_err(Error::at(&target.path))?;
    drafts.mark_published();
    target.dir.sync()
}

/// Changes a file whose content is locked, in the steps that the module's header gives.
///
/// This extends `write.data`, so the call must not be attempted again afterwards.
fn write_in_place(
    context: &FsContext,
    target: &Location,
    file: &File,
    write: &mut Write,
) -> Result<()> {
    let disk = &context.disk;
    let path = &target.path;
    let old = Stat::of(file).map_err(Error::at(path))?;
    write.check(path.display(), Some(&old.etag()))?;

    let (head_size, tail_size) = write.kept(old.size);
    let extent = Extent {
        start: head_size,
        end: head_size + write.data.len() as u64 + tail_size,
        old_size: old.size,
    };
    disk.limits.check_resource(path.display(), extent.end)?;

    // The old bytes that follow the new ones have to move, so they are written again with them.
    let _tail_reservation = context.budget.try_reserve(tail_size as usize)?;
    let data = &mut write.data;
    let tail_start = data.len();
    data.resize(tail_start + tail_size as usize, 0);
    file.read_exact_at(&mut data[tail_start..], head_size)
        .map_err(Error::at(path))?;

    allocate_blocks(file, extent).map_err(Error::at(path))?;
    let new_bytes = NewBytes::InMemory(data);
    let _journal_entry = disk.journal.record_rewrite(target, extent, new_bytes);
    write_extent(file, data, extent).map_err(Error::at(path))?;
    sync_data(file).map_err(Error::at(path))
}

/// Claims the disk blocks of `extent` without changing a byte, where the filesystem can. It fails
/// only if there is no room.
pub(super) fn allocate_blocks(file: &File, extent: Extent) -> io::Result<()> {
    let length = extent.end - extent.start;
    let allocate = |flags| fallocate(file, flags, extent.start, length);

    // Blocks that are shared with a copy need room of their own too.
    let mut result = allocate(FallocateFlags::KEEP_SIZE | FallocateFlags::UNSHARE_RANGE);
    if result == Err(Errno::OPNOTSUPP) {
        result = allocate(FallocateFlags::KEEP_SIZE);
    }

    if let Err(errno @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) = result {
        // Truncating the file to its own size gives back the blocks that it did get.
        let size = match file.metadata() {
            Ok(metadata) => metadata.len(),
            Err(_) => extent.old_size,
        };
        let _ = file.set_len(size);
        return Err(errno.into());
    }
    Ok(())
}

/// Writes `data` at the start of `extent`, and makes the file end where the extent does.
fn write_extent(file: &File, data: &[u8], extent: Extent) -> io::Result<()> {
    if extent.is_atomic() {
        file.write_all_at(data, extent.start)?;
    } else {
        let old_bytes_from_start = (extent.old_size - extent.start) as usize;
        let (replacing, growing) = data.split_at(data.len().min(old_bytes_from_start));

        // The file grows first. If room runs out although it was claimed, no old byte has changed.
        if let Err(error) = file.write_all_at(growing, extent.old_size) {
            let _ = file.set_len(extent.old_size);
            return Err(error);
        }
        file.write_all_at(replacing, extent.start)?;
    }

    if extent.end < extent.old_size {
        file.set_len(extent.end)?;
    }
    Ok(())
}
