//! The differences between two trees.

use std::collections::BTreeSet;
use std::rc::Rc;

use alcove_guest::tree::join;
use alcove_guest::{Error, Result};
use gix_object::tree::EntryKind;

use crate::repository::Repository;
use crate::snapshot::{Tree, TreeEntry};

/// The most bytes in the paths that differ. A few trees that repeat each other can stand for
/// billions of files.
const MAX_PATH_BYTES: usize = 4 * 1024 * 1024;

/// The most paths that differ, for the same reason.
const MAX_CHANGES: usize = 100_000;

/// A file or a directory that differs. A side on which it is missing is `None`.
#[derive(Hash)]
pub struct Changed {
    pub path: String,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
}

/// Returns all that differs inside two directories, at any depth and in order of path. Anything but
/// a directory counts as an empty one. Fails as "invalid" if there is too much.
pub fn between(
    repository: &mut Repository,
    old: Option<TreeEntry>,
    new: Option<TreeEntry>,
) -> Result<Vec<Changed>> {
    let mut changes = Vec::new();
    let mut path_bytes = 0;
    let mut pending = vec![(String::new(), old, new)];

    while let Some((directory, old, new)) = pending.pop() {
        let old_tree = tree_of(repository, old)?;
        let new_tree = tree_of(repository, new)?;
        let names: BTreeSet<_> = old_tree.0.keys().chain(new_tree.0.keys()).collect();

        for name in names {
            let old = old_tree.0.get(name).copied();
            let new = new_tree.0.get(name).copied();
            if old == new {
                continue;
            }
            let path = join(&directory, name);
            path_bytes += path.len();
            if changes.len() == MAX_CHANGES || path_bytes > MAX_PATH_BYTES {
                return Err(Error::invalid(format!(
                    "more than {MAX_CHANGES} paths, or {MAX_PATH_BYTES} bytes of paths, differ"
                )));
            }
            if [old, new]
                .iter()
                .flatten()
                .any(|it| it.mode == EntryKind::Tree)
            {
                pending.push((path.clone(), old, new));
            }
            changes.push(Changed { path, old, new });
        }
    }
    changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(changes)
}

fn tree_of(repository: &mut Repository, entry: Option<TreeEntry>) -> Result<Rc<Tree>> {
    match entry {
        Some(entry) if entry.mode == EntryKind::Tree => repository.tree(entry.id),
        _ => Ok(Rc::default()),
    }
}
