//! Turns a batch of events into the changes that a reader is told.
//!
//! The events of each path are merged, and then the batch goes through four steps:
//!
//! 1. Each watched directory that was removed, moved or replaced is unwatched and reported as
//!    deleted. That comes first, or the old children of a replaced one would seem to live on.
//! 2. If an anchor has changed, the root is looked up again, and counts as having appeared.
//! 3. Each directory that has arrived is watched, and all that it holds joins the batch.
//! 4. Each path of the batch is looked at on the disk, and is reported as what is found there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Change, ChangeKind, Result};

use super::{TreeWatch, take_subtree};
use crate::file::watch::event::{FsEvent, FsEventKind};

/// The most paths that one batch reports. Past that, the root is reported instead.
const MAX_CHANGES: usize = 65_536;

/// The most additions that a watch remembers. Past that it forgets them all, and at worst a file
/// that is saved by a rename is reported as added again.
const MAX_REPORTED_ADDED: usize = 65_536;

/// The most paths of own files that a watch remembers. Past that, most are names that have gone
/// since, and the tree is scanned afresh.
const MAX_OWN_PATHS: usize = 4096;

/// Whether the changes of a batch could all be listed.
pub(super) enum Listing {
    Complete,
    /// A bound was passed, so the tree must be scanned afresh.
    Overflowed,
}

/// What the report of a deletion stands for.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    /// It stands for its path alone.
    Path,
    /// It also stands for things below its path that get no report of their own.
    Tree,
}

/// The events of one batch, merged by path.
#[derive(Default)]
struct Batch {
    /// The paths at or below the root.
    paths: BTreeMap<PathBuf, PathEvents>,
    /// Whether a name through which the root is reached has appeared or gone.
    anchor_changed: bool,
}

/// What happened to one path in one batch. If nothing is set, the path was only modified.
#[derive(Clone, Copy, Default)]
struct PathEvents {
    appeared: bool,
    removed: bool,
    moved_away: bool,
}

impl PathEvents {
    const APPEARED: Self = Self {
        appeared: true,
        removed: false,
        moved_away: false,
    };

    fn add(&mut self, kind: FsEventKind) {
        match kind {
            FsEventKind::Modified => {}
            FsEventKind::Appeared => self.appeared = true,
            FsEventKind::Removed => self.removed = true,
            FsEventKind::MovedAway => self.moved_away = true,
        }
    }

    /// Returns whether the path may lead to something else than it did before the batch.
    fn may_be_replaced(self) -> bool {
        self.appeared || self.removed || self.moved_away
    }
}

impl Batch {
    /// Returns whether `top`, or anything below it, was moved away.
    fn has_move_within(&self, top: &PathBuf) -> bool {
        self.paths
            .range::<PathBuf, _>(top..)
            .take_while(|(path, _)| path.starts_with(top))
            .any(|(_, events)| events.moved_away)
    }
}

impl TreeWatch {
    /// Adds the changes that `events` point to, in the steps that the module's header gives.
    pub(super) fn list_changes(
        &mut self,
        events: Vec<FsEvent>,
        changes: &mut Vec<Change>,
    ) -> Result<Listing> {
        let mut batch = self.merge_events(events);
        self.unwatch_departures(&batch, changes);
        if batch.anchor_changed {
            self.relocate_root(&mut batch, changes)?;
        }
        self.watch_arrivals(&mut batch)?;

        if batch.paths.len() > MAX_CHANGES || self.own_paths.len() > MAX_OWN_PATHS {
            return Ok(Listing::Overflowed);
        }
        for (path, events) in batch.paths {
            self.report(&path, events, changes);
        }
        Ok(Listing::Complete)
    }

    fn merge_events(&mut self, events: Vec<FsEvent>) -> Batch {
        let mut batch = Batch::default();
        for FsEvent { path, kind } in events {
            if kind != FsEventKind::Modified && self.anchors.contains(path.as_path()) {
                batch.anchor_changed = true;
            }
            if path.starts_with(&self.root) && self.may_hear_of(&path, kind, &batch) {
                batch.paths.entry(path).or_default().add(kind);
            }
        }
        batch
    }

    /// Returns whether the rules let the reader hear of an event, which follows those in `batch`.
    fn may_hear_of(&mut self, path: &Path, kind: FsEventKind, batch: &Batch) -> bool {
        if self.view.rules.is_none() {
            return true;
        }
        if !self.is_in_reach(path) {
            match kind {
                FsEventKind::Modified => {}
                FsEventKind::Appeared => self.remember_out_of_reach(path),
                FsEventKind::Removed | FsEventKind::MovedAway => {
                    self.out_of_reach.remove(path);
                }
            }
            return false;
        }

        // The kernel's watch goes with a directory that is moved, perhaps out of reach, and for a
        // moment its events keep the old path. Whatever takes its place is listed afresh.
        let Some(parent) = path.parent().filter(|_| path != self.root) else {
            return true;
        };
        let has_moved = |directory| batch.paths.get(directory).is_some_and(|it| it.moved_away);
        self.directories.contains(parent)
            && !batch.anchor_changed
            && !parent.ancestors().any(has_moved)
    }

