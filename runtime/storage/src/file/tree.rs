//! Whole trees. Each is checked before anything is changed, so that a refusal changes nothing.

use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, unlinkat};
use rustix::io::Errno;

use super::disk::FsContext;
use super::draft::is_draft;
use super::path::{Cursor, Dir, Name, Stat};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::Reserved;

pub(super) struct Item {
    /// Its path from the tree's top, which itself has the empty path.
    pub relative: PathBuf,
    pub found: Stat,
}

/// `top` and all below it, each directory straight before what it holds. Links are not followed.
pub(super) fn inventory(visit: &FsContext, top: &Name) -> Result<Reserved<Vec<Item>>> {
    let limit = visit.disk.limits.file_entries;
    let mut cursor = Cursor::new(top);
    let mut tab = visit.budget.batch();
    let mut items = Vec::new();
    let mut pending = vec![copyable(top, PathBuf::new(), top.stat()?)?];
    while let Some(item) = pending.pop() {
        if item.found.kind.is_dir() {
            let directory = cursor.name(&item.relative)?.open_directory()?;
            directory.check_tree()?;
            directory.for_each_entry(|entry, _| {
                let name = directory.name(entry)?;
                let Some(found) = name.look()?.filter(|_| !is_draft(entry)) else {
                    return Ok(());
                };
                if items.len() + pending.len() >= limit {
                    let top = top.path.display();
                    return Err(Error::invalid(format!(
                        "{top} holds more than {limit} entries (limits.file_entries)"
                    )));
                }
                // This leaves room for the list of what is made of it.
                tab.add(2 * (size_of::<Item>() + name.path.as_os_str().len()))?;
                pending.push(copyable(&name, item.relative.join(entry), found)?);
                Ok(())
            })?;
        }
        items.push(item);
    }
    Ok(Reserved {
        value: items,
        reservation: tab.finish()?,
    })
}

fn copyable(name: &Name, relative: PathBuf, found: Stat) -> Result<Item> {
    if !found.kind.is_dir() && !found.kind.is_symlink() {
        name.require_regular(&found)?;
        name.check_content(&found)?;
    }
    Ok(Item { relative, found })
}

/// Opens the directory `top` and each one below it, parents first. One that has gone meanwhile is passed over.
pub(super) fn for_each_directory(
    top: &Name,
    mut visit: impl FnMut(&Name, &Dir) -> Result<()>,
) -> Result<()> {
    let mut cursor = Cursor::new(top);
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop() {
        let Some(name) = Error::optional(cursor.name(&relative))? else {
            continue;
        };
        let Some(directory) = Error::optional(name.open_directory())? else {
            continue;
        };
        visit(&name, &directory)?;
        directory.for_each_entry(|entry, listed| {
            if directory.is_directory(entry, listed) {
                pending.push(relative.join(entry));
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Removes the directory `top` with all that it holds.
pub(super) fn remove_tree(top: &Name) -> Result<()> {
    for_each_directory(top, |name, directory| check_removable(top, name, directory))?;
    let mut removal = Removal {
        cursor: Cursor::new(top),
        pending: vec![Step::Empty(PathBuf::new())],
        removed: 0,
    };
    removal.run().map_err(|error| match removal.removed {
        0 => error,
        removed => error.after_partial_change(format_args!(
            "{removed} entries were deleted, but the rest stay"
        )),
    })
}

fn check_removable(top: &Name, name: &Name, directory: &Dir) -> Result<()> {
    directory.check_tree()?;
    if is_draft(&name.name) && name.name != top.name {
        return Err(Error::conflict(format!(
            "a copy or a move into {} is still running",
            name.dir.path.display()
        )));
    }
    if directory.stat.mount != name.dir.stat.mount {
        return Err(Error::failed(format!(
            "{} is a mount point; unmount it first",
            name.path.display()
        )));
    }
    Ok(())
}

struct Removal {
    cursor: Cursor,
    pending: Vec<Step>,
    removed: usize,
}

enum Step {
    Empty(PathBuf),
    RemoveEmptied(PathBuf),
}

impl Removal {
    fn run(&mut self) -> Result<()> {
        while let Some(step) = self.pending.pop() {
            // What another program has removed meanwhile needs no removing.
            Error::optional(match step {
                Step::Empty(relative) => self.empty(&relative),
                Step::RemoveEmptied(relative) => self
                    .cursor
                    .name(&relative)
                    .and_then(|name| self.unlink(&name, AtFlags::REMOVEDIR)),
            })?;
        }
        Ok(())
    }

    fn empty(&mut self, relative: &Path) -> Result<()> {
        let name = self.cursor.name(relative)?;
        let directory = name.open_directory()?;
        check_removable(self.cursor.top(), &name, &directory)?;
        self.pending.push(Step::RemoveEmptied(relative.to_owned()));
        directory.for_each_entry(|entry, listed| {
            if directory.is_directory(entry, listed) {
                self.pending.push(Step::Empty(relative.join(entry)));
                return Ok(());
            }
            self.unlink(&directory.name(entry)?, AtFlags::empty())
        })
    }

    fn unlink(&mut self, name: &Name, flags: AtFlags) -> Result<()> {
        match unlinkat(&*name.dir, &name.name, flags) {
            Ok(()) => self.removed += 1,
            Err(Errno::NOENT) => {}
            Err(error) => return Err(name.error(error)),
        }
        Ok(())
    }
}
