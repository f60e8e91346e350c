//! Keeps a watch subscribed to the anchors of its root, and to the directories of its tree.
//!
//! A directory is listed only once it is watched. So whatever is made in it shows up in the
//! listing, or as an event, or as both, and nothing falls between the two.

use std::io;
use std::mem;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Error, ErrorKind, Result};
use rustix::fs::OFlags;

use super::{PathSet, TreeWatch, take_subtree};
use crate::file::draft::is_draft;
use crate::file::path::Dir;
use crate::file::watch::anchor::find_anchors;
use crate::file::watch::watcher::{Interest, watch_refused};

/// The most times that the anchors are watched anew because they changed meanwhile. Without a
/// bound, a program that keeps renaming them would hold the thread for ever.
const MAX_ANCHOR_ATTEMPTS: usize = 8;

/// The most directories that a watch remembers as out of reach, since each batch judges them all
/// again. One more that comes into reach is watched only from its own next event.
const MAX_OUT_OF_REACH: usize = 1024;

impl TreeWatch {
    /// Watches the anchors and the whole tree afresh.
    pub(super) fn resubscribe(&mut self) -> Result<()> {
        self.unwatch_subtree(&self.root.clone());
        self.own_paths.clear();
        self.watch_anchors()?;

        let root = self.root.clone();
        self.root_exists = self.stat(&root).is_some();
        self.watch_subtree(&root, &mut |_| {})
    }

    pub(super) fn unsubscribe_all(&mut self) {
        self.unwatch_subtree(Path::new("/"));
        let anchors = mem::take(&mut self.anchors);
        self.unwatch_anchors(anchors);
    }

    /// Watches the names that lead to the root at present, and updates the root's real path.
    ///
    /// A name that is made before its parent is watched would be missed. So this repeats until the
    /// anchors are the same after subscribing as they were before.
    pub(super) fn watch_anchors(&mut self) -> Result<()> {
        let root = self.scope.root.as_path();

        for _ in 0..MAX_ANCHOR_ATTEMPTS {
            let old_anchors = mem::replace(&mut self.anchors, find_anchors(&self.view, root));
            let new_anchors = Vec::from_iter(self.anchors.iter().cloned());

            // The new subscriptions come first, so that an anchor in both sets is never unwatched.
            let subscribed = self
                .watcher
                .subscribe(&self.listener, Interest::Name, &new_anchors);
            self.unwatch_anchors(old_anchors);
            subscribed?;

            let real_root = self.view.real_path(root);
            self.is_root_in_reach = real_root.is_ok();
            if let Ok(real_root) = real_root {
                self.root = real_root;
            }
            if self.anchors == find_anchors(&self.view, root) {
                return Ok(());
            }
        }
        Err(Error::failed("the way to the root keeps changing"))
    }

    fn unwatch_anchors(&self, anchors: PathSet) {
        let anchors = Vec::from_iter(anchors);
        self.watcher
            .unsubscribe(&self.listener, Interest::Name, &anchors);
    }

    /// Watches `top`, if it is a directory, and the directories below it, one level at a time. It
    /// calls `on_entry` with each path that it finds in them.
    pub(super) fn watch_subtree(
        &mut self,
        top: &Path,
        on_entry: &mut dyn FnMut(&Path),
    ) -> Result<()> {
        let stat = self.stat(top);
        if top == self.root {
            self.root_file = None;
            if stat.is_some_and(|stat| stat.kind.is_file()) {
                self.watch_root_file()?;
            }
        }

        let is_directory = stat.is_some_and(|stat| stat.kind.is_dir());
        if !is_directory || !self.should_watch(top) {
            return Ok(());
        }

        let mut level = vec![Arc::from(top)];
        while !level.is_empty() {
            self.directories.extend(level.iter().cloned());
            self.watcher
                .subscribe(&self.listener, Interest::Children, &level)?;

            let mut next_level = Vec::new();
            for path in level {
                self.list_directory(&path, on_entry, &mut next_level)?;
            }
            level = next_level;
        }
        Ok(())
    }