    /// Unwatches each directory that may have gone or been replaced, and reports it as deleted.
    fn unwatch_departures(&mut self, batch: &Batch, changes: &mut Vec<Change>) {
        for (path, events) in &batch.paths {
            let is_displaced_root = batch.anchor_changed && *path == self.root;
            if !events.may_be_replaced() && !is_displaced_root {
                continue;
            }
            let was_watched = self.unwatch_subtree(path);
            if !was_watched {
                continue;
            }

            // A directory that is removed was emptied first, so its children have events of their
            // own. What leaves by a move takes its children along without any.
            let coverage = if events.removed && !batch.has_move_within(path) {
                Coverage::Path
            } else {
                Coverage::Tree
            };
            self.report_deleted(path, coverage, changes);
        }
    }

    /// Gives up the old root, and adds whatever the watch's URI leads to at present to the batch.
    fn relocate_root(&mut self, batch: &mut Batch, changes: &mut Vec<Change>) -> Result<()> {
        let old_root = self.root.clone();
        let was_watched = self.unwatch_subtree(&old_root);
        if was_watched {
            self.report_deleted(&old_root, Coverage::Tree, changes);
        }

        self.watch_anchors()?;
        batch.paths.retain(|path, _| path.starts_with(&self.root));
        batch.paths.insert(self.root.clone(), PathEvents::APPEARED);
        Ok(())
    }

    /// Watches each directory that may be new or newly readable, and adds its tree to the batch.
    fn watch_arrivals(&mut self, batch: &mut Batch) -> Result<()> {
        let mut arrivals = Vec::new();
        for (path, events) in &batch.paths {
            if events.may_be_replaced() || self.unreadable.contains(path.as_path()) {
                arrivals.push(path.clone());
            }
        }

        for path in arrivals {
            if self.unreadable.contains(path.as_path()) {
                self.unwatch_subtree(&path);
            }
            self.watch_subtree(&path, &mut |found| {
                // One path past the bound is enough to tell that the batch has overflowed.
                if batch.paths.len() <= MAX_CHANGES {
                    batch.paths.insert(found.to_owned(), PathEvents::APPEARED);
                }
            })?;
        }
        Ok(())
    }

    /// Reports `path` as added, updated or deleted, by what is on the disk.
    fn report(&mut self, path: &Path, events: PathEvents, changes: &mut Vec<Change>) {
        let Some(stat) = self.stat(path) else {
            if events.may_be_replaced() || !looks_unnamed(path) {
                self.report_deleted(path, Coverage::Path, changes);
            }
            return;
        };

        let predates_watch = stat.created.is_some_and(|time| time < self.started_at);
        let mut kind = ChangeKind::Updated;
        if events.appeared && !predates_watch {
            let is_first_report = self.reported_added.insert(path.into());
            if is_first_report {
                kind = ChangeKind::Added;
            }
        }
        if self.reported_added.len() > MAX_REPORTED_ADDED {
            self.reported_added.clear();
        }

        if path == self.root {
            self.root_exists = true;
        }
        if let Some(change) = self.visible_change(path, kind) {
            changes.push(change);
        }
    }

    /// Reports `path` as deleted. The root is reported only once for each time that it goes.
    fn report_deleted(&mut self, path: &Path, coverage: Coverage, changes: &mut Vec<Change>) {
        take_subtree(&mut self.reported_added, path);

        if path == self.root {
            if !self.root_exists {
                return;
            }
            self.root_exists = false;
        }

        if let Some(mut change) = self.visible_change(path, ChangeKind::Deleted) {
            change.covers_tree = coverage == Coverage::Tree;
            changes.push(change);
        }
    }

    /// Returns the change to `path`, spelled under the root as the reader gave it. Returns `None`
    /// if the path is outside the root, or is hidden from the reader.
    fn visible_change(&self, path: &Path, kind: ChangeKind) -> Option<Change> {
        let relative_path = path.strip_prefix(&self.root).ok()?;
        if path != self.root && self.is_hidden(path) {
            return None;
        }
        Some(Change::new(self.scope.root.join(relative_path), kind))
    }
}

/// Returns whether `path` ends in `#` and a number. That is how the kernel reports a write to a
/// file that has no name, such as the spool of an upload.
fn looks_unnamed(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let inode = name.and_then(|name| name.strip_prefix('#'));
    inode.is_some_and(|inode| inode.parse::<u64>().is_ok())
}
