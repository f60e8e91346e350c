//! Recognises the daemon's own files, however they are reached.
//!
//! The guard knows each protected path as a list of names from the root. A walk carries a
//! [`Classification`], which says how many names of which of those paths it has matched so far.
//! Each step updates it from three kinds of evidence:
//!
//! - The name that the step takes. This covers an own file that is replaced, or does not exist yet.
//! - The device and inode that it finds. This covers a second mount of any directory on a
//!   protected path.
//! - The source of a mount that it enters. This covers a second mount of something deep inside an
//!   own directory.
//!
//! A hard link shows none of these, and is checked apart by [`Guard::is_hard_link_to_own`].

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Result};
use rustix::fs::{Mode, OFlags, open};

use super::mounts::Mounts;
use super::{FileId, Stat};

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Tells the daemon's own files, which no person may reach, from all others.
pub(in crate::file) struct Guard {
    /// A new config can bring a new guard, for which nothing holds that another has found.
    pub id: u64,
    own: OwnFiles,
    protected_paths: Vec<ProtectedPath>,
    /// The directories on the paths of the own files and their links, as they were at the start.
    pinned_directories: HashMap<FileId, PinnedDirectory>,
    mounts: Mounts,
}

/// An absolute path that the guard protects.
struct ProtectedPath {
    /// The names of the path, from the root down.
    names: Vec<OsString>,
    protection: Protection,
}

/// How the end of a [`ProtectedPath`] is protected.
#[derive(Clone, Copy, PartialEq)]
enum Protection {
    /// It is closed, with all that is below it.
    Closed,
    /// It is a link to an own file, which may be followed but not replaced.
    Link,
    /// It is `/proc`, where the directories of this process are closed.
    Proc,
}

/// A directory that the guard knows by its device and inode.
struct PinnedDirectory {
    classification: Classification,
    /// While this is open, no new directory can get the same inode.
    _descriptor: OwnedFd,
}

/// How a file relates to the daemon's own. The default is that it has nothing to do with them.
#[derive(Clone, Default)]
pub(in crate::file) struct Classification {
    is_own: bool,
    /// The protected paths that lead to this file or through it.
    matches: Vec<PrefixMatch>,
}

/// How much of one protected path a walk has matched.
#[derive(Clone, Copy, PartialEq)]
struct PrefixMatch {
    /// An index into [`Guard::protected_paths`].
    path_index: usize,
    matched_names: usize,
}

impl ProtectedPath {
    fn new(path: &Path, protection: Protection) -> Self {
        Self {
            names: names_from_root(path).map(OsString::from).collect(),
            protection,
        }
    }
}

impl Classification {
    /// Returns whether the file is one of the daemon's own, or is inside one.
    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// Returns whether moving or removing the file would take one of the daemon's own along.
    pub fn holds_own(&self) -> bool {
        self.is_own || !self.matches.is_empty()
    }

    /// Adds what another piece of evidence says of the same file.
    fn merge(&mut self, other: &Self) {
        self.is_own |= other.is_own;
        for prefix in &other.matches {
            if !self.matches.contains(prefix) {
                self.matches.push(*prefix);
            }
        }
    }
}

