//! The kernel's watches on directories, which all watches on `file:` share.
//!
//! There is one inotify instance, run by `notify`, and one kernel watch for each directory however
//! many listeners want it. Every method here may block.
//!
//! # Lock order
//!
//! `kernel` comes before `routes`, and `routes` before a listener's inbox. A request to `notify`
//! is made with `kernel` held, and waits for `notify`'s thread. That thread takes `routes` to
//! deliver an event. So it must never take `kernel`, and `routes` must never be held during a
//! request.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::io;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use notify::event::{ModifyKind, RenameMode};
use notify::{
    Config, Event, EventKind, EventKindMask, PathOp, RecommendedWatcher, RecursiveMode,
    WatchPathConfig, Watcher as _,
};
use parking_lot::{Mutex, RwLock};

use super::event::{FsEventKind, Listener, send_event};
use super::inode::InodeWatcher;
use crate::file::draft::is_draft;

/// The most paths that are added or removed under one lock, so that a large tree does not keep
/// other watches waiting.
const BATCH_SIZE: usize = 512;

/// The most subscriptions in all, as a multiple of the limit on directories. Listeners share the
/// kernel's watch on a directory, but each keeps a record of its own, so those need a bound too.
const MAX_OVERLAP: usize = 5;

/// Which events a subscription to a path asks for.
#[derive(Clone, Copy)]
pub(super) enum Interest {
    /// The events of whatever is directly in that directory.
    Children,
    /// The events of that one name, as its parent reports them.
    Name,
}

/// Delivers the kernel's events to the listeners that have subscribed to them.
pub(in crate::file) struct Watcher {
    routes: Arc<RwLock<Routes>>,
    kernel: Mutex<KernelWatches>,
    max_directories: usize,
    pub(super) inodes: InodeWatcher,
}

/// The listeners of each real path.
type ListenersByPath = HashMap<Arc<Path>, Vec<Listener>>;

/// Who has subscribed to what, for each [`Interest`].
#[derive(Default)]
struct Routes {
    children: ListenersByPath,
    names: ListenersByPath,
}

/// The inotify instance, and the directories that it is to watch.
#[derive(Default)]
struct KernelWatches {
    /// The instance lives only while there is a directory to watch.
    instance: Option<RecommendedWatcher>,
    /// The number of subscriptions that need each directory.
    directories: HashMap<Arc<Path>, usize>,
    /// The number of subscriptions in all.
    subscriptions: usize,
}

impl Interest {
    /// Returns the directory that the kernel must watch for this interest in `path`.
    fn directory(self, path: &Path) -> &Path {
        match self {
            Self::Children => path,
            Self::Name => path.parent().unwrap_or(path),
        }
    }
}

impl Watcher {
    pub fn new(max_directories: usize) -> Self {
        Self {
            routes: Arc::default(),
            kernel: Mutex::default(),
            max_directories,
            inodes: InodeWatcher::default(),
        }
    }

    /// Delivers every event that has happened so far, so that a new listener gets none of them.
    ///
    /// At a request, `notify` takes the kernel's events, answers, and only then delivers them. So
    /// it takes two empty requests: the answer to the second comes after that delivery.
    pub(super) fn flush(&self) {
        let mut kernel = self.kernel.lock();
        if let Some(instance) = &mut kernel.instance {
            let _ = instance.update_paths(Vec::new());
            let _ = instance.update_paths(Vec::new());
        }
    }

    /// Subscribes `listener` to each of `paths`.
    ///
    /// All of them are recorded even after an error, so the caller must always pass all of them to
    /// [`Self::unsubscribe`] later.
    pub(super) fn subscribe(
        &self,
        listener: &Listener,
        interest: Interest,
        paths: &[Arc<Path>],
    ) -> Result<()> {
        let mut result = Ok(());
        for batch in paths.chunks(BATCH_SIZE) {
            let mut kernel = self.kernel.lock();

            let mut routes = self.routes.write();
            for path in batch {
                routes.add(interest, path, listener);
                kernel.retain_directory(interest, path);
            }
            drop(routes);
            kernel.subscriptions += batch.len();

            if result.is_ok() {
                result = self.add_watches(&mut kernel, interest, batch);
            }
        }
        result
    }

    /// Ends subscriptions, and the kernel's watch on each directory that nobody needs any more.
    pub(super) fn unsubscribe(&self, listener: &Listener, interest: Interest, paths: &[Arc<Path>]) {
        for batch in paths.chunks(BATCH_SIZE) {
            let mut kernel = self.kernel.lock();
            let mut removals = Vec::new();

            let mut routes = self.routes.write();
            for path in batch {
                routes.remove(interest, path, listener);

                let directory = interest.directory(path);
                let was_last = kernel.release_directory(directory);
                if was_last {
                    removals.push(PathOp::Unwatch(directory.to_owned()));
                }
            }
            drop(routes);
            kernel.subscriptions = kernel.subscriptions.saturating_sub(batch.len());

            if kernel.directories.is_empty() {
                // This ends the instance, and frees the memory of the emptied maps.
                *kernel = KernelWatches::default();
                *self.routes.write() = Routes::default();
            } else {
                kernel.remove_watches(removals);
            }
        }
    }

