//! Keeps one watch's directories watched, and turns sightings into changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use super::anchor::anchors;
use super::kernel::{Interest, Listener, Seen, Sighting, Watcher};
use crate::file::disk::Visit;
use crate::resource::{Change, ChangeKind, Error, Result, Scope, real_path};

/// Past this many paths in one window, the root is reported instead.
const MAX_CHANGES: usize = 65_536;
/// Past this many additions, they are forgotten: at worst, a file saved by rename is `added` again.
const MAX_ANNOUNCED: usize = 65_536;

/// What one window saw of one path.
#[derive(Clone, Copy, Default)]
struct Marks {
    appeared: bool,
    removed: bool,
    moved_away: bool,
}

impl Marks {
    const APPEARED: Self = Self { appeared: true, removed: false, moved_away: false };

    /// Whether the name may now belong to something else.
    fn displaced(self) -> bool {
        self.appeared || self.removed || self.moved_away
    }
}

pub(super) struct Survey {
    visit: Visit,
    watcher: Arc<Watcher>,
    listener: Listener,
    scope: Arc<Scope>,
    /// Where the root really is.
    root: PathBuf,
    root_exists: bool,
    anchors: BTreeSet<Arc<Path>>,
    directories: BTreeSet<Arc<Path>>,
    /// Those of them that could not be read, and are tried again when they are touched.
    closed: BTreeSet<Arc<Path>>,
    began: SystemTime,
    announced: BTreeSet<Arc<Path>>,
    complete: bool,
}

impl Survey {
    pub fn start(visit: Visit, watcher: Arc<Watcher>, scope: Arc<Scope>, listener: Listener) -> Result<Self> {
        let root = visit.follow(scope.root.as_path())?;
        // The kernel watches only a directory that can be read.
        let holder = root.parent().filter(|_| !root.is_dir()).unwrap_or(&root);
        fs::read_dir(holder).map_err(Error::at(holder))?;
        // Or the making of a root just before would look like its replacement.
        watcher.pass_old_events();
        let mut survey = Self {
            visit,
            watcher,
            listener,
            scope,
            root,
            root_exists: true,
            anchors: BTreeSet::new(),
            directories: BTreeSet::new(),
            closed: BTreeSet::new(),
            began: birth_clock(),
            announced: BTreeSet::new(),
            complete: true,
        };
        survey.renew()?;
        Ok(survey)
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn changes(&mut self, sightings: Vec<Sighting>, lost: bool) -> Vec<Change> {
        let mut changes = Vec::new();
        let named = !lost && self.complete && self.name_changes(sightings, &mut changes).is_ok_and(|all| all);
        if !named {
            let renewed = self.renew();
            if let Err(error) = &renewed {
                if self.complete {
                    tracing::warn!(root = %self.scope.root, %error, "the watch now only says when to look again");
                }
                self.release(&self.root.clone());
            }
            self.complete = renewed.is_ok();
            let kind = if self.root_exists { ChangeKind::Updated } else { ChangeKind::Deleted };
            changes.push(Change::new(self.scope.root.clone(), kind));
        }
        changes
    }

    /// Watches everything afresh.
    fn renew(&mut self) -> Result<()> {
        self.release(&self.root.clone());
        self.anchor()?;
        self.root_exists = self.look(&self.root).is_some();
        self.descend(self.root.clone(), &mut |_| {})
    }

    fn anchor(&mut self) -> Result<()> {
        let root = self.scope.root.as_path();
        // A name made before its parent was watched would be missed, so go on until the way is steady.
        for _ in 0..8 {
            let old = std::mem::replace(&mut self.anchors, anchors(root));
            let listening =
                self.watcher.listen(&self.listener, Interest::Name, &Vec::from_iter(self.anchors.iter().cloned()));
            self.watcher.ignore(&self.listener, Interest::Name, &Vec::from_iter(old));
            listening?;
            self.root = real_path(root);
            if self.anchors == anchors(root) {
                return Ok(());
            }
        }
        Err(Error::failed("the way to the root keeps changing"))
    }

    /// Answers whether every change could be named.
    fn name_changes(&mut self, sightings: Vec<Sighting>, changes: &mut Vec<Change>) -> Result<bool> {
        let mut window = BTreeMap::<PathBuf, Marks>::new();
        let mut way_changed = false;
        for Sighting { path, what } in sightings {
            way_changed |= what != Seen::Touched && self.anchors.contains(path.as_path());
            if path.starts_with(&self.root) {
                let marks = window.entry(path).or_default();
                marks.appeared |= what == Seen::Appeared;
                marks.removed |= what == Seen::Removed;
                marks.moved_away |= what == Seen::MovedAway;
            }
        }
        // A directory that was replaced is reported gone first, or its old children would seem to live on.
        for (path, marks) in &window {
            if (marks.displaced() || (way_changed && *path == self.root)) && self.release(path) {
                let mut within = window.range::<PathBuf, _>(path..).take_while(|(other, _)| other.starts_with(path));
                self.report_gone(path, !marks.removed || within.any(|(_, marks)| marks.moved_away), changes);
            }
        }
        if way_changed {
            let old_root = self.root.clone();
            if self.release(&old_root) {
                self.report_gone(&old_root, true, changes);
            }
            self.anchor()?;
            window.retain(|path, _| path.starts_with(&self.root));
            window.insert(self.root.clone(), Marks::APPEARED);
        }
        let arrivals = window.iter().filter(|(path, marks)| marks.displaced() || self.closed.contains(path.as_path()));
        for path in arrivals.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if self.closed.contains(path.as_path()) {
                self.release(&path);
            }
            self.descend(path, &mut |found| {
                if window.len() <= MAX_CHANGES {
                    window.insert(found.path(), Marks::APPEARED);
                }
            })?;
        }
        if window.len() > MAX_CHANGES {
            return Ok(false);
        }
        for (path, marks) in window {
            self.report(&path, marks, changes);
        }
        Ok(true)
    }

