//! The state of one watch, whose root is a directory or a single file.
//!
//! [`subscriptions`] keeps the right paths watched as the tree changes, and [`changes`] turns a
//! batch of events into the changes that a reader is told. Where events were lost, or the changes
//! are too many to list, the whole tree is watched afresh and only its root is reported.
//!
//! The reader's rules are those of the moment of each batch. What they put out of reach is neither
//! watched nor reported, and a root that leads out of reach counts as deleted.
//!
//! Every path here is a real path. The methods block, and so does dropping a [`TreeWatch`].

mod changes;
mod subscriptions;

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::{Change, ChangeKind, Result, Scope};
use alcove_core::sync::Taken;
use rustix::time::{ClockId, Timespec, clock_gettime};

use self::changes::Listing;
use super::event::{FsEvent, Listener};
use super::inode::InodeWatch;
use super::watcher::Watcher;
use crate::file::path::{Cursor, Dir, Location, Rules, Stat, View};

/// A sorted set of paths, in which each directory comes straight before what it holds.
type PathSet = BTreeSet<Arc<Path>>;

/// What one watch has subscribed to, and what it has told its reader.
pub(super) struct TreeWatch {
    view: View,
    /// This is kept for only one batch, since the directory that it has open may be moved.
    cursor: Option<Cursor>,
    watcher: Arc<Watcher>,
    listener: Listener,
    scope: Arc<Scope>,
    /// Where the root of `scope` really is.
    root: PathBuf,
    /// Whether the rules let the reader follow the root's URI. If not, `root` is where it last led.
    is_root_in_reach: bool,
    /// Whether the root exists, as far as the reader has been told.
    root_exists: bool,
    /// The names through which the root is reached, each watched from its parent.
    anchors: PathSet,
    /// The directories whose children are watched.
    directories: PathSet,
    /// Those of `directories` that could not be read. Each is tried again at its next event.
    unreadable: PathSet,
    /// The paths at which this tree shows the daemon's own files, of which a person hears nothing.
    own_paths: BTreeSet<PathBuf>,
    /// The names that may be directories, and are not watched because of the reader's rules.
    out_of_reach: PathSet,
    /// The watch on the root's inode, while the root is a file.
    root_file: Option<InodeWatch>,
    /// When the watch began, by the coarse clock. The kernel stamps new files with that one, which
    /// lags the fine clock.
    started_at: Timespec,
    /// The paths that have been reported as added. A file that is saved by renaming another over
    /// it appears each time, but should be added only once.
    reported_added: PathSet,
    is_complete: bool,
}

impl TreeWatch {
    /// Checks that the caller may watch the root of `scope`, and subscribes `listener` to its tree.
    pub fn start(
        view: View,
        watcher: Arc<Watcher>,
        scope: Arc<Scope>,
        listener: Listener,
    ) -> Result<Self> {
        let (root, stat) = view.follow(scope.root.as_path())?;
        root.check_content(&stat)?;

        // The kernel watches only a directory that can be read.
        if stat.kind.is_dir() {
            root.open_directory()?;
        } else {
            root.dir.location().open_directory()?;
        }

        // Otherwise the creation of the root just before would look like its replacement.
        watcher.flush();

        let mut watch = Self {
            view,
            cursor: None,
            watcher,
            listener,
            scope,
            root: root.path,
            is_root_in_reach: true,
            root_exists: true,
            anchors: PathSet::new(),
            directories: PathSet::new(),
            unreadable: PathSet::new(),
            own_paths: BTreeSet::new(),
            out_of_reach: PathSet::new(),
            root_file: None,
            started_at: clock_gettime(ClockId::RealtimeCoarse),
            reported_added: PathSet::new(),
            is_complete: true,
        };
        watch.resubscribe()?;
        watch.cursor = None;
        Ok(watch)
    }

