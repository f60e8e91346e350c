//! The verb `resolve`, which describes a file and gives out its etag.

use std::path::Path;
use std::thread;
use std::time::Duration;

use alcove_core::resource::{Kind, Metadata, Result, Uri};
use rustix::fs::FileType;
use rustix::time::{ClockId, clock_gettime};

use super::disk::FsContext;
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{Location, Stat, system_time};

/// The pause between two checks of whether the kernel's coarse clock has ticked.
const TICK_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The most such pauses. The clock ticks at least every 10 ms, so these span a tick.
const MAX_TICK_POLLS: u32 = 12;

pub(super) fn resolve(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    follow_links: bool,
) -> Attempt<Metadata> {
    let is_root = path.parent().is_none();
    let (location, mut stat) = if follow_links || is_root {
        context.find(locks, path)?
    } else {
        let location = context.view.locate(path)?;
        let stat = location.stat()?;
        (location, stat)
    };

    if stat.kind.is_file() {
        locks.try_lock(LockKey::Content(stat.id), LockMode::Shared)?;
        stat = stat_after_tick(&location)?;
    }
    location.check_content(&stat)?;

    let reported_path = if follow_links { &location.path } else { path };
    Ok(metadata(reported_path, &stat))
}

/// Describes a file once the clock tick of its last change is over.
///
/// Two writes within one tick of the kernel's clock can get the same times. An etag that is given
/// out only after the tick is sure to be altered by any later change.
fn stat_after_tick(location: &Location) -> Result<Stat> {
    for _ in 0..MAX_TICK_POLLS {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let stat = location.stat()?;
        if stat.changed < now {
            return Ok(stat);
        }
        thread::sleep(TICK_POLL_INTERVAL);
    }
    location.stat()
}

fn metadata(path: &Path, stat: &Stat) -> Metadata {
    let kind = match stat.kind {
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::File,
    };

    let mut metadata = Metadata::new(Uri::of_file(path).to_string(), kind);
    metadata.modified = system_time(stat.modified);
    metadata.created = stat.created.and_then(system_time);
    if kind != Kind::Directory {
        metadata.size = Some(stat.size);
        metadata.etag = Some(stat.etag());
    }
    metadata
}
