//! The settings of `file:`: where clients start, and where it ends.

use std::fs;
use std::io;
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use alcove_core::access::Roots;
use alcove_core::resource::{Caller, Error, Operations, Result, Uri};

/// The `file:` store, which serves the whole disk as this process sees it, or only its
/// [roots](Self::roots).
#[derive(Clone, Debug, Default)]
pub struct Files {
    paths: Vec<PathBuf>,
    roots: Option<Vec<PathBuf>>,
}

/// What a host keeps of its [`Files`], once they have been checked against the disk.
pub(super) struct FileBounds {
    /// Where clients and `@` completions start, as a real path.
    pub start_directory: Option<PathBuf>,
    /// This is `None` if `file:` is the whole disk.
    roots: Option<Arc<Roots>>,
}

impl FileBounds {
    /// Returns `caller` as one to whom `file:` ends at the roots.
    pub fn bind(&self, caller: Caller) -> Caller {
        match &self.roots {
            Some(roots) => caller.with_file_roots(roots.clone()),
            None => caller,
        }
    }
}

impl Files {
    /// The store, with no starting directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a directory. The first is where clients and `@` completions start. It is no boundary.
    pub fn path(mut self, directory: impl Into<PathBuf>) -> Self {
        self.paths.push(directory.into());
        self
    }

    /// Ends `file:` at these directories or files for everybody, the operator included. With none
    /// at all, `file:` is not served.
    ///
    /// The host does not build if a root is missing, or if a [path](Self::path) is outside them
    /// all. With no path, clients start in the first root that is a directory.
    pub fn roots(mut self, roots: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.roots = Some(roots.into_iter().map(Into::into).collect());
        self
    }

    pub(super) fn is_served(&self) -> bool {
        self.roots.as_ref().is_none_or(|roots| !roots.is_empty())
    }

    /// Checks the paths and the roots, and finds where they really are.
    pub(super) fn bounds(&self) -> Result<FileBounds> {
        let paths = self.paths.iter().map(|path| real_directory(path));
        let paths: Vec<_> = paths.collect::<Result<_>>()?;
        let Some(given_roots) = &self.roots else {
            return Ok(FileBounds {
                start_directory: paths.into_iter().next(),
                roots: None,
            });
        };

        let mut roots = Roots::default();
        let mut real_roots = Vec::new();
        for root in given_roots {
            let unusable = |error| {
                let root = root.display();
                Error::invalid(format!("the root {root} of file: cannot be used: {error}"))
            };
            let real = fs::canonicalize(root).map_err(unusable)?;
            let spelled = without_parent_names(root).map_err(unusable)?;
            roots.insert(&Uri::of_file(&real), Operations::all());
            roots.insert(&Uri::of_file(&spelled), Operations::all());
            real_roots.push(real);
        }

        let is_inside = |path: &PathBuf| real_roots.iter().any(|root| path.starts_with(root));
        if let Some(outside) = paths.iter().find(|path| !is_inside(path)) {
            return Err(Error::invalid(format!(
                "the path {} is outside the roots of file: ([files] roots), so no client could \
                 start there",
                outside.display()
            )));
        }

        let mut candidates = paths.into_iter().chain(real_roots);
        Ok(FileBounds {
            start_directory: candidates.find(|path| path.is_dir()),
            roots: Some(Arc::new(roots)),
        })
    }
}

fn real_directory(path: &Path) -> Result<PathBuf> {
    match fs::canonicalize(path) {
        Ok(real) if real.is_dir() => Ok(real),
        _ => Err(Error::invalid(format!(
            "the path {} is not a directory",
            path.display()
        ))),
    }
}

/// Returns `path` as a URI can spell it: absolute, and with no `..`. What a `..` means depends on
/// the links before it, so those are resolved, and the later ones are kept.
fn without_parent_names(path: &Path) -> io::Result<PathBuf> {
    let mut spelled = PathBuf::new();
    for component in path::absolute(path)?.components() {
        spelled.push(component);
        if component == Component::ParentDir {
            spelled = fs::canonicalize(spelled)?;
        }
    }
    Ok(spelled)
}
