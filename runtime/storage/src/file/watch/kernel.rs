//! One inotify instance for all watches, and one kernel watch for each directory.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{ModifyKind, RenameMode};
use notify::{
    Config, Event, EventKind, EventKindMask, PathOp, RecommendedWatcher, RecursiveMode,
    WatchPathConfig, Watcher as _,
};
use parking_lot::{Mutex, RwLock};

use super::inode::InodeWatcher;
use crate::file::draft::is_draft;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::Inbox;

/// Directories asked for at a time. Between two lots, other watches get their turn.
const LOT: usize = 512;
/// Each watch keeps its own record of a directory, so their sum is bounded too: by this many times the limit.
const OVERLAP: usize = 5;

/// Something happened to this real path.
#[derive(Clone)]
pub(super) struct FsEvent {
    pub path: PathBuf,
    pub what: Seen,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen {
    Touched,
    Appeared,
    Removed,
    MovedAway,
}

pub(super) type Listener = Arc<Inbox<FsEvent>>;

#[derive(Clone, Copy)]
pub(super) enum Interest {
    /// Whatever is directly in the directory.
    Children,
    /// That one name, seen from its parent.
    Name,
}

impl Interest {
    fn directory(self, path: &Path) -> &Path {
        match self {
            Self::Children => path,
            Self::Name => path.parent().unwrap_or(path),
        }
    }
}

/// Who listens where, for each kind of interest.
type Routes = RwLock<[HashMap<Arc<Path>, Vec<Listener>>; 2]>;

pub(in crate::file) struct Watcher {
    routes: Arc<Routes>,
    /// Never taken by the thread that delivers events, which those who hold it wait for.
    kernel: Mutex<Kernel>,
    limit: usize,
    pub(super) inodes: InodeWatcher,
}

#[derive(Default)]
struct Kernel {
    instance: Option<RecommendedWatcher>,
    holders: HashMap<Arc<Path>, usize>,
    holds: usize,
}

impl Watcher {
    pub fn new(limit: usize) -> Self {
        Self {
            routes: Arc::default(),
            kernel: Mutex::default(),
            limit,
            inodes: InodeWatcher::default(),
        }
    }

    /// Lets what happened before now go to the older watches alone. At a request, `notify` takes the
    /// kernel's events, answers, and then delivers them; so the answer to a second comes after that.
    pub(super) fn pass_old_events(&self) {
        if let Some(instance) = &mut self.kernel.lock().instance {
            (0..2).for_each(|_| _ = instance.update_paths(Vec::new()));
        }
    }

    /// Each path is to be given back with [`Self::ignore`], even after an error.
    pub(super) fn listen(
        &self,
        listener: &Listener,
        interest: Interest,
        paths: &[Arc<Path>],
    ) -> Result<()> {
        let mut outcome = Ok(());
        for lot in paths.chunks(LOT) {
            let mut kernel = self.kernel.lock();
            let mut routes = self.routes.write();
            for path in lot {
                routes[interest as usize]
                    .entry(path.clone())
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push(listener.clone());
                let directory = match interest {
                    Interest::Children => path.clone(),
                    Interest::Name => interest.directory(path).into(),
                };
                *kernel.holders.entry(directory).or_default() += 1;
            }
            drop(routes);
            kernel.holds += lot.len();
            outcome = outcome.and_then(|()| {
                self.ask_kernel(&mut kernel, lot.iter().map(|path| interest.directory(path)))
            });
        }
        outcome
    }

