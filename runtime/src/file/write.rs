//! Writes are in place, so that mode, links and birth time survive.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::Errno;

use super::disk::{FileId, Visit, id_of, look, open_regular, require_regular, sync, sync_parent};
use super::resolve::etag;
use crate::resource::{Error, ErrorKind, Result, Write, WriteMode};

pub(super) fn write(visit: &Visit, path: &Path, write: Write) -> Result<()> {
    let real = visit.aim(path)?;
    let _name = visit.lock_name(&real);
    if look(&real)?.is_none() {
        write.check(path.display(), None)?;
        match create(&real, 0o666, |made| visit.lock_content(made), |file| file.write_all_at(&write.data, 0)) {
            // Another program made it first.
            Err(error) if error.is(ErrorKind::Exists) && !write.create_only => {}
            outcome => return outcome,
        }
    }
    change(visit, &real, write)
}

/// Makes a file and fills it, or leaves nothing. The caller holds the lock on its name.
pub(super) fn create<Guard>(
    real: &Path,
    mode: u32,
    lock: impl FnOnce(FileId) -> Guard,
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    let (file, made) = open_regular(real, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)?;
    let _content = lock(id_of(&made));
    if let Err(error) = fill(&file).and_then(|()| sync(&file)) {
        let _ = fs::remove_file(real);
        return Err(Error::io(real.display(), error));
    }
    sync_parent(real)
}

fn change(visit: &Visit, real: &Path, mut write: Write) -> Result<()> {
    let seen = fs::symlink_metadata(real).map_err(Error::at(real))?;
    if write.create_only {
        write.check(real.display(), Some(&etag(&seen)))?;
    }
    require_regular(real, &seen)?;
    let access = match (write.mode, write.position) {
        (WriteMode::Truncate, _) => OFlags::WRONLY,
        // So that what another program appends meanwhile is not overwritten.
        (WriteMode::Append, 0) => OFlags::WRONLY | OFlags::APPEND,
        _ => OFlags::RDWR,
    };
    let (file, opened) = open_regular(real, access, 0)?;
    visit.check_file(real, &opened)?;
    let _content = visit.lock_content(id_of(&opened));
    let old = file.metadata().map_err(Error::at(real))?;
    write.check(real.display(), Some(&etag(&old)))?;

    let (before, after) = write.kept(old.len());
    let size = before + write.data.len() as u64 + after;
    visit.disk.limits.check_resource(real.display(), size)?;
    let _tail = visit.allowance.try_take(after as usize)?;
    let mut rewrite = || {
        let tail = write.data.len();
        write.data.resize(tail + after as usize, 0);
        file.read_exact_at(&mut write.data[tail..], before)?;
        reserve(&file, before, size, old.len())?;
        overwrite(&file, &write.data, before, old.len())?;
        sync(&file)
    };
    rewrite().map_err(Error::at(real))
}

/// Claims the blocks from `start` to `end` without changing a byte, where the filesystem can.
pub(super) fn reserve(file: &File, start: u64, end: u64, old_size: u64) -> io::Result<()> {
    let claim = |flags| fallocate(file, FallocateFlags::KEEP_SIZE | flags, start, end - start);
    // Blocks that a copy shares need room of their own too.
    let claimed = claim(FallocateFlags::UNSHARE_RANGE);
    match if claimed == Err(Errno::OPNOTSUPP) { claim(FallocateFlags::empty()) } else { claimed } {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => {
            // Gives back what it did get.
            let _ = file.set_len(file.metadata().map_or(old_size, |now| now.len()));
            Err(full.into())
        }
        _ => Ok(()),
    }
}

/// Makes `data` the file's end, from `start`. What is new goes first: if room runs out although
/// it was reserved, no old byte has changed yet.
fn overwrite(file: &File, data: &[u8], start: u64, old_size: u64) -> io::Result<()> {
    let (replacing, growing) = data.split_at(data.len().min((old_size - start) as usize));
    file.write_all_at(growing, old_size).inspect_err(|_| drop(file.set_len(old_size)))?;
    file.write_all_at(replacing, start)?;
    let end = start + data.len() as u64;
    if end < old_size { file.set_len(end) } else { Ok(()) }
}
