use std::io::Read;
use std::mem::take;
use std::path::Path;

use rustix::fs::OFlags;

use super::disk::{Visit, Work};
use super::locks::{Access, Attempt, HeldLocks, Key};
use crate::resource::{Charged, Error, Lease, Result};

enum Outcome {
    Read(Charged<Vec<u8>>),
    NeedsRoom(usize),
}

pub(super) async fn read(visit: &Visit, path: &Path) -> Result<Charged<Vec<u8>>> {
    if let Some(data) = super::cached::read(visit, path) {
        return Ok(data);
    }
    let mut paid = Charged {
        value: 0,
        lease: Lease::default(),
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
                paid = Charged {
                    value: size,
                    lease: visit.allowance.take(size).await?,
                }
            }
        }
    }
}

fn attempt(
    visit: &Visit,
    locks: &mut HeldLocks,
    path: &Path,
    paid: &mut Charged<usize>,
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
    let mut lease = take(&mut paid.lease);
    match visit.allowance.try_take(size.saturating_sub(paid.value)) {
        Ok(more) => lease.absorb(more),
        Err(_) if paid.value == 0 => return Ok(Outcome::NeedsRoom(size)),
        Err(refusal) => return Err(refusal.into()),
    }
    // The size is only a hint: /proc gives 0, and a log grows.
    let mut data = Vec::with_capacity(size);
    file.take(limits.resource.0.saturating_add(1))
        .read_to_end(&mut data)
        .map_err(Error::at(path))?;
    limits.check_resource(path.display(), data.len() as u64)?;
    lease.absorb(visit.allowance.try_take(data.len().saturating_sub(size))?);
    Ok(Outcome::Read(Charged { value: data, lease }))
}