    /// Returns whether the whole tree is watched. If not, events cannot be relied on to come.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Brings the watch up to date with a batch of events, and returns the changes to report.
    pub fn process(&mut self, events: Taken<FsEvent>, rules: Option<Rules>) -> Vec<Change> {
        self.view.rules = rules;
        let mut changes = Vec::new();

        let mut needs_rescan = events.lost || !self.is_complete || self.has_gained_reach();
        if !needs_rescan {
            let listing = self.list_changes(events.items, &mut changes);
            needs_rescan = !matches!(listing, Ok(Listing::Complete));
        }
        if needs_rescan {
            changes.push(self.rescan());
        }

        self.cursor = None;
        changes
    }

    /// Returns whether the rules allow a directory that they had kept from being watched.
    fn has_gained_reach(&self) -> bool {
        self.out_of_reach.iter().any(|path| self.is_in_reach(path))
    }

    /// Watches the tree afresh, and returns the change to its root that stands for all others.
    fn rescan(&mut self) -> Change {
        match self.resubscribe() {
            Ok(()) => self.is_complete = true,
            Err(error) => {
                if self.is_complete {
                    tracing::warn!(
                        root = %self.scope.root,
                        %error,
                        "the watch now only says when to look again"
                    );
                }
                self.unwatch_subtree(&self.root.clone());
                self.is_complete = false;
            }
        }

        let kind = if self.root_exists {
            ChangeKind::Updated
        } else {
            ChangeKind::Deleted
        };
        Change::new(self.scope.root.clone(), kind)
    }

    /// Returns the location of `path`. It follows no link, since a directory may have become one.
    fn locate(&mut self, path: &Path) -> Result<Location> {
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            vacant => {
                let root = Dir::root(self.view.guard.as_ref())?;
                vacant.insert(Cursor::new(&root.location()))
            }
        };
        cursor.locate(path.strip_prefix("/").unwrap_or(path))
    }

    /// Describes what is at `path`. Returns `None` if nothing is there, if the reader may not see
    /// it, or if it is neither the root nor in a watched directory.
    fn stat(&mut self, path: &Path) -> Option<Stat> {
        let is_watched = |directory| self.directories.contains(directory);
        if path != self.root && !path.parent().is_some_and(is_watched) {
            return None;
        }
        if !self.is_in_reach(path) {
            return None;
        }

        let location = self.locate(path).ok()?;
        match location.try_stat() {
            Ok(stat) => stat,
            Err(_) => {
                self.remember_if_own(&location);
                None
            }
        }
    }

    /// Remembers a location that was refused, if it was the guard that refused it.
    fn remember_if_own(&mut self, location: &Location) {
        if location.is_own() {
            self.own_paths.insert(location.path.clone());
        }
    }

    /// Returns whether the reader's rules let them hear of `path`.
    fn is_in_reach(&self, path: &Path) -> bool {
        let rules = self.view.rules.as_ref();
        self.is_root_in_reach && rules.is_none_or(|rules| rules.allows(path))
    }

    /// Returns whether `path` is out of the reader's reach, or in one of the daemon's own files
    /// that are closed to them.
    fn is_hidden(&self, path: &Path) -> bool {
        if !self.is_in_reach(path) {
            return true;
        }
        let Some(guard) = &self.view.guard else {
            return false;
        };
        if guard.classify_path(path).is_own() {
            return true;
        }
        path.ancestors()
            .any(|ancestor| self.own_paths.contains(ancestor))
    }
}

impl Drop for TreeWatch {
    fn drop(&mut self) {
        self.unsubscribe_all();
    }
}

/// Removes `top` and every path below it from `paths`, and returns them.
fn take_subtree(paths: &mut PathSet, top: &Path) -> Vec<Arc<Path>> {
    let subtree: Vec<_> = paths
        .range::<Path, _>((Bound::Included(top), Bound::Unbounded))
        .take_while(|path| path.starts_with(top))
        .cloned()
        .collect();

    for path in &subtree {
        paths.remove(path);
    }
    subtree
}
