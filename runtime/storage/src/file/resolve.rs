use std::path::Path;
use std::time::Duration;

use rustix::fs::FileType;
use rustix::time::{ClockId, clock_gettime};

use super::disk::FsContext;
use super::locks::{Access, Attempt, HeldLocks, Key};
use super::path::{Name, Stat, system_time};
use alcove_core::resource::{Kind, Metadata, Result, Uri};

/// The kernel's coarse clock ticks at least every 10 ms.
const MAX_WAITS: u32 = 12;

pub(super) fn resolve(
    visit: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    follow_links: bool,
) -> Attempt<Metadata> {
    let (name, mut found) = if follow_links || path.parent().is_none() {
        visit.find(locks, path)?
    } else {
        let name = visit.view.aim(path)?;
        let found = name.stat()?;
        (name, found)
    };
    if found.kind.is_file() {
        locks.try_lock(Key::Content(found.id), Access::Shared)?;
        found = settled(&name)?;
    }
    name.check_content(&found)?;
    let kind = match found.kind {
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::File,
    };
    let has_content = kind != Kind::Directory;
    let uri = Uri::of_file(if follow_links { &name.path } else { path }).to_string();
    let mut metadata = Metadata::new(uri, kind);
    metadata.size = has_content.then_some(found.size);
    metadata.modified = system_time(found.modified);
    metadata.created = found.born.and_then(system_time);
    metadata.etag = has_content.then(|| found.etag());
    Ok(metadata)
}

/// Two writes within one tick of the kernel's clock can get the same times. So an etag is given
/// out only once the tick of the last change is over, and any later change must then alter it.
fn settled(name: &Name) -> Result<Stat> {
    for _ in 0..MAX_WAITS {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let found = name.stat()?;
        if found.changed < now {
            return Ok(found);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    name.stat()
}
