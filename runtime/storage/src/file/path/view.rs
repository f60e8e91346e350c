//! Walks an absolute path on behalf of one caller.
//!
//! The walk reads each symbolic link itself, so that the guard and the rules see every name of the
//! link's target. After a link or a `..` it starts again from the root, with the rewritten path.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::{OwnFiles, real_path};
use alcove_core::resource::{Error, ErrorKind, Result};
use rustix::io::Errno;

use super::{Dir, Guard, Location, Rules, Stat};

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
    /// This is `None` for a caller to whom all paths are alike.
    pub rules: Option<Rules>,
}

/// How far a walk has come, which is still of use once it has failed.
struct Progress {
    /// The path, with each link that has been met replaced by its target.
    rewritten: PathBuf,
    /// The bytes at the end of the given path that the walk has not come to.
    unwalked_bytes: usize,
    /// Whether the name that was last looked up is one of a link's target.
    is_in_link: bool,
}

impl Progress {
    fn new(path: &Path) -> Self {
        Self {
            rewritten: path.to_owned(),
            unwalked_bytes: path.as_os_str().len(),
            is_in_link: false,
        }
    }

    /// Notes the lookup of a name, after which `remaining` is left of the rewritten path.
    fn step(&mut self, remaining: &Path) {
        let remaining_bytes = remaining.as_os_str().len();
        self.is_in_link = remaining_bytes >= self.unwalked_bytes;
        self.unwalked_bytes = self.unwalked_bytes.min(remaining_bytes);
    }

    /// Returns where the walk has ended, or else where it would have if it had met no more links.
    fn end(&self, found: &Result<(Location, Stat)>) -> PathBuf {
        if let Ok((location, _)) = found {
            return location.path.clone();
        }

        let mut aim = PathBuf::new();
        for component in self.rewritten.components() {
            if component == Component::ParentDir {
                aim.pop();
            } else {
                aim.push(component);
            }
        }
        aim
    }
}

impl View {
    /// Returns the view in which nothing is closed.
    pub fn unguarded() -> Self {
        Self {
            guard: None,
            rules: None,
        }
    }

    /// Returns what is at the absolute `path`, after following every link.
    pub fn follow(&self, path: &Path) -> Result<(Location, Stat)> {
        let mut progress = Progress::new(path);
        let found = self.walk(path, &mut progress);

        if let Some(rules) = &self.rules {
            match &found {
                Ok((location, stat)) => rules.check_found(&location.path, stat.kind)?,
                // What is out of reach is refused alike, whatever stopped the walk.
                Err(_) => rules.check_end(&progress.end(&found))?,
            }
        }
        found
    }

    /// Returns the location of the last name of `path`, which need not exist. Links are followed
    /// only as far as its parent.
    pub fn locate(&self, path: &Path) -> Result<Location> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Error::denied("the root directory cannot be changed"));
        };
        let mut progress = Progress::new(parent);
        let found = self.walk(parent, &mut progress);

        if let Some(rules) = &self.rules {
            rules.check_end(&progress.end(&found).join(name))?;
        }
        let (parent, _) = found?;
        parent.enter()?.locate(name)
    }

    /// Returns `path` with its links resolved as far as it exists. For a caller with rules it fails
    /// if that is out of reach, or if a link leads nowhere.
    pub fn real_path(&self, path: &Path) -> Result<PathBuf> {
        let Some(rules) = &self.rules else {
            return Ok(real_path(path));
        };

        let mut progress = Progress::new(path);
        let found = self.walk(path, &mut progress);
        let real = progress.end(&found);
        rules.check_end(&real)?;

        match found {
            Err(error) if !error.is(ErrorKind::NotFound) || progress.is_in_link => Err(error),
            _ => Ok(real),
        }
    }

    /// Follows `path` through the names that may be passed. It does not judge where that ends.
    fn walk(&self, path: &Path, progress: &mut Progress) -> Result<(Location, Stat)> {
        let mut links = 0;
        let mut steps = 0;

        'restart: loop {
            let current = progress.rewritten.clone();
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
                    progress.rewritten = join_to_real_path(&dir.path, &relative_path);
                    continue 'restart;
                };

                progress.step(remaining);
                if let Some(rules) = &self.rules {
                    rules.check_passage(&dir.path.join(name))?;
                }
                let location = dir.locate(name)?;
                let Some(stat) = location.try_stat()? else {
                    return Err(Error::io(path.display(), Errno::NOENT));
                };
                if stat.kind.is_symlink() {
                    links += 1;
                    let target = location.read_link()?.join(remaining);
                    progress.rewritten = join_to_real_path(&dir.path, &target);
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

    /// Returns the directory in which a walk begins, and the rest of `path` from there.
    fn start<'a>(&self, path: &'a Path) -> Result<(Arc<Dir>, &'a Path)> {
        // Without a guard one system call can open the parent. It follows no link, and a rule that
        // lets a walk pass a directory lets it pass all those above.
        if self.guard.is_none()
            && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && !parent.components().any(|part| part == Component::ParentDir)
            && self.may_pass(parent)
            && let Some(dir) = Dir::open_unguarded(parent)
        {
            return Ok((dir, Path::new(name)));
        }

        let root = Dir::root(self.guard.as_ref())?;
        let rest = path.strip_prefix("/").unwrap_or(path);
        Ok((root, rest))
    }

    /// Whether the rules let a walk look up the real path `path`.
    pub fn may_pass(&self, path: &Path) -> bool {
        let rules = self.rules.as_ref();
        rules.is_none_or(|rules| rules.check_passage(path).is_ok())
    }

    /// Whether the rules let the caller see the size, the times and the etag of what was found.
    pub fn shows_facts(&self, location: &Location, stat: &Stat) -> bool {
        let rules = self.rules.as_ref();
        rules.is_none_or(|rules| rules.shows_facts(&location.path, stat.kind))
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

    let view = View {
        guard: Some(guard),
        rules: None,
    };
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
