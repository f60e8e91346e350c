//! The verb `resolve`, which describes a file and gives out its etag.

use std::path::Path;

use alcove_core::resource::{Kind, Metadata, Uri};
use rustix::fs::FileType;

use super::disk::FsContext;
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{Stat, system_time};
use super::version::TickWait;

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
        if let Some(rules) = &context.view.rules {
            rules.check_found(&location.path, stat.kind)?;
        }
        (location, stat)
    };

    if stat.kind.is_file() {
        locks.try_lock(LockKey::Content(stat.id), LockMode::Shared)?;
        stat = TickWait::default().stat(|| location.stat())?;
    }
    location.check_content(&stat)?;

    let reported_path = if follow_links { &location.path } else { path };
    if !context.view.shows_facts(&location, &stat) {
        return Ok(without_facts(reported_path, &stat));
    }
    Ok(metadata(reported_path, &stat))
}

fn without_facts(path: &Path, stat: &Stat) -> Metadata {
    let kind = match stat.kind {
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::File,
    };
    Metadata::new(Uri::of_file(path).to_string(), kind)
}

pub(super) fn metadata(path: &Path, stat: &Stat) -> Metadata {
    let mut metadata = without_facts(path, stat);
    metadata.modified = system_time(stat.modified);
    metadata.created = stat.created.and_then(system_time);
    if !stat.kind.is_dir() {
        metadata.size = Some(stat.size);
        metadata.etag = Some(stat.etag());
        metadata.executable = stat.is_executable();
    }
    metadata
}
