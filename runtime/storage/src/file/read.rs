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
enum ReadOutcome {
    Done(Reserved<Vec<u8>>),
    /// The read must start again once this many bytes have been reserved.
    NeedsReservation(usize),
}

/// What a read has reserved before it goes to its thread.
#[derive(Default)]
struct Prepaid {
    bytes: usize,
    reservation: Reservation,
}

pub(super) async fn read(context: &FsContext, path: &Path) -> Result<Reserved<Vec<u8>>> {
    if let Some(data) = cached::try_read(context, path) {
        return Ok(data);
    }

    let mut prepaid = Prepaid::default();
    loop {
        let path = path.to_owned();
        let outcome = context
            .run(WorkKind::Short, move |context, locks| {
                read_on_thread(context, locks, &path, &mut prepaid)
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

fn read_on_thread(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    prepaid: &mut Prepaid,
) -> Attempt<ReadOutcome> {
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
    Ok(read_locked(context, file, path, prepaid)?)
}

/// Reserves the bytes of a file whose content is locked, and reads them.
fn read_locked(
    context: &FsContext,
    file: File,
    path: &Path,
    prepaid: &mut Prepaid,
) -> Result<ReadOutcome> {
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
