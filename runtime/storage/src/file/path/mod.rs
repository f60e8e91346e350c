//! From a path to a descriptor, one name at a time.
//!
//! The kernel is never handed a person's whole path. Each directory on the way is opened and judged,
//! and the next name is looked up in that descriptor. So what was judged is what is used, whatever
//! is renamed, linked or mounted meanwhile.

mod guard;
mod mounts;
mod name;
mod stat;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

pub(super) use self::guard::{Guard, Standing};
pub(super) use self::name::{Dir, Name, check_depth, sync};
pub(super) use self::stat::{FileId, Stat, system_time};
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, ErrorKind, Result};

/// The kernel follows as many links in one path.
const MAX_LINKS: usize = 40;
/// A link or a `..` starts the walk again from the root, so its steps are bounded in sum too.
const MAX_STEPS: usize = 16 * 1024;

/// The disk as one caller may see it. By default nothing is closed.
#[derive(Clone, Default)]
pub(super) struct View {
    pub guard: Option<Arc<Guard>>,
}

impl View {
    /// What is at the absolute `path`, through every link.
    pub fn follow(&self, path: &Path) -> Result<(Name, Stat)> {
        let mut remaining = path.to_owned();
        let mut links = 0;
        let mut steps = 0;
        'from_the_root: loop {
            let (mut dir, rest) = self.start(&remaining)?;
            let mut components = rest.components();
            while let Some(component) = components.next() {
                steps += 1;
                if links > MAX_LINKS || steps > MAX_STEPS {
                    return Err(Error::io(path.display(), Errno::LOOP));
                }
                let Component::Normal(next) = component else {
                    remaining = climb(&dir.path, &Path::new(&component).join(components.as_path()));
                    continue 'from_the_root;
                };
                let name = dir.name(next)?;
                let found = name
                    .look()?
                    .ok_or_else(|| Error::io(path.display(), Errno::NOENT))?;
                if found.kind.is_symlink() {
                    links += 1;
                    remaining = climb(&dir.path, &name.read_link()?.join(components.as_path()));
                    continue 'from_the_root;
                }
                if components.as_path().as_os_str().is_empty() {
                    return Ok((name, found));
                }
                dir = name.enter()?;
            }
            return Ok((dir.itself(), dir.stat));
        }
    }

    /// Where a walk begins, and what is left of its path from there.
    fn start<'a>(&self, path: &'a Path) -> Result<(Arc<Dir>, &'a Path)> {
        if self.guard.is_none()
            && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && !parent
                .components()
                .any(|component| component == Component::ParentDir)
            && let Some(dir) = Dir::unguarded(parent)
        {
            return Ok((dir, Path::new(name)));
        }
        Ok((
            Dir::root(self.guard.as_ref())?,
            path.strip_prefix("/").unwrap_or(path),
        ))
    }

    /// The last name of `path` itself. Its parent is resolved, and it need not exist.
    pub fn aim(&self, path: &Path) -> Result<Name> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Error::denied("the root directory cannot be changed"));
        };
        self.follow(parent)?.0.enter()?.name(name)
    }
}

/// Joins `relative` to a real path, and takes the `..` at its start lexically, which is right for a real path.
fn climb(real: &Path, relative: &Path) -> PathBuf {
    let mut path = real.to_owned();
    let mut components = relative.components().peekable();
    while let Some(dots) =
        components.next_if(|next| matches!(next, Component::CurDir | Component::ParentDir))
    {
        if dots == Component::ParentDir {
            path.pop();
        }
    }
    path.extend(components);
    path
}

/// Reaches names below a top, through no link, with one directory open at a time.
pub(super) struct Cursor {
    top: Name,
    /// The directory that was opened last, and its path relative to the top.
    last: Option<(PathBuf, Arc<Dir>)>,
}

impl Cursor {
    pub fn new(top: &Name) -> Self {
        Self {
            top: top.clone(),
            last: None,
        }
    }

    pub fn top(&self) -> &Name {
        &self.top
    }

    /// The empty path is the top itself.
    pub fn name(&mut self, relative: &Path) -> Result<Name> {
        match (relative.parent(), relative.file_name()) {
            (Some(parent), Some(name)) => self.directory(parent)?.name(name),
            _ => Ok(self.top.clone()),
        }
    }

    fn directory(&mut self, relative: &Path) -> Result<Arc<Dir>> {
        let onward = self
            .last
            .as_ref()
            .and_then(|(last, dir)| Some((dir.clone(), relative.strip_prefix(last).ok()?)));
        let (mut dir, rest) = match onward {
            Some(onward) => onward,
            None => (self.top.enter()?, relative),
        };
        for name in rest {
            dir = dir.name(name)?.enter()?;
        }
        self.last = Some((relative.to_owned(), dir.clone()));
        Ok(dir)
    }
}

/// The first path at or below the real path `directory` that is a second mount of one of `own`, or of its parent.
pub fn second_mount_of(own: OwnFiles, directory: &Path) -> Result<Option<PathBuf>> {
    let guard = Arc::new(Guard::new(own));
    let mut paths = guard.mount_points_below(directory)?;
    paths.push(directory.to_owned());
    let guarded = View { guard: Some(guard) };
    // A path that even the operator cannot reach is refused by its permissions, and not by the guard.
    let is_refused = |path: &PathBuf| {
        let checked = guarded.follow(path).and_then(|(name, _)| name.check_tree());
        checked.is_err_and(|error| error.is(ErrorKind::Denied))
            && View::default().follow(path).is_ok()
    };
    Ok(paths.into_iter().find(is_refused))
}