    /// Asks the kernel to watch the directories that `paths` need.
    ///
    /// It asks even for one that is watched already, since that path may lead to another directory
    /// by now.
    fn add_watches(
        &self,
        kernel: &mut KernelWatches,
        interest: Interest,
        paths: &[Arc<Path>],
    ) -> Result<()> {
        self.check_limit(kernel)?;
        let instance = match &mut kernel.instance {
            Some(instance) => instance,
            vacant => vacant.insert(self.start_instance()?),
        };

        let config =
            WatchPathConfig::new(RecursiveMode::NonRecursive).with_dereference_symlinks(false);
        let mut pending: Vec<_> = paths
            .iter()
            .map(|path| PathOp::Watch(interest.directory(path).to_owned(), config.clone()))
            .collect();

        while let Err(failure) = instance.update_paths(pending) {
            if is_out_of_resources(&failure.source) {
                return Err(watch_refused(failure.source));
            }
            // Any other failure skips one directory. If it is gone, its parent reports that. If it
            // is closed to the daemon, it could not be listed either.
            pending = failure.remaining;
        }
        Ok(())
    }

    fn check_limit(&self, kernel: &KernelWatches) -> Result<()> {
        let limit = self.max_directories;
        if kernel.directories.len() > limit || kernel.subscriptions / MAX_OVERLAP > limit {
            return Err(Error::failed(format!(
                "more than {limit} directories would be watched, or {MAX_OVERLAP} times as many \
                 by all watches in sum (limits.watched_directories); exclude some"
            )));
        }
        Ok(())
    }

    fn start_instance(&self) -> Result<RecommendedWatcher> {
        let routes = self.routes.clone();
        let on_event = move |event| routes.read().deliver(event);
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        RecommendedWatcher::new(on_event, config).map_err(watch_refused)
    }
}

impl KernelWatches {
    /// Counts one more subscription that needs the directory for `path`.
    fn retain_directory(&mut self, interest: Interest, path: &Arc<Path>) {
        let directory = match interest {
            // Sharing the path saves an allocation for each directory of a tree.
            Interest::Children => path.clone(),
            Interest::Name => interest.directory(path).into(),
        };
        *self.directories.entry(directory).or_default() += 1;
    }

    /// Counts one subscription fewer for `directory`. Returns whether that was the last.
    fn release_directory(&mut self, directory: &Path) -> bool {
        let Some(count) = self.directories.get_mut(directory) else {
            return false;
        };
        if *count > 1 {
            *count -= 1;
            return false;
        }
        self.directories.remove(directory);
        true
    }

    fn remove_watches(&mut self, mut removals: Vec<PathOp>) {
        let Some(instance) = &mut self.instance else {
            return;
        };
        // A removal fails if the directory is gone, since the kernel has then dropped the watch.
        while let Err(failure) = instance.update_paths(removals) {
            removals = failure.remaining;
        }
    }
}

impl Routes {
    fn table_mut(&mut self, interest: Interest) -> &mut ListenersByPath {
        match interest {
            Interest::Children => &mut self.children,
            Interest::Name => &mut self.names,
        }
    }

    fn add(&mut self, interest: Interest, path: &Arc<Path>, listener: &Listener) {
        // Most paths have one listener, and a plain `push` would make room for four.
        self.table_mut(interest)
            .entry(path.clone())
            .or_insert_with(|| Vec::with_capacity(1))
            .push(listener.clone());
    }

    /// Removes one subscription. A listener that has subscribed twice keeps the other.
    fn remove(&mut self, interest: Interest, path: &Path, listener: &Listener) {
        let table = self.table_mut(interest);
        let Some(listeners) = table.get_mut(path) else {
            return;
        };

        let is_same = |other: &Listener| Arc::ptr_eq(other, listener);
        if let Some(index) = listeners.iter().position(is_same) {
            listeners.swap_remove(index);
        }
        if listeners.is_empty() {
            table.remove(path);
        }
    }

    /// Passes an event on to its listeners. This runs on `notify`'s thread.
    fn deliver(&self, event: notify::Result<Event>) {
        let event = match event {
            Ok(event) if !event.need_rescan() => event,
            _ => {
                self.mark_all_lost();
                return;
            }
        };
        let Some(kind) = event_kind(event.kind) else {
            return;
        };

        for path in &event.paths {
            if path.file_name().is_some_and(is_draft) {
                continue;
            }
            for listener in self.listeners_of(path) {
                send_event(listener, path, kind);
            }
        }
    }

    /// Returns those who listen to the children of the parent of `path`, or to that very name.
    fn listeners_of(&self, path: &Path) -> impl Iterator<Item = &Listener> {
        let of_parent = path.parent().and_then(|parent| self.children.get(parent));
        let of_name = self.names.get(path);
        of_parent.into_iter().chain(of_name).flatten()
    }

    /// Tells every listener that it may have missed events.
    fn mark_all_lost(&self) {
        for listener in self.children.values().chain(self.names.values()).flatten() {
            listener.mark_lost();
        }
    }
}

/// Translates the kind of an event. Returns `None` for one that says nothing new.
fn event_kind(kind: EventKind) -> Option<FsEventKind> {
    match kind {
        EventKind::Create(_) => Some(FsEventKind::Appeared),
        EventKind::Remove(_) => Some(FsEventKind::Removed),
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => Some(FsEventKind::Appeared),
        EventKind::Modify(ModifyKind::Name(RenameMode::From)) => Some(FsEventKind::MovedAway),
        // Each half of the rename has already come as an event of its own.
        EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => None,
        _ => Some(FsEventKind::Modified),
    }
}

fn is_out_of_resources(error: &notify::Error) -> bool {
    match &error.kind {
        notify::ErrorKind::MaxFilesWatch => true,
        notify::ErrorKind::Io(error) => error.kind() == io::ErrorKind::OutOfMemory,
        _ => false,
    }
}

/// Returns the error for a watch or an inotify instance that the kernel would not give.
pub(super) fn watch_refused(error: impl StdError + Send + Sync + 'static) -> Error {
    let message = format!(
        "the kernel refused a watch ({error}); see fs.inotify.max_user_watches and \
         fs.inotify.max_user_instances"
    );
    Error::failed(message).with_source(error)
}
