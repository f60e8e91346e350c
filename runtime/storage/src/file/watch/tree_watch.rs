//! Keeps one watch's directories watched, and turns sightings into changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::anchor::anchors;
use super::inode::InodeWatch;
use super::kernel::{FsEvent, Interest, Listener, Seen, Watcher, refusal};
use crate::file::draft::is_draft;
use crate::file::path::{Cursor, Dir, Name, Stat, View};
use alcove_core::fs::real_path;
use alcove_core::resource::{Change, ChangeKind, Error, ErrorKind, Result, Scope};

/// Past this many paths in one window, the root is reported instead.
const MAX_CHANGES: usize = 65_536;
/// Past this many additions, they are forgotten: at worst, a file saved by rename is `added` again.
const MAX_ANNOUNCED: usize = 65_536;

/// Past this many own files, most are names that have gone since, and the tree is surveyed afresh.
const MAX_OWN: usize = 4096;

/// What one window saw of one path.
#[derive(Clone, Copy, Default)]
struct Marks {
    appeared: bool,
    removed: bool,
    moved_away: bool,
}

impl Marks {
    const APPEARED: Self = Self {
        appeared: true,
        removed: false,
        moved_away: false,
    };

    /// Whether the name may now belong to something else.
    fn displaced(self) -> bool {
        self.appeared || self.removed || self.moved_away
    }
}

pub(super) struct TreeWatch {
    view: View,
    /// It is kept only for one window, since the directory that it has open may be moved.
    cursor: Option<Cursor>,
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
    /// The paths at which this tree shows the daemon's own files, of which a person hears nothing.
    own: BTreeSet<PathBuf>,
    /// It is set while the root is a file.
    root_file: Option<InodeWatch>,
    /// It is by the clock that the kernel stamps new files with, which lags the fine one.
    began: Timespec,
    announced: BTreeSet<Arc<Path>>,
    complete: bool,
}