    /// Asks even for a directory that is held already: its name may now be another's.
    fn ask_kernel<'a>(
        &self,
        kernel: &mut Kernel,
        directories: impl Iterator<Item = &'a Path>,
    ) -> Result<()> {
        if kernel.holders.len() > self.limit || kernel.holds / OVERLAP > self.limit {
            let limit = self.limit;
            return Err(Error::failed(format!(
                "more than {limit} directories would be watched, or {OVERLAP} times as many by all watches in sum (limits.watched_directories); exclude some"
            )));
        }
        let instance = match &mut kernel.instance {
            Some(instance) => instance,
            none => {
                let routes = self.routes.clone();
                let config = Config::default().with_event_kinds(EventKindMask::CORE);
                none.insert(
                    RecommendedWatcher::new(move |event| deliver(&routes, event), config)
                        .map_err(refusal)?,
                )
            }
        };
        let config =
            WatchPathConfig::new(RecursiveMode::NonRecursive).with_dereference_symlinks(false);
        let mut pending: Vec<_> = directories
            .map(|path| PathOp::Watch(path.to_owned(), config.clone()))
            .collect();
        while let Err(stopped) = instance.update_paths(pending) {
            // One that is gone is reported by its parent; one that is closed to us cannot be read either.
            if is_exhaustion(&stopped.source) {
                return Err(refusal(stopped.source));
            }
            pending = stopped.remaining;
        }
        Ok(())
    }

    pub(super) fn ignore(&self, listener: &Listener, interest: Interest, paths: &[Arc<Path>]) {
        for lot in paths.chunks(LOT) {
            let mut kernel = self.kernel.lock();
            let mut unheld = Vec::new();
            let mut all_routes = self.routes.write();
            let routes = &mut all_routes[interest as usize];
            for path in lot {
                if let Some(listeners) = routes.get_mut(path) {
                    if let Some(position) = listeners
                        .iter()
                        .position(|other| Arc::ptr_eq(other, listener))
                    {
                        listeners.swap_remove(position);
                    }
                    if listeners.is_empty() {
                        routes.remove(path);
                    }
                }
                let directory = interest.directory(path);
                match kernel.holders.get_mut(directory) {
                    Some(count) if *count > 1 => *count -= 1,
                    _ => unheld.extend(
                        kernel
                            .holders
                            .remove(directory)
                            .map(|_| PathOp::Unwatch(directory.to_owned())),
                    ),
                }
            }
            drop(all_routes);
            kernel.holds = kernel.holds.saturating_sub(lot.len());
            if kernel.holders.is_empty() {
                *kernel = Kernel::default();
                *self.routes.write() = Default::default();
            } else if let Some(instance) = &mut kernel.instance {
                // The kernel has already dropped its watch on a directory that is gone.
                while let Err(stopped) = instance.update_paths(unheld) {
                    unheld = stopped.remaining;
                }
            }
        }
    }
}

fn is_exhaustion(error: &notify::Error) -> bool {
    match &error.kind {
        notify::ErrorKind::MaxFilesWatch => true,
        notify::ErrorKind::Io(error) => error.kind() == std::io::ErrorKind::OutOfMemory,
        _ => false,
    }
}

pub(super) fn refusal(error: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "the kernel refused a watch ({error}); see fs.inotify.max_user_watches and fs.inotify.max_user_instances"
    ))
}

fn deliver(routes: &Routes, event: notify::Result<Event>) {
    let [children, names] = &*routes.read();
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        return children
            .values()
            .chain(names.values())
            .flatten()
            .for_each(|listener| listener.mark_lost());
    };
    let what = match event.kind {
        EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
            Seen::Appeared
        }
        EventKind::Modify(ModifyKind::Name(RenameMode::From)) => Seen::MovedAway,
        // Both of its halves have come already.
        EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
        EventKind::Remove(_) => Seen::Removed,
        _ => Seen::Touched,
    };
    for path in event
        .paths
        .into_iter()
        .filter(|path| !path.file_name().is_some_and(is_draft))
    {
        let of_parent = path.parent().and_then(|parent| children.get(parent));
        for listener in of_parent
            .into_iter()
            .chain(names.get(path.as_path()))
            .flatten()
        {
            listener.push(
                FsEvent {
                    path: path.clone(),
                    what,
                },
                path.as_os_str().len(),
            );
        }
    }
}
