//! Holds a path still while a call on it is with the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use alcove_core::resource::Result;
use alcove_core::sync::TreeGuard;
use fuser::INodeNo;

use super::Mount;

/// A node, or a name in a directory.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Node(INodeNo),
    Child(INodeNo, &'a OsStr),
}

/// What a call does at its path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// It waits for changes to the path and above it, but not for those below.
    Look,
    /// It waits for all calls at, above and below the path.
    Change,
}

/// A path that no rename or delete of this mount's can change until this is dropped.
pub(super) struct LockedPath {
    pub path: PathBuf,
    _guard: TreeGuard,
}

impl Mount {
    pub async fn lock_path(&self, target: Target<'_>, access: Access) -> Result<LockedPath> {
        let ([path], guard) = self.lock_paths([target], access).await?;
        Ok(LockedPath {
            path,
            _guard: guard,
        })
    }

    pub async fn lock_paths<const N: usize>(
        &self,
        targets: [Target<'_>; N],
        access: Access,
    ) -> Result<([PathBuf; N], TreeGuard)> {
        loop {
            let paths = self.paths_of(targets)?;
            let names = paths.each_ref().map(|path| names_to_lock(path, access));
            let guard = self.paths.lock(&names).await;
            // A rename may have come first.
            if self.paths_of(targets)? == paths {
                return Ok((paths, guard));
            }
        }
    }

    /// Returns the URI at `path`, as it is sent.
    pub fn uri_at(&self, path: &Path) -> Result<String> {
        Ok(self.layout.uri(path)?.to_string())
    }

    fn paths_of<const N: usize>(&self, targets: [Target<'_>; N]) -> Result<[PathBuf; N]> {
        let tree = self.tree.lock();
        let mut paths = [const { PathBuf::new() }; N];
        for (path, target) in paths.iter_mut().zip(targets) {
            *path = match target {
                Target::Node(ino) => tree.path(ino)?,
                Target::Child(parent, name) => tree.path(parent)?.join(name),
            };
        }
        Ok(paths)
    }
}

fn names_to_lock(path: &Path, access: Access) -> Vec<&[u8]> {
    let mut names: Vec<_> = path.iter().map(OsStr::as_bytes).collect();
    // The lock is then on a name that nothing has, and only a shared one is on the path itself.
    if access == Access::Look {
        names.push(b"");
    }
    names
}
