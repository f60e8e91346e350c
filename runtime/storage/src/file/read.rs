//! The verb `get`, which reads a whole file.
//!
//! A file's bytes are reserved from the caller's budget before they are allocated, but its size is
//! known only on the blocking thread. If the budget has no room then, the read leaves the thread
//! and its locks, waits for the reservation as a task, and starts again. It waits only once: if the
//! file has outgrown that reservation and the rest is not free, the read is refused.

use std::fs::File;
use std::io::Read;
use std::mem;
use std::path::Path;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::{Reservation, Reserved};
use rustix::fs::OFlags;

use super::cached;
use super::disk::{FsContext, WorkKind};
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};

/// How a read on a blocking thread ended.
pub(super) enum ReadOutcome<T> {
    Done(T),
    /// The read must start again once this many bytes have been reserved.
    NeedsReservation(usize),
}

/// What a read has reserved before it goes to its thread.
#[derive(Default)]
pub(super) struct Prepaid {
    bytes: usize,
    reservation: Reservation,
}

/// A regular file that is open for reading, and whose content no call can change meanwhile.
pub(super) struct LockedFile<'a> {
    pub file: File,
    /// The path as the caller spelled it.
    pub path: &'a Path,
}

pub(super) async fn read(context: &FsContext, path: &Path) -> Result<Reserved<Vec<u8>>> {
    if let Some(data) = cached::try_read(context, path) {
        return Ok(data);
    }
    with_locked_file(context, path, |context, locked, prepaid| {
        read_locked(context, &locked, prepaid)
    })
    .await
}

/// Opens and locks the file at `path` on a blocking thread, and runs `read` there. It does so again
/// if `read` has to wait for a reservation.
pub(super) async fn with_locked_file<T, F>(context: &FsContext, path: &Path, read: F) -> Result<T>
where
    T: Send + 'static,
    F: Fn(&FsContext, LockedFile, &mut Prepaid) -> Result<ReadOutcome<T>> + Copy + Send + 'static,
{
    let mut prepaid = Prepaid::default();
    loop {
        let path = path.to_owned();
        let outcome = context
            .run(WorkKind::Short, move |context, locks| {
                let locked = open_locked(context, locks, &path)?;
                Ok(read(context, locked, &mut prepaid)?)
            })
            .await?;

        match outcome {
            ReadOutcome::Done(data) => return Ok(data),
            ReadOutcome::NeedsReservation(bytes) => {
                let reservation = context.budget.reserve(bytes).await?;
                prepaid = Prepaid { bytes, reservation };
            }
        }
    }
}

fn open_locked<'a>(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &'a Path,
) -> Attempt<LockedFile<'a>> {
    let (location, stat) = context.find(locks, path)?;
    if stat.kind.is_dir() {
        let message = format!("{} is a directory; list it instead", path.display());
        let error = Error::not_found(message).with_reason(Reason::IsDirectory);
        return Err(error.into());
    }
    location.check_regular(&stat)?;

    let (file, stat) = location.open_file(OFlags::RDONLY)?;
    let hints = &context.disk.read_hints;
    hints.record(&context.view, &location.dir, &file, &stat);

    locks.try_lock(LockKey::Content(stat.id), LockMode::Shared)?;
    context.note_link_target(path, &location);
    Ok(LockedFile { file, path })
}

/// Reserves the bytes of a file whose content is locked, and reads them.
pub(super) fn read_locked(
    context: &FsContext,
    locked: &LockedFile,
    prepaid: &mut Prepaid,
) -> Result<ReadOutcome<Reserved<Vec<u8>>>> {
    let LockedFile { file, path } = locked;
    let limits = &context.disk.limits;
    let size = file.metadata().map_err(Error::at(path))?.len();
    limits.check_resource(path.display(), size)?;
    let size = size as usize;

    let mut reservation = mem::take(&mut prepaid.reservation);
    let unreserved = size.saturating_sub(prepaid.bytes);
    match context.budget.try_reserve(unreserved) {
        Ok(more) => reservation.merge(more),
        Err(_) if prepaid.bytes == 0 => return Ok(ReadOutcome::NeedsReservation(size)),
        Err(refusal) => return Err(refusal),
    }

    // The size is only a hint: a file in `/proc` gives 0, and a log grows. One byte past the limit
    // is enough to tell that the file is too large.
    let mut data = Vec::with_capacity(size);
    file.take(limits.resource.0.saturating_add(1))
        .read_to_end(&mut data)
        .map_err(Error::at(path))?;
    limits.check_resource(path.display(), data.len() as u64)?;

    let growth = data.len().saturating_sub(size);
    reservation.merge(context.budget.try_reserve(growth)?);
    Ok(ReadOutcome::Done(Reserved {
        value: data,
        reservation,
    }))
}