    /// Stops watching `top` and all below it. Returns whether any directory there was watched.
    pub(super) fn unwatch_subtree(&mut self, top: &Path) -> bool {
        take_subtree(&mut self.unreadable, top);
        take_subtree(&mut self.out_of_reach, top);
        let directories = take_subtree(&mut self.directories, top);
        self.watcher
            .unsubscribe(&self.listener, Interest::Children, &directories);
        !directories.is_empty()
    }

    /// Returns whether the watch covers `directory`, and is not subscribed to it yet.
    fn should_watch(&self, directory: &Path) -> bool {
        if self.is_hidden(directory) || self.directories.contains(directory) {
            return false;
        }
        if directory == self.root {
            return true;
        }

        match directory.strip_prefix(&self.root) {
            Ok(relative_path) => self.scope.recursive && !self.scope.filter.prunes(relative_path),
            Err(_) => false,
        }
    }

    /// Calls `on_entry` with each path in a watched directory, and adds the subdirectories that
    /// should be watched to `next_level`.
    fn list_directory(
        &mut self,
        path: &Arc<Path>,
        on_entry: &mut dyn FnMut(&Path),
        next_level: &mut Vec<Arc<Path>>,
    ) -> Result<()> {
        let Some(directory) = self.open_watched(path)? else {
            return Ok(());
        };

        let listed = directory.for_each_entry(|name, listed_type| {
            if is_draft(name) {
                return Ok(());
            }
            let child = path.join(name);
            let is_directory = directory.is_subdirectory(name, listed_type);
            if !self.is_in_reach(&child) {
                if is_directory {
                    self.remember_out_of_reach(&child);
                }
                return Ok(());
            }

            on_entry(&child);
            if is_directory && self.should_watch(&child) {
                next_level.push(child.into());
            }
            Ok(())
        });

        // A directory that is removed while it is listed is reported by its parent.
        Error::optional(listed)?;
        Ok(())
    }

    /// Remembers a directory that is to be watched if the rules come to allow it.
    pub(super) fn remember_out_of_reach(&mut self, directory: &Path) {
        if self.scope.recursive && self.out_of_reach.len() < MAX_OUT_OF_REACH {
            self.out_of_reach.insert(directory.into());
        }
    }

    /// Opens a watched directory. Returns `None` if it has gone, or is closed to this reader.
    fn open_watched(&mut self, path: &Arc<Path>) -> Result<Option<Arc<Dir>>> {
        let error = match self.open_directory(path) {
            Ok(directory) => {
                self.remember_own_below(path, &directory);
                return Ok(Some(directory));
            }
            Err(error) => error,
        };

        if self.own_paths.contains(&**path) {
            self.unwatch_subtree(path);
        } else if error.is(ErrorKind::Denied) || error.is(ErrorKind::NotFound) {
            self.unreadable.insert(path.clone());
        } else {
            return Err(error);
        }
        Ok(None)
    }

    fn open_directory(&mut self, path: &Path) -> Result<Arc<Dir>> {
        let location = self.locate(path)?;
        let opened = location.open_directory();
        if opened.is_err() {
            self.remember_if_own(&location);
        }
        opened
    }

    /// Remembers where `directory` shows own files. In a second mount, their paths do not tell.
    fn remember_own_below(&mut self, path: &Path, directory: &Dir) {
        let Some(guard) = &self.view.guard else {
            return;
        };
        for relative_path in guard.own_paths_below(&directory.classification) {
            self.own_paths.insert(path.join(relative_path));
        }
    }

    /// Watches the inode of a root that is a file. One that has gone, or cannot be read, is still
    /// watched through its directory.
    fn watch_root_file(&mut self) -> Result<()> {
        // The inode would tell of a write through another of its names, which may be out of reach.
        if self.view.rules.is_some() && self.view.guard.is_some() {
            return Ok(());
        }

        let root = self.root.clone();
        let Ok(location) = self.locate(&root) else {
            return Ok(());
        };
        let Ok((file, _)) = location.open_file(OFlags::PATH) else {
            return Ok(());
        };

        let inodes = &self.watcher.inodes;
        match inodes.watch(&file, root, self.listener.clone()) {
            Ok(watch) => self.root_file = Some(watch),
            Err(error) => match error.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound => {}
                _ => return Err(watch_refused(error)),
            },
        }
        Ok(())
    }
}
