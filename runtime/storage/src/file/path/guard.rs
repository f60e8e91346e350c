//! Recognises the daemon's own files, however they are reached.
//!
//! Each own path is a route: a list of names from the root. A walk carries a [`Standing`], which
//! says how far along which routes it is, and updates it at each step from three kinds of evidence:
//!
//! - The name that it takes. This covers an own file that is replaced, or does not exist yet.
//! - The device and inode that it finds. This covers a second mount of any directory on a route.
//! - The source of a mount that it enters. This covers a second mount of something deep inside.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::mounts::Mounts;
use super::stat::{FileId, Stat};
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Result};

pub(in crate::file) struct Guard {
    own: OwnFiles,
    routes: Vec<Route>,
    /// The directories on the routes, as they were at the start.
    landmarks: HashMap<FileId, Landmark>,
    mounts: Mounts,
}

struct Route {
    names: Vec<OsString>,
    end: End,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// It is closed, with all that is below it.
    Closed,
    /// It is a link to an own file, which may be followed but not replaced.
    Link,
    /// It is `/proc`, where the directories of this process are closed.
    Processes,
}

struct Landmark {
    standing: Standing,
    /// While this is open, no new directory can get the same inode.
    _held: OwnedFd,
}

/// How a file stands to the daemon's own.
#[derive(Clone, Default)]
pub(in crate::file) struct Standing {
    is_own: bool,
    on_routes: Vec<Progress>,
}

#[derive(Clone, Copy, PartialEq)]
struct Progress {
    route: usize,
    names_taken: usize,
}

impl Standing {
    /// Whether it is one of the daemon's own files, or inside one.
    pub fn is_own(&self) -> bool {
        self.is_own
    }

    /// Whether moving or removing it would take one of the daemon's own files along.
    pub fn holds_own(&self) -> bool {
        self.is_own || !self.on_routes.is_empty()
    }

    fn merge(&mut self, other: &Self) {
        self.is_own |= other.is_own;
        for progress in &other.on_routes {
            if !self.on_routes.contains(progress) {
                self.on_routes.push(*progress);
            }
        }
    }
}

impl Guard {
    /// It blocks.
    pub fn new(mut own: OwnFiles) -> Self {
        let mounts = Mounts::open();
        // An own file may itself be a bind mount, as in a container, and its source is then the same file.
        own.add_other_paths(|path| mounts.sources_of(path));
        let ends = own.paths().map(|path| (path, End::Closed));
        let ends = ends
            .chain(own.links().map(|path| (path, End::Link)))
            .chain([(Path::new("/proc"), End::Processes)]);
        let routes = ends.map(|(path, end)| Route {
            names: path.iter().skip(1).map(Into::into).collect(),
            end,
        });
        let mut guard = Self {
            routes: routes.collect(),
            own,
            landmarks: HashMap::new(),
            mounts,
        };
        guard.landmarks = guard.find_landmarks();
        guard
    }

    fn find_landmarks(&self) -> HashMap<FileId, Landmark> {
        let mut landmarks = HashMap::new();
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        for directory in self
            .own
            .paths()
            .chain(self.own.links())
            .flat_map(Path::ancestors)
        {
            let Ok(held) = rustix::fs::open(directory, flags, Mode::empty()) else {
                continue;
            };
            let Ok(stat) = Stat::of(&held) else { continue };
            let landmark = landmarks.entry(stat.id).or_insert(Landmark {
                standing: Standing::default(),
                _held: held,
            });
            landmark.standing.merge(&self.by_path(directory));
        }
        landmarks
    }

    /// Judges an absolute path by its names alone.
    pub fn by_path(&self, path: &Path) -> Standing {
        let root = Standing {
            is_own: self.routes.iter().any(|route| route.names.is_empty()),
            on_routes: (0..self.routes.len())
                .map(|route| Progress {
                    route,
                    names_taken: 0,
                })
                .collect(),
        };
        path.iter()
            .skip(1)
            .fold(root, |standing, name| self.by_name(&standing, name))
    }

    /// Judges a name in a directory, before anything is known of what it names.
    pub fn by_name(&self, parent: &Standing, name: &OsStr) -> Standing {
        let mut standing = Standing {
            is_own: parent.is_own,
            on_routes: Vec::new(),
        };
        for progress in &parent.on_routes {
            let route = &self.routes[progress.route];
            match route.names.get(progress.names_taken) {
                Some(next) if next == name => {
                    let names_taken = progress.names_taken + 1;
                    standing.is_own |= names_taken == route.names.len() && route.end == End::Closed;
                    standing.on_routes.push(Progress {
                        names_taken,
                        ..*progress
                    });
                }
                // Each of a process's threads has a directory that shows the same memory.
                None if route.end == End::Processes => {
                    standing.is_own |= Path::new("/proc/self/task").join(name).exists();
                }
                _ => {}
            }
        }
        standing
    }

    /// Like [`Self::by_name`], but asks the directory itself. The `/proc` of another namespace knows
    /// this process by another number.
    pub fn by_name_in(&self, directory: impl AsFd, parent: &Standing, name: &OsStr) -> Standing {
        let mut standing = self.by_name(parent, name);
        let is_at_processes = |progress: &Progress| {
            let route = &self.routes[progress.route];
            route.end == End::Processes && progress.names_taken == route.names.len()
        };
        if parent.on_routes.iter().any(is_at_processes) {
            standing.is_own |=
                Stat::at(directory, Path::new("self/task").join(name).as_os_str()).is_ok();
        }
        standing
    }

    /// Adds what the file's identity says to what its name said.
    pub fn by_identity(&self, by_name: &Standing, file: &Stat, parent: &Stat) -> Result<Standing> {
        let mut standing = by_name.clone();
        if let Some(landmark) = self.landmarks.get(&file.id) {
            standing.merge(&landmark.standing);
        }
        if file.mount != parent.mount {
            for path in self
                .mounts
                .other_paths_to(file.mount)
                .map_err(unreadable_mounts)?
            {
                standing.merge(&self.by_path(&path));
            }
        }
        Ok(standing)
    }

    pub fn is_hard_link_to_own(&self, file: &Stat) -> bool {
        file.kind.is_file() && file.links > 1 && self.own.has_inode(file.id.device, file.id.inode)
    }

    /// The own files below a directory that stands so, relative to it.
    pub fn own_below(&self, directory: &Standing) -> Vec<PathBuf> {
        let routes = directory
            .on_routes
            .iter()
            .map(|progress| (&self.routes[progress.route], progress.names_taken));
        let closed = routes.filter(|(route, _)| route.end == End::Closed);
        closed
            .map(|(route, names_taken)| route.names[names_taken..].iter().collect())
            .collect()
    }

    pub fn mount_points_below(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        self.mounts
            .points_below(directory)
            .map_err(unreadable_mounts)
    }
}

fn unreadable_mounts(error: std::io::Error) -> Error {
    Error::failed(format!("the table of mounts cannot be read: {error}"))
}