impl Guard {
    /// Returns a guard for `own`. This blocks.
    pub fn new(mut own: OwnFiles) -> Self {
        let mounts = Mounts::open();
        // An own file may itself be a bind mount, as in a container. Its source is then the same
        // file, and needs the same protection.
        own.add_aliases(|path| mounts.sources_of(path));

        let mut protected_paths = Vec::new();
        for path in own.paths() {
            protected_paths.push(ProtectedPath::new(path, Protection::Closed));
        }
        for link in own.links() {
            protected_paths.push(ProtectedPath::new(link, Protection::Link));
        }
        protected_paths.push(ProtectedPath::new(Path::new("/proc"), Protection::Proc));

        let mut guard = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            own,
            protected_paths,
            pinned_directories: HashMap::new(),
            mounts,
        };
        guard.pinned_directories = guard.pin_directories();
        guard
    }

    /// Opens each directory that exists on the path of an own file or of a link to one.
    fn pin_directories(&self) -> HashMap<FileId, PinnedDirectory> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let paths = self.own.paths().chain(self.own.links());

        let mut directories = HashMap::new();
        for path in paths.flat_map(Path::ancestors) {
            let Ok(descriptor) = open(path, flags, Mode::empty()) else {
                continue;
            };
            let Ok(stat) = Stat::of(&descriptor) else {
                continue;
            };

            let pinned = directories.entry(stat.id).or_insert(PinnedDirectory {
                classification: Classification::default(),
                _descriptor: descriptor,
            });
            pinned.classification.merge(&self.classify_path(path));
        }
        directories
    }

    /// Classifies an absolute path by its names alone.
    pub fn classify_path(&self, path: &Path) -> Classification {
        let mut classification = self.classify_root();
        for name in names_from_root(path) {
            classification = self.classify_name(&classification, name);
        }
        classification
    }

    /// Classifies `/`, through which every protected path leads.
    fn classify_root(&self) -> Classification {
        let paths = &self.protected_paths;
        let empty_match = |path_index| PrefixMatch {
            path_index,
            matched_names: 0,
        };
        Classification {
            is_own: paths.iter().any(|path| path.names.is_empty()),
            matches: (0..paths.len()).map(empty_match).collect(),
        }
    }

    /// Classifies a name in the directory `parent`, before anything is known of what it names.
    pub fn classify_name(&self, parent: &Classification, name: &OsStr) -> Classification {
        let mut child = Classification {
            is_own: parent.is_own,
            matches: Vec::new(),
        };

        for prefix in &parent.matches {
            let path = &self.protected_paths[prefix.path_index];
            match &path.names[prefix.matched_names..] {
                [next, rest @ ..] if next == name => {
                    child.is_own |= rest.is_empty() && path.protection == Protection::Closed;
                    child.matches.push(PrefixMatch {
                        path_index: prefix.path_index,
                        matched_names: prefix.matched_names + 1,
                    });
                }
                // Each thread of this process has a directory in `/proc` that shows its memory.
                [] if path.protection == Protection::Proc => {
                    child.is_own |= Path::new("/proc/self/task").join(name).exists();
                }
                _ => {}
            }
        }
        child
    }

    /// Does what [`Self::classify_name`] does, and in `/proc` asks the open `directory` too. The
    /// `/proc` of another namespace knows this process by another number.
    pub fn classify_name_in(
        &self,
        directory: impl AsFd,
        parent: &Classification,
        name: &OsStr,
    ) -> Classification {
        let mut child = self.classify_name(parent, name);
        if self.is_proc(parent) {
            let thread = Path::new("self/task").join(name);
            child.is_own |= Stat::at(directory, thread.as_os_str()).is_ok();
        }
        child
    }

    fn is_proc(&self, directory: &Classification) -> bool {
        directory.matches.iter().any(|prefix| {
            let path = &self.protected_paths[prefix.path_index];
            path.protection == Protection::Proc && prefix.matched_names == path.names.len()
        })
    }

    /// Adds what the inode and the mount of `file` say to what its name said.
    pub fn classify_file(
        &self,
        by_name: &Classification,
        file: &Stat,
        parent: &Stat,
    ) -> Result<Classification> {
        let mut classification = by_name.clone();

        if let Some(pinned) = self.pinned_directories.get(&file.id) {
            classification.merge(&pinned.classification);
        }

        let is_mount_point = file.mount != parent.mount;
        if is_mount_point {
            let other_paths = self.mounts.other_paths_to(file.mount);
            for path in other_paths.map_err(unreadable_mounts)? {
                classification.merge(&self.classify_path(&path));
            }
        }
        Ok(classification)
    }

    /// Returns whether `file` is another name of an own file, or of a file directly inside an own
    /// directory.
    pub fn is_hard_link_to_own(&self, file: &Stat) -> bool {
        file.kind.is_file() && file.links > 1 && self.own.has_inode(file.id.device, file.id.inode)
    }

    /// Returns the paths of the own files below `directory`, relative to it.
    pub fn own_paths_below(&self, directory: &Classification) -> Vec<PathBuf> {
        let mut relative_paths = Vec::new();
        for prefix in &directory.matches {
            let path = &self.protected_paths[prefix.path_index];
            if path.protection == Protection::Closed {
                relative_paths.push(path.names[prefix.matched_names..].iter().collect());
            }
        }
        relative_paths
    }

    /// Returns the mount points at or below `directory`.
    pub fn mount_points_below(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        self.mounts
            .points_below(directory)
            .map_err(unreadable_mounts)
    }
}

/// Returns the names of an absolute path, without its leading `/`.
fn names_from_root(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.iter().skip(1)
}

/// Returns the refusal of a path that the guard has closed.
pub(super) fn own_file_denial(path: &Path) -> Error {
    let path = path.display();
    Error::denied(format!(
        "{path} is, or holds, one of the daemon's own files"
    ))
}

fn unreadable_mounts(error: io::Error) -> Error {
    Error::failed(format!("the table of mounts cannot be read: {error}")).with_source(error)
}
