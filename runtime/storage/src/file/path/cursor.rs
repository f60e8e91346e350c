//! Walks the paths inside one tree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::Result;

use super::{Dir, Location};

/// Finds locations below the top of a tree, without following any link.
///
/// It keeps only the directory that it opened last, so a deep tree costs no more descriptors than
/// a flat one. A path below that directory is walked from there, and any other from the top.
pub(in crate::file) struct Cursor {
    top: Location,
    last_opened: Option<OpenedDir>,
}

/// An open directory of the tree.
struct OpenedDir {
    relative_path: PathBuf,
    dir: Arc<Dir>,
}

impl Cursor {
    pub fn new(top: &Location) -> Self {
        Self {
            top: top.clone(),
            last_opened: None,
        }
    }

    pub fn top(&self) -> &Location {
        &self.top
    }

    /// Returns the location of a path below the top. The empty path is the top itself.
    pub fn locate(&mut self, relative_path: &Path) -> Result<Location> {
        match (relative_path.parent(), relative_path.file_name()) {
            (Some(parent), Some(name)) => self.enter(parent)?.locate(name),
            _ => Ok(self.top.clone()),
        }
    }

    fn enter(&mut self, relative_path: &Path) -> Result<Arc<Dir>> {
        let (mut dir, rest) = self.start(relative_path)?;
        for name in rest {
            dir = dir.locate(name)?.enter()?;
        }

        self.last_opened = Some(OpenedDir {
            relative_path: relative_path.to_owned(),
            dir: dir.clone(),
        });
        Ok(dir)
    }

    /// Returns the directory in which a walk begins, and the rest of the path from there.
    fn start<'a>(&self, relative_path: &'a Path) -> Result<(Arc<Dir>, &'a Path)> {
        if let Some(last) = &self.last_opened
            && let Ok(rest) = relative_path.strip_prefix(&last.relative_path)
        {
            return Ok((last.dir.clone(), rest));
        }
        Ok((self.top.enter()?, relative_path))
    }
}
