//! Walks an absolute path on behalf of one caller.
//!
//! The walk reads each symbolic link itself, so that the guard sees every name of the link's
//! target. After a link or a `..` it starts again from the root, with the rewritten path.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, ErrorKind, Result};
use rustix::io::Errno;

use super::{Dir, Guard, Location, Stat};

/// The most links that one path may lead through. The kernel has the same limit.
pub(in crate::file) const MAX_LINKS: usize = 40;

/// The most names that one walk may look up. Each link and each `..` starts the walk again from
/// the root, so the length of the path alone does not bound the work.
const MAX_STEPS: usize = 16 * 1024;

/// The disk as one caller may see it.
#[derive(Clone)]
pub(in crate::file) struct View {
    /// This is `None` for the operator, to whom nothing is closed.
    pub guard: Option<Arc<Guard>>,
}

impl View {
    /// Returns the view in which nothing is closed.
    pub fn unguarded() -> Self {
        Self { guard: None }
    }

    /// Returns what is at the absolute `path`, after following every link.
    pub fn follow(&self, path: &Path) -> Result<(Location, Stat)> {
        let mut current = path.to_owned();
        let mut links = 0;
        let mut steps = 0;

        'restart: loop {
            let (mut dir, rest) = self.start(&current)?;
            let mut components = rest.components();

            while let Some(component) = components.next() {
                steps += 1;
                if links > MAX_LINKS || steps > MAX_STEPS {
                    return Err(Error::io(path.display(), Errno::LOOP));
                }

                let remaining = components.as_path();
                let Component::Normal(name) = component else {
                    let relative_path = Path::new(&component).join(remaining);
                    current = join_to_real_path(&dir.path, &relative_path);
                    continue 'restart;
                };

                let location = dir.locate(name)?;
                let Some(stat) = location.try_stat()? else {
                    return Err(Error::io(path.display(), Errno::NOENT));
                };
                if stat.kind.is_symlink() {
                    links += 1;
                    let target = location.read_link()?.join(remaining);
                    current = join_to_real_path(&dir.path, &target);
                    continue 'restart;
                }

                if remaining.as_os_str().is_empty() {
                    return Ok((location, stat));
                }
                dir = location.enter()?;
            }

            return Ok((dir.location(), dir.stat));
        }
    }

    /// Returns the location of the last name of `path`, which need not exist. Links are followed
    /// only as far as its parent.
    pub fn locate(&self, path: &Path) -> Result<Location> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Error::denied("the root directory cannot be changed"));
        };
        let (parent, _) = self.follow(parent)?;
        parent.enter()?.locate(name)
    }

    /// Returns the directory in which a walk begins, and the rest of `path` from there.
    fn start<'a>(&self, path: &'a Path) -> Result<(Arc<Dir>, &'a Path)> {
        // Without a guard there is nothing to check, so one system call can open the parent.
        if self.guard.is_none()
            && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && !parent.components().any(|part| part == Component::ParentDir)
            && let Some(dir) = Dir::open_unguarded(parent)
        {
            return Ok((dir, Path::new(name)));
        }

        let root = Dir::root(self.guard.as_ref())?;
        let rest = path.strip_prefix("/").unwrap_or(path);
        Ok((root, rest))
    }
}

/// Joins `path` to `real_path`. Each `..` at the start of `path` drops a name of `real_path`,
/// which is right because a real path has no links.
fn join_to_real_path(real_path: &Path, path: &Path) -> PathBuf {
    let is_dots = |part: &Component| matches!(part, Component::CurDir | Component::ParentDir);

    let mut joined = real_path.to_owned();
    let mut components = path.components().peekable();
    while let Some(dots) = components.next_if(is_dots) {
        if dots == Component::ParentDir {
            joined.pop();
        }
    }
    joined.extend(components);
    joined
}

/// Returns the first path at or below the real path `directory` that is a second mount of one of
/// `own`, or of a directory that holds one.
pub fn second_mount_of(own: OwnFiles, directory: &Path) -> Result<Option<PathBuf>> {
    let guard = Arc::new(Guard::new(own));
    let mut candidates = guard.mount_points_below(directory)?;
    candidates.push(directory.to_owned());

    let view = View { guard: Some(guard) };
    let mut candidates = candidates.into_iter();
    Ok(candidates.find(|path| is_refused_by_guard(&view, path)))
}

fn is_refused_by_guard(view: &View, path: &Path) -> bool {
    let checked = view
        .follow(path)
        .and_then(|(location, _)| location.check_tree());
    let is_denied = checked.is_err_and(|error| error.is(ErrorKind::Denied));

    // A path that even the operator cannot reach is refused by its permissions, not by the guard.
    is_denied && View::unguarded().follow(path).is_ok()
}