    fn report(&mut self, path: &Path, marks: Marks, changes: &mut Vec<Change>) {
        let Some(found) = self.look(path) else {
            return self.report_gone(path, false, changes);
        };
        let born_since = found.created().map_or(true, |born| born >= self.began);
        let added = marks.appeared && born_since && self.announced.insert(path.into());
        if self.announced.len() > MAX_ANNOUNCED {
            self.announced.clear();
        }
        self.root_exists |= path == self.root;
        changes.extend(self.change(path, if added { ChangeKind::Added } else { ChangeKind::Updated }));
    }

    fn report_gone(&mut self, path: &Path, covers_tree: bool, changes: &mut Vec<Change>) {
        take_subtree(&mut self.announced, path);
        if path != self.root || std::mem::take(&mut self.root_exists) {
            changes.extend(self.change(path, ChangeKind::Deleted).map(|change| Change { covers_tree, ..change }));
        }
    }

    fn change(&self, path: &Path, kind: ChangeKind) -> Option<Change> {
        let way = path.strip_prefix(&self.root).ok()?;
        (path == self.root || !self.visit.hides(path)).then(|| Change::new(self.scope.root.join(way), kind))
    }

    /// What is at `path`, unless only a link leads there: a directory may have become one.
    fn look(&self, path: &Path) -> Option<fs::Metadata> {
        let reached = path == self.root || path.parent().is_some_and(|parent| self.directories.contains(parent));
        fs::symlink_metadata(path).ok().filter(|_| reached && !self.visit.hides(path))
    }

    fn enters(&self, directory: &Path) -> bool {
        let wanted = |way: &Path| self.scope.recursive && !self.scope.filter.prunes(way);
        !self.visit.hides(directory)
            && !self.directories.contains(directory)
            && (directory == self.root || directory.strip_prefix(&self.root).is_ok_and(wanted))
    }

    /// Watches `top`, if it is a directory, and those below it. Each is read only once it is
    /// watched, so that nothing falls between the two.
    fn descend(&mut self, top: PathBuf, found: &mut dyn FnMut(&fs::DirEntry)) -> Result<()> {
        let is_directory = self.look(&top).is_some_and(|top| top.is_dir());
        let mut level: Vec<Arc<Path>> = Vec::from_iter((is_directory && self.enters(&top)).then(|| top.into()));
        while !level.is_empty() {
            self.directories.extend(level.iter().cloned());
            self.watcher.listen(&self.listener, Interest::Children, &level)?;
            let mut next = Vec::new();
            for directory in level {
                let entries = match fs::read_dir(&directory).map_err(Error::at(&directory)) {
                    Err(error) if error.is(crate::ErrorKind::Failed) => return Err(error),
                    Err(_) => {
                        self.closed.insert(directory);
                        continue;
                    }
                    Ok(entries) => entries.flatten(),
                };
                for entry in entries {
                    found(&entry);
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) && self.enters(&entry.path()) {
                        next.push(entry.path().into());
                    }
                }
            }
            level = next;
        }
        Ok(())
    }

    /// Stops watching `top` and below. Answers whether it was a watched directory.
    fn release(&mut self, top: &Path) -> bool {
        take_subtree(&mut self.closed, top);
        let released = take_subtree(&mut self.directories, top);
        self.watcher.ignore(&self.listener, Interest::Children, &released);
        !released.is_empty()
    }
}

impl Drop for Survey {
    fn drop(&mut self) {
        self.release(Path::new("/"));
        self.watcher.ignore(&self.listener, Interest::Name, &Vec::from_iter(std::mem::take(&mut self.anchors)));
    }
}

fn take_subtree(paths: &mut BTreeSet<Arc<Path>>, top: &Path) -> Vec<Arc<Path>> {
    let from_top = paths.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    let below: Vec<_> = from_top.take_while(|path| path.starts_with(top)).cloned().collect();
    below.iter().for_each(|path| _ = paths.remove(path));
    below
}

/// The time by the clock that the kernel stamps new files with, which lags the fine one.
fn birth_clock() -> SystemTime {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    SystemTime::UNIX_EPOCH + Duration::try_from(now).unwrap_or_default()
}
