use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, ResolveFlags};

use super::cached::{MAX_INLINE, glance, is_local, open_cached, read_cached};
use super::disk::{Visit, id_of, open_regular, require_regular};
use crate::resource::{Charged, Error, Lease, Result, blocking};

/// The list of local devices is searched at every read.
const MAX_DEVICES: usize = 64;

/// A small file that the kernel can give without waiting. A hop to another thread would cost more
/// than the whole read. Anything out of the ordinary is None, and left to [`from_disk`].
pub(super) fn from_cache(visit: &Visit, path: &Path) -> Option<Charged<Vec<u8>>> {
    if visit.hides(path) {
        return None;
    }
    // With no link on the way, the path that was checked is the real one.
    let resolve = if visit.guarded { ResolveFlags::NO_SYMLINKS } else { ResolveFlags::empty() };
    let open = |flags| open_cached(path, flags, resolve);

    // O_PATH first, because merely opening a device or a pipe has effects.
    let handle = open(OFlags::PATH)?;
    let seen = glance(&handle)?;
    if !seen.is_file || (visit.guarded && seen.links > 1) || !visit.disk.local_devices.load().contains(&seen.id.0) {
        return None;
    }
    // An empty file may be one that a write has only just made.
    if !(1..=MAX_INLINE.min(visit.disk.limits.resource.0)).contains(&seen.size) {
        return None;
    }
    let _content = visit.disk.contents.of(seen.id).try_read_owned().ok()?;
    let file = open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    let opened = glance(&file).filter(|opened| (opened.id, opened.size) == (seen.id, seen.size))?;
    let lease = visit.allowance.try_take(opened.size as usize).ok()?;
    Some(Charged { value: read_cached(&file, opened.size)?, lease })
}

enum Attempt {
    Read(Charged<Vec<u8>>),
    NeedsRoom(usize),
}

pub(super) async fn from_disk(visit: Visit, path: PathBuf) -> Result<Charged<Vec<u8>>> {
    let mut paid = Charged { value: 0, lease: Lease::default() };
    loop {
        let (visitor, path) = (visit.clone(), path.clone());
        match blocking(move || attempt(&visitor, &path, paid)).await? {
            Attempt::Read(data) => return Ok(data),
            // Waited for here, where it takes no thread and holds no lock.
            Attempt::NeedsRoom(size) => paid = Charged { value: size, lease: visit.allowance.take(size).await? },
        }
    }
}

fn attempt(visit: &Visit, path: &Path, paid: Charged<usize>) -> Result<Attempt> {
    let real = visit.follow(path)?;
    let name = visit.disk.names.of(real.clone());
    let _name = name.blocking_read();
    let seen = fs::metadata(&real).map_err(Error::at(path))?;
    if seen.is_dir() {
        return Err(Error::not_found(format!("{} is a directory; list it instead", path.display())));
    }
    require_regular(path, &seen)?;
    let (file, opened) = open_regular(&real, OFlags::RDONLY, 0)?;
    visit.check_file(&real, &opened)?;
    note_if_local(visit, &file, opened.dev());
    let content = visit.disk.contents.of(id_of(&opened));
    let _content = content.blocking_read();

    let limits = &visit.disk.limits;
    let size = file.metadata().map_err(Error::at(path))?.len();
    limits.check_resource(path.display(), size)?;
    let (size, mut lease) = (size as usize, paid.lease);
    match visit.allowance.try_take(size.saturating_sub(paid.value)) {
        Ok(more) => lease.absorb(more),
        Err(_) if paid.value == 0 => return Ok(Attempt::NeedsRoom(size)),
        Err(refusal) => return Err(refusal),
    }
    // The size is only a hint: /proc gives 0, and a log grows.
    let mut data = Vec::with_capacity(size);
    file.take(limits.resource.0.saturating_add(1)).read_to_end(&mut data).map_err(Error::at(path))?;
    limits.check_resource(path.display(), data.len() as u64)?;
    lease.absorb(visit.allowance.try_take(data.len().saturating_sub(size))?);
    Ok(Attempt::Read(Charged { value: data, lease }))
}

/// Asked here and remembered, since on a network filesystem even the question blocks.
fn note_if_local(visit: &Visit, file: &File, device: u64) {
    let known = &visit.disk.local_devices;
    if !known.load().contains(&device) && is_local(file) {
        known.rcu(|known| known.iter().copied().take(MAX_DEVICES).chain([device]).collect::<Vec<_>>());
    }
}
