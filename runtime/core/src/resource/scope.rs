//! Which resources a watch reports on: a root, a depth, and globs that include and exclude.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::{Error, Result, Uri};

/// The most globs in one watch. They are compiled, and held for as long as the watch lives.
const MAX_GLOBS: usize = 256;

/// The most bytes in all of one watch's globs together, for the same reason.
const MAX_GLOB_BYTES: usize = 8 * 1024;

/// The most `{..}` groups in one glob. `globset` follows nested braces by recursion, so deep
/// nesting would overflow the stack.
const MAX_GROUPS: usize = 32;

/// The resources that a watch reports on.
pub struct Scope {
    /// The resource that is watched.
    pub root: Uri,
    /// Whether the watch covers everything below the root, or only the root's own entries.
    pub recursive: bool,
    /// The globs that narrow the watch further.
    pub filter: Filter,
}

impl Scope {
    /// Returns the path from the root to `uri`, or `None` if `uri` is outside the root or deeper
    /// than the watch goes. The filter is not applied.
    pub fn relative_path(&self, uri: &Uri) -> Option<Vec<u8>> {
        let path = uri.relative_to(&self.root)?;
        if !self.recursive && path.contains(&b'/') {
            return None;
        }
        Some(path)
    }
}

/// The includes and excludes of a watch or a search, which are matched against paths from its root.
///
/// Each is a glob or a plain path, and one that matches a directory covers all below it.
#[derive(Default)]
pub struct Filter {
    includes: GlobSet,
    excludes: GlobSet,
    /// The directories under which an exclude matches everything: `dir` for each `dir/**`.
    pruned: GlobSet,
}

impl Filter {
    /// Compiles the globs. It fails if one is malformed, or if they are too many or too long.
    pub fn new(includes: &[String], excludes: &[String]) -> Result<Self> {
        let count = includes.len() + excludes.len();
        let bytes: usize = includes.iter().chain(excludes).map(String::len).sum();
        if count > MAX_GLOBS || bytes > MAX_GLOB_BYTES {
            return Err(Error::invalid(format!(
                "a watch takes at most {MAX_GLOBS} globs, of {MAX_GLOB_BYTES} bytes together"
            )));
        }

        let pruned = excludes.iter().filter_map(|glob| glob.strip_suffix("/**"));
        Ok(Self {
            includes: compile_set(includes.iter().map(String::as_str))?,
            excludes: compile_set(excludes.iter().map(String::as_str))?,
            pruned: compile_set(pruned)?,
        })
    }

    /// Whether an include covers the path. A filter with no includes covers every path.
    pub fn includes(&self, relative_path: &[u8]) -> bool {
        self.includes.is_empty() || covers(&self.includes, relative_path)
    }

    /// Whether an exclude covers the path.
    pub fn excludes(&self, relative_path: &[u8]) -> bool {
        covers(&self.excludes, relative_path)
    }

    /// Whether everything in `directory` is excluded, so that a walk from the root can skip it.
    pub fn prunes(&self, directory: &Path) -> bool {
        self.excludes.is_match(directory) || self.pruned.is_match(directory)
    }
}

/// Whether `globs` match the path or a directory above it.
fn covers(globs: &GlobSet, path: &[u8]) -> bool {
    if globs.is_empty() {
        return false;
    }
    Path::new(OsStr::from_bytes(path))
        .ancestors()
        .filter(|ancestor| !ancestor.as_os_str().is_empty())
        .any(|ancestor| globs.is_match(ancestor))
}

fn compile_set<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let trimmed = pattern.trim_start_matches("./").trim_end_matches('/');
        for glob in compile_pattern(trimmed, "")? {
            set.add(glob);
        }
    }
    set.build()
        .map_err(|error| Error::invalid(&error).with_source(error))
}

/// Returns the globs that stand for `pattern`, each with the glob `suffix` after it.
pub fn compile_pattern(pattern: &str, suffix: &str) -> Result<Vec<Glob>> {
    if pattern.matches('{').count() > MAX_GROUPS {
        let why = format!("it has more than {MAX_GROUPS} groups");
        return Err(invalid_glob(pattern, why));
    }
    let compile = |glob: &str| {
        compile_glob(&format!("{glob}{suffix}"))
            .map_err(|error| invalid_glob(pattern, error.kind()).with_source(error))
    };

    let mut globs = vec![compile(pattern)?];
    // A path such as `pages/[id]` looks like a glob, so it is matched literally as well.
    if pattern.contains(['[', '{']) {
        globs.push(compile(&globset::escape(pattern))?);
    }
    Ok(globs)
}

/// Compiles a glob in which `*` and `?` do not match a `/`.
fn compile_glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

fn invalid_glob(pattern: &str, why: impl Display) -> Error {
    Error::invalid(format!("the glob \"{pattern}\" is not valid: {why}"))
}
