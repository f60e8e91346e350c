//! The verb `scan`, which lends a directory to a search.
//!
//! The guard judges all that is opened, as in any other verb. The pipeline holds the scan to the
//! caller's rules by the names that it spells. Those are the real names too, because a scan follows
//! no link, and for a caller with rules it does not begin behind one.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{DiskFile, DiskFolder, Kind, OnEntry, Scan};
use alcove_core::sync::Locks;
use rustix::fs::{FileType, OFlags};

use super::disk::FsContext;
use super::draft::is_draft_of_any_process;
use super::locks::LockKey;
use super::path::Dir;

/// Returns how many bytes `work` has read, or `None` if it was not run.
pub(super) fn scan(context: &FsContext, path: &Path, work: Scan) -> Option<usize> {
    let (location, _) = context.view.follow(path).ok()?;
    if context.view.rules.is_some() && location.path != path {
        return None;
    }
    let directory = location.open_directory().ok()?;
    let locks = context.disk.locks.clone();
    Some(work(Box::new(ScannedDir { directory, locks })))
}

struct ScannedDir {
    directory: Arc<Dir>,
    locks: Arc<Locks<LockKey>>,
}

impl DiskFolder for ScannedDir {
    fn list(&self, on_entry: OnEntry) -> Option<()> {
        let mut outcome = Some(());
        let scanned = self.directory.scan(|entry| {
            let kind = match self.directory.kind_of(entry.name, entry.kind) {
                FileType::RegularFile if !is_draft_of_any_process(entry.name) => Kind::File,
                FileType::Directory if !is_draft_of_any_process(entry.name) => Kind::Directory,
                _ => return Ok(ControlFlow::Continue(())),
            };
            // The rules could not be asked about a name that is not text.
            outcome = entry.name.to_str().and_then(|name| on_entry(name, kind));
            Ok(outcome.map_or(ControlFlow::Break(()), ControlFlow::Continue))
        });
        scanned.ok().and(outcome)
    }

    fn enter(&self, name: &str) -> Option<Box<dyn DiskFolder>> {
        let location = self.directory.locate(name.as_ref()).ok()?;
        Some(Box::new(Self {
            directory: location.open_directory().ok()?,
            locks: self.locks.clone(),
        }))
    }

    fn open(&self, name: &str) -> Option<DiskFile> {
        let location = self.directory.locate(name.as_ref()).ok()?;
        let (file, stat) = location.open_file(OFlags::RDONLY).ok()?;
        let lock = self.locks.get(LockKey::Content(stat.id));
        Some(DiskFile {
            file,
            size: stat.size,
            guard: Some(lock.try_read_owned().ok()?),
        })
    }
}
