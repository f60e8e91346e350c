use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::resource::{Error, Result, Uri};

/// Globs are compiled, and held for as long as their watch lives.
const MAX_GLOBS: usize = 256;
const MAX_GLOB_BYTES: usize = 8 * 1024;

/// What a watch is about.
pub struct Scope {
    pub root: Uri,
    pub recursive: bool,
    pub filter: Filter,
}

impl Scope {
    /// The way from the root to `uri`, if the watch reaches that far.
    pub fn relative_path(&self, uri: &Uri) -> Option<Vec<u8>> {
        uri.relative_to(&self.root)
            .filter(|way| self.recursive || !way.contains(&b'/'))
    }
}

/// A watch's includes and excludes, over paths from its root. Each is a glob or a plain path, and
/// one that matches a directory covers all below it.
#[derive(Default)]
pub struct Filter {
    includes: GlobSet,
    excludes: GlobSet,
    /// The directories under which an exclude matches everything.
    pruned: GlobSet,
}

impl Filter {
    pub fn new(includes: &[String], excludes: &[String]) -> Result<Self> {
        let all = || includes.iter().chain(excludes);
        if all().count() > MAX_GLOBS || all().map(String::len).sum::<usize>() > MAX_GLOB_BYTES {
            return Err(Error::invalid(format!(
                "a watch takes at most {MAX_GLOBS} globs, of {MAX_GLOB_BYTES} bytes together"
            )));
        }
        Ok(Self {
            includes: compile(includes.iter().map(String::as_str))?,
            excludes: compile(excludes.iter().map(String::as_str))?,
            pruned: compile(excludes.iter().filter_map(|glob| glob.strip_suffix("/**")))?,
        })
    }

    pub fn includes(&self, way: &[u8]) -> bool {
        self.includes.is_empty() || covers(&self.includes, way)
    }

    pub fn excludes(&self, way: &[u8]) -> bool {
        covers(&self.excludes, way)
    }

    pub fn prunes(&self, directory: &Path) -> bool {
        self.excludes.is_match(directory) || self.pruned.is_match(directory)
    }
}

/// Whether `globs` match the path or a directory above it.
fn covers(globs: &GlobSet, path: &[u8]) -> bool {
    let mut ancestors = Path::new(OsStr::from_bytes(path)).ancestors();
    !globs.is_empty()
        && ancestors.any(|ancestor| !ancestor.as_os_str().is_empty() && globs.is_match(ancestor))
}

fn compile<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let bad = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("the glob \"{pattern}\" is not valid: {why}"))
        };
        // The library follows nested braces by recursion.
        if pattern.matches('{').count() > 32 {
            return Err(bad(&"it has more than 32 groups"));
        }
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        // A path such as `pages/[id]` is also taken letter for letter.
        let as_path = Some(globset::escape(pattern)).filter(|_| pattern.contains(['[', '{']));
        for pattern in as_path.as_deref().into_iter().chain([pattern]) {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            set.add(glob.map_err(|error| bad(error.kind()))?);
        }
    }
    set.build().map_err(Error::invalid)
}
