//! Judges each member of a tree that is about to be moved or deleted, for a caller with path rules.
//!
//! A name is judged before anything is asked about it, so no error here names a hidden member. A
//! subtree in which the rules tell no names apart is not read.

use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, Result};
use rustix::fs::FileType;

use super::path::{Cursor, Location, Rules};

/// What the verdict on a directory says of the names below it.
#[derive(Clone, Copy, PartialEq)]
enum Below {
    AllAllowed,
    Unknown,
}

impl Below {
    fn allowed_if(is_uniform: bool) -> Self {
        if is_uniform {
            Self::AllAllowed
        } else {
            Self::Unknown
        }
    }
}

/// Refuses a directory that holds anything which the caller may not delete.
pub(super) fn check_all_removable(rules: &Rules, top: &Location) -> Result<()> {
    judge_members(top, |relative_path, kind| {
        let path = member_path(top, relative_path);
        rules.check_removal(&path)?;
        Ok(Below::allowed_if(kind.is_dir() && rules.allows_tree(&path)))
    })
}

/// Refuses a directory that holds anything which the caller may not move to its new name.
pub(super) fn check_all_movable(rules: &Rules, from: &Location, to: &Location) -> Result<()> {
    judge_members(from, |relative_path, kind| {
        let source = member_path(from, relative_path);
        let destination = member_path(to, relative_path);
        rules.check_transfer(&source, &destination, kind)?;

        let is_uniform = kind.is_dir() && rules.is_uniform_transfer(&source, &destination);
        Ok(Below::allowed_if(is_uniform))
    })
}

/// Returns the real path of a member of the tree `top`.
pub(super) fn member_path(top: &Location, relative_path: &Path) -> PathBuf {
    let mut path = top.path.clone();
    path.extend(relative_path);
    path
}

/// Calls `judge` with the directory `top` and with the names below it, by their paths from `top`.
fn judge_members(top: &Location, judge: impl Fn(&Path, FileType) -> Result<Below>) -> Result<()> {
    let mut cursor = Cursor::new(top);
    let mut pending = Vec::new();
    if judge(Path::new(""), FileType::Directory)? == Below::Unknown {
        pending.push(PathBuf::new());
    }

    while let Some(relative_path) = pending.pop() {
        let location = cursor.locate(&relative_path);
        let opened = location.and_then(|location| location.open_directory());
        let Some(directory) = Error::optional(opened)? else {
            continue;
        };

        directory.for_each_entry(|name, listed_type| {
            let member = relative_path.join(name);
            let kind = directory.kind_of(name, listed_type);
            if judge(&member, kind)? == Below::Unknown && kind.is_dir() {
                pending.push(member);
            }
            Ok(())
        })?;
    }
    Ok(())
}
