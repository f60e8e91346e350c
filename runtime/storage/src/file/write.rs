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
//! 4. Set the attributes and sync the file, and only then remove the journal's entry.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use alcove_core::resource::{Error, ErrorKind, Reason, Result, Write, WriteMode};
use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::Errno;

use super::attributes::{apply_and_sync, check_settable};
use super::disk::{Disk, FsContext};
use super::draft::{DraftFile, NEW_FILE_MODE};
use super::journal::{Extent, NewBytes};
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{FileId, Location, Stat};

/// Carries out `write`, and returns the file that it wrote.
pub(super) fn write(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    write: &mut Write,
) -> Attempt<File> {
    let location = context.view.locate(path)?;
    locks.try_lock(LockKey::name(&location), LockMode::Exclusive)?;

    let existing = match location.try_stat()? {
        Some(stat) => stat,
        None => {
            write.check(path.display(), None)?;
            match create(context, &location, write) {
                Ok(file) => return Ok(file),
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
    write_in_place(context, &location, &file, write)?;
    Ok(file)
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
fn create(context: &FsContext, target: &Location, write: &Write) -> Result<File> {
    let draft = DraftFile::create(&context.disk.journal, target, NEW_FILE_MODE)?;
    draft
        .file
        .write_all_at(&write.data, 0)
        .map_err(Error::at(&target.path))?;
    draft.publish(target, write.attributes)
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
    check_settable(file, &old, write.attributes, path)?;

    let kept = write.kept(old.size);
    let extent = Extent {
        start: kept.before,
        end: kept.before + write.data.len() as u64 + kept.after,
        old_size: old.size,
    };

    // The old bytes that follow the new ones have to move, so they are written again with them.
    check_tail(disk, path, kept.after)?;
    let _tail_reservation = context.budget.try_reserve(kept.after as usize)?;
    let data = &mut write.data;
    let tail_start = data.len();
    data.resize(tail_start + kept.after as usize, 0);
    file.read_exact_at(&mut data[tail_start..], kept.before)
        .map_err(Error::at(path))?;

    prepare_rewrite(disk, file, old.id, extent).map_err(Error::at(path))?;
    let new_bytes = NewBytes::InMemory(data);
    let _journal_entry = disk.journal.record_rewrite(target, extent, new_bytes);
    write_extent(file, data, extent).map_err(Error::at(path))?;
    apply_and_sync(file, write.attributes).map_err(Error::at(path))
}

/// Refuses an insertion that would have to hold more old bytes in memory than the limit allows.
fn check_tail(disk: &Disk, path: &Path, tail_bytes: u64) -> Result<()> {
    let limit = disk.limits.resource;
    if tail_bytes <= limit.0 {
        return Ok(());
    }

    let error = Error::invalid(format!(
        "{} is too large for an insertion there: {tail_bytes} bytes would have to move, \
         and the limit is {limit} (limits.resource)",
        path.display()
    ));
    Err(error.with_reason(Reason::TooLarge))
}

/// Does what must precede any change in place to a file whose content is locked. It claims the
/// blocks, and fails the file's downloads unless the change only appends.
pub(super) fn prepare_rewrite(
    disk: &Disk,
    file: &File,
    id: FileId,
    extent: Extent,
) -> io::Result<()> {
    allocate_blocks(file, extent)?;
    if extent.start < extent.old_size {
        disk.overwrites.announce(id);
    }
    Ok(())
}

/// Claims the disk blocks of `extent` without changing a byte, where the filesystem can. It fails
/// only if there is no room.
fn allocate_blocks(file: &File, extent: Extent) -> io::Result<()> {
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
