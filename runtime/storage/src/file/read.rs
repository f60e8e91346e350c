use std::io::Read;
use std::mem::take;
use std::path::Path;

use rustix::fs::OFlags;

use super::disk::{FsContext, Work};
use super::locks::{Access, Attempt, HeldLocks, Key};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::{Reservation, Reserved};

enum Outcome {
    Read(Reserved<Vec<u8>>),
    NeedsRoom(usize),
}

pub(super) async fn read(visit: &FsContext, path: &Path) -> Result<Reserved<Vec<u8>>> {
    if let Some(data) = super::cached::read(visit, path) {
        return Ok(data);
    }
    let mut paid = Reserved {
        value: 0,
        reservation: Reservation::default(),
    };
    loop {
        let path = path.to_owned();
        match visit
            .run(Work::Short, move |visit, locks| {
                attempt(visit, locks, &path, &mut paid)
            })
            .await?
        {
            Outcome::Read(data) => return Ok(data),
            // Room is waited for here, where that takes no thread and holds no lock.
            Outcome::NeedsRoom(size) => {
                paid = Reserved {
                    value: size,
                    reservation: visit.budget.reserve(size).await?,
                }
            }
        }
    }
}

fn attempt(
    visit: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    paid: &mut Reserved<usize>,
) -> Attempt<Outcome> {
    let (name, seen) = visit.find(locks, path)?;
    if seen.kind.is_dir() {
        return Err(Error::not_found(format!(
            "{} is a directory; list it instead",
            path.display()
        ))
        .into());
    }
    name.require_regular(&seen)?;
    let (file, opened) = name.open_file(OFlags::RDONLY)?;
    visit.disk.shortcuts.learn(visit, &name.dir, &file, &opened);
    locks.try_lock(Key::Content(opened.id), Access::Shared)?;

    let limits = &visit.disk.limits;
    let size = file.metadata().map_err(Error::at(path))?.len();
    limits.check_resource(path.display(), size)?;
    let size = size as usize;
    let mut reservation = take(&mut paid.reservation);
    match visit.budget.try_reserve(size.saturating_sub(paid.value)) {
        Ok(more) => reservation.merge(more),
        Err(_) if paid.value == 0 => return Ok(Outcome::NeedsRoom(size)),
        Err(refusal) => return Err(refusal.into()),
    }
    // The size is only a hint: /proc gives 0, and a log grows.
    let mut data = Vec::with_capacity(size);
    file.take(limits.resource.0.saturating_add(1))
        .read_to_end(&mut data)
        .map_err(Error::at(path))?;
    limits.check_resource(path.display(), data.len() as u64)?;
    reservation.merge(visit.budget.try_reserve(data.len().saturating_sub(size))?);
    Ok(Outcome::Read(Reserved {
        value: data,
        reservation,
    }))
}