impl TreeWatch {
    pub fn start(
        view: View,
        watcher: Arc<Watcher>,
        scope: Arc<Scope>,
        listener: Listener,
    ) -> Result<Self> {
        let (root, found) = view.follow(scope.root.as_path())?;
        root.check_content(&found)?;
        // The kernel watches only a directory that can be read.
        if found.kind.is_dir() {
            root.open_directory()?;
        } else {
            root.dir.itself().open_directory()?;
        }
        // Or the making of a root just before would look like its replacement.
        watcher.pass_old_events();
        let mut survey = Self {
            view,
            cursor: None,
            watcher,
            listener,
            scope,
            root: root.path,
            root_exists: true,
            anchors: BTreeSet::new(),
            directories: BTreeSet::new(),
            closed: BTreeSet::new(),
            own: BTreeSet::new(),
            root_file: None,
            began: clock_gettime(ClockId::RealtimeCoarse),
            announced: BTreeSet::new(),
            complete: true,
        };
        survey.renew()?;
        survey.cursor = None;
        Ok(survey)
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn changes(&mut self, sightings: Vec<FsEvent>, lost: bool) -> Vec<Change> {
        let mut changes = Vec::new();
        let named = !lost
            && self.complete
            && self
                .name_changes(sightings, &mut changes)
                .is_ok_and(|all| all);
        if !named {
            let renewed = self.renew();
            if let Err(error) = &renewed {
                if self.complete {
                    tracing::warn!(root = %self.scope.root, %error, "the watch now only says when to look again");
                }
                self.release(&self.root.clone());
            }
            self.complete = renewed.is_ok();
            let kind = if self.root_exists {
                ChangeKind::Updated
            } else {
                ChangeKind::Deleted
            };
            changes.push(Change::new(self.scope.root.clone(), kind));
        }
        self.cursor = None;
        changes
    }

    /// Watches everything afresh.
    fn renew(&mut self) -> Result<()> {
        self.release(&self.root.clone());
        self.own.clear();
        self.anchor()?;
        self.root_exists = self.look(&self.root.clone()).is_some();
        self.descend(self.root.clone(), &mut |_| {})
    }

    fn anchor(&mut self) -> Result<()> {
        let root = self.scope.root.as_path();
        // A name made before its parent was watched would be missed, so go on until the way is steady.
        for _ in 0..8 {
            let old = std::mem::replace(&mut self.anchors, anchors(root));
            let listening = self.watcher.listen(
                &self.listener,
                Interest::Name,
                &Vec::from_iter(self.anchors.iter().cloned()),
            );
            self.watcher
                .ignore(&self.listener, Interest::Name, &Vec::from_iter(old));
            listening?;
            self.root = real_path(root);
            if self.anchors == anchors(root) {
                return Ok(());
            }
        }
        Err(Error::failed("the way to the root keeps changing"))
    }

    /// Answers whether every change could be named.
    fn name_changes(&mut self, sightings: Vec<FsEvent>, changes: &mut Vec<Change>) -> Result<bool> {
        let mut window = BTreeMap::<PathBuf, Marks>::new();
        let mut way_changed = false;
        for FsEvent { path, what } in sightings {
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
                let mut within = window
                    .range::<PathBuf, _>(path..)
                    .take_while(|(other, _)| other.starts_with(path));
                self.report_gone(
                    path,
                    !marks.removed || within.any(|(_, marks)| marks.moved_away),
                    changes,
                );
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
        let arrivals = window
            .iter()
            .filter(|(path, marks)| marks.displaced() || self.closed.contains(path.as_path()));
        for path in arrivals.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if self.closed.contains(path.as_path()) {
                self.release(&path);
            }
            self.descend(path, &mut |found| {
                if window.len() <= MAX_CHANGES {
                    window.insert(found.to_owned(), Marks::APPEARED);
                }
            })?;
        }
        if window.len() > MAX_CHANGES || self.own.len() > MAX_OWN {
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
        let born_since = found.born.is_none_or(|born| born >= self.began);
        let added = marks.appeared && born_since && self.announced.insert(path.into());
        if self.announced.len() > MAX_ANNOUNCED {
            self.announced.clear();
        }
        self.root_exists |= path == self.root;
        changes.extend(self.change(
            path,
            if added {
                ChangeKind::Added
            } else {
                ChangeKind::Updated
            },
        ));
    }

    fn report_gone(&mut self, path: &Path, covers_tree: bool, changes: &mut Vec<Change>) {
        take_subtree(&mut self.announced, path);
        if path != self.root || std::mem::take(&mut self.root_exists) {
            changes.extend(self.change(path, ChangeKind::Deleted).map(|change| Change {
                covers_tree,
                ..change
            }));
        }
    }

    fn change(&self, path: &Path, kind: ChangeKind) -> Option<Change> {
        let way = path.strip_prefix(&self.root).ok()?;
        (path == self.root || !self.hides(path))
            .then(|| Change::new(self.scope.root.join(way), kind))
    }

    fn hides(&self, path: &Path) -> bool {
        self.view.guard.as_ref().is_some_and(|guard| {
            guard.by_path(path).is_own()
                || path.ancestors().any(|ancestor| self.own.contains(ancestor))
        })
    }

    /// Reaches a real path through no link, since a directory may have become one.
    fn name(&mut self, path: &Path) -> Result<Name> {
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            none => none.insert(Cursor::new(&Dir::root(self.view.guard.as_ref())?.itself())),
        };
        cursor.name(path.strip_prefix("/").unwrap_or(path))
    }

    fn look(&mut self, path: &Path) -> Option<Stat> {
        let is_watched = path == self.root
            || path
                .parent()
                .is_some_and(|parent| self.directories.contains(parent));
        if !is_watched {
            return None;
        }
        let name = self.name(path).ok()?;
        name.look().inspect_err(|_| self.note_if_own(&name)).ok()?
    }

    fn note_if_own(&mut self, name: &Name) {
        if name.is_own() {
            self.own.insert(name.path.clone());
        }
    }

    fn enters(&self, directory: &Path) -> bool {
        let wanted = |way: &Path| self.scope.recursive && !self.scope.filter.prunes(way);
        !self.hides(directory)
            && !self.directories.contains(directory)
            && (directory == self.root || directory.strip_prefix(&self.root).is_ok_and(wanted))
    }

    /// Watches `top`, if it is a directory, and those below it. Each is read only once it is
    /// watched, so that nothing falls between the two.
    fn descend(&mut self, top: PathBuf, found: &mut dyn FnMut(&Path)) -> Result<()> {
        let kind = self.look(&top).map(|top| top.kind);
        if top == self.root {
            self.root_file = None;
            if kind.is_some_and(|kind| kind.is_file()) {
                self.watch_root_file()?;
            }
        }
        let is_directory = kind.is_some_and(|kind| kind.is_dir());
        let mut level: Vec<Arc<Path>> =
            Vec::from_iter((is_directory && self.enters(&top)).then(|| top.into()));
        while !level.is_empty() {
            self.directories.extend(level.iter().cloned());
            self.watcher
                .listen(&self.listener, Interest::Children, &level)?;
            let mut next = Vec::new();
            for path in level {
                let Some(directory) = self.open_watched(&path)? else {
                    continue;
                };
                // One that is removed while it is read is reported by its parent.
                Error::optional(directory.for_each_entry(|name, listed| {
                    if !is_draft(name) {
                        let entry = path.join(name);
                        found(&entry);
                        if directory.is_directory(name, listed) && self.enters(&entry) {
                            next.push(entry.into());
                        }
                    }
                    Ok(())
                }))?;
            }
            level = next;
        }
        Ok(())
    }

    /// None if the directory has gone, or is closed to this reader.
    fn open_watched(&mut self, path: &Arc<Path>) -> Result<Option<Arc<Dir>>> {
        let opened = self.name(path).and_then(|name| {
            name.open_directory()
                .inspect_err(|_| self.note_if_own(&name))
        });
        match opened {
            Ok(directory) => {
                let own_below = self
                    .view
                    .guard
                    .iter()
                    .flat_map(|guard| guard.own_below(&directory.standing));
                self.own
                    .extend(own_below.map(|relative| path.join(relative)));
                return Ok(Some(directory));
            }
            Err(_) if self.own.contains(&**path) => _ = self.release(path),
            Err(error) if error.is(ErrorKind::Denied) || error.is(ErrorKind::NotFound) => {
                self.closed.insert(path.clone());
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    fn watch_root_file(&mut self) -> Result<()> {
        // A file that has gone or cannot be read is still watched through its directory.
        let Ok((file, _)) = self
            .name(&self.root.clone())
            .and_then(|root| root.open_file(OFlags::PATH))
        else {
            return Ok(());
        };
        match self
            .watcher
            .inodes
            .watch(&file, self.root.clone(), self.listener.clone())
        {
            Ok(watch) => self.root_file = Some(watch),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                ) => {}
            Err(error) => return Err(refusal(error)),
        }
        Ok(())
    }

    /// Stops watching `top` and below. Answers whether it was a watched directory.
    fn release(&mut self, top: &Path) -> bool {
        take_subtree(&mut self.closed, top);
        let released = take_subtree(&mut self.directories, top);
        self.watcher
            .ignore(&self.listener, Interest::Children, &released);
        !released.is_empty()
    }
}

impl Drop for TreeWatch {
    fn drop(&mut self) {
        self.release(Path::new("/"));
        self.watcher.ignore(
            &self.listener,
            Interest::Name,
            &Vec::from_iter(std::mem::take(&mut self.anchors)),
        );
    }
}

fn take_subtree(paths: &mut BTreeSet<Arc<Path>>, top: &Path) -> Vec<Arc<Path>> {
    let from_top = paths.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    let below: Vec<_> = from_top
        .take_while(|path| path.starts_with(top))
        .cloned()
        .collect();
    below.iter().for_each(|path| _ = paths.remove(path));
    below
}
