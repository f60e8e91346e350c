//! Scans and removes whole trees, without following any link.
//!
//! A tree is checked to its end before anything is changed, so that a refusal changes nothing.

use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::Reserved;
use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;

use super::disk::FsContext;
use super::draft::is_draft;
use super::members::check_all_removable;
use super::path::{Cursor, Dir, Location, Rules, Stat};

/// A file, a link or a directory that a scan has found.
pub(super) struct TreeEntry {
    /// The path from the top of the tree. The top itself has the empty path.
    pub relative_path: PathBuf,
    pub stat: Stat,
}

impl TreeEntry {
    /// Returns the entry for what is at `location`, or refuses what may not be copied.
    fn new(location: &Location, relative_path: PathBuf, stat: Stat) -> Result<Self> {
        if !stat.kind.is_dir() && !stat.kind.is_symlink() {
            location.check_regular(&stat)?;
            location.check_content(&stat)?;
        }
        Ok(Self {
            relative_path,
            stat,
        })
    }
}

/// Returns `top` and all that is below it, for a copy or a move. Each directory comes straight
/// before what it holds. Drafts are left out.
///
/// `takes` is asked about each member, by its path from the top, before anything else is done with
/// it. It may leave the member out, or refuse the whole tree.
pub(super) fn scan_tree(
    context: &FsContext,
    top: &Location,
    takes: impl Fn(&Path, FileType) -> Result<bool>,
) -> Result<Reserved<Vec<TreeEntry>>> {
    let limit = context.disk.limits.file_entries;
    let mut cursor = Cursor::new(top);
    let mut reservation = context.budget.batch();
    let mut entries = Vec::new();
    let mut pending = vec![TreeEntry::new(top, PathBuf::new(), top.stat()?)?];

    while let Some(entry) = pending.pop() {
        if entry.stat.kind.is_dir() {
            let directory = cursor.locate(&entry.relative_path)?.open_directory()?;
            directory.check_tree()?;

            directory.for_each_entry(|name, listed_type| {
                let relative_path = entry.relative_path.join(name);
                let kind = directory.kind_of(name, listed_type);
                if is_draft(name) || !takes(&relative_path, kind)? {
                    return Ok(());
                }

                let child = directory.locate(name)?;
                let Some(stat) = child.try_stat()? else {
                    return Ok(());
                };
                // It was swapped for something else since it was listed.
                if stat.kind != kind && !takes(&relative_path, stat.kind)? {
                    return Ok(());
                }
                if entries.len() + pending.len() >= limit {
                    return Err(too_many_entries(top, limit));
                }

                reservation.add(entry_weight(&child))?;
                pending.push(TreeEntry::new(&child, relative_path, stat)?);
                Ok(())
            })?;
        }
        entries.push(entry);
    }

    Ok(Reserved {
        value: entries,
        reservation: reservation.finish()?,
    })
}

/// Returns the bytes to reserve for one entry. They are doubled, to leave room for the lists that
/// a copy makes from the entries.
fn entry_weight(location: &Location) -> usize {
    2 * (size_of::<TreeEntry>() + location.path.as_os_str().len())
}

fn too_many_entries(top: &Location, limit: usize) -> Error {
    let top = top.path.display();
    let message = format!("{top} holds more than {limit} entries (limits.file_entries)");
    Error::invalid(message).with_reason(Reason::TooLarge)
}

/// Opens the directory `top` and each one below it, parents first, and calls `on_directory` before
/// listing it. A directory that has gone meanwhile is skipped.
pub(super) fn for_each_directory(
    top: &Location,
    mut on_directory: impl FnMut(&Location, &Dir) -> Result<()>,
) -> Result<()> {
    let mut cursor = Cursor::new(top);
    let mut pending = vec![PathBuf::new()];

    while let Some(relative_path) = pending.pop() {
        let Some(location) = Error::optional(cursor.locate(&relative_path))? else {
            continue;
        };
        let Some(directory) = Error::optional(location.open_directory())? else {
            continue;
        };

        on_directory(&location, &directory)?;
        directory.for_each_entry(|name, listed_type| {
            if directory.is_subdirectory(name, listed_type) {
                pending.push(relative_path.join(name));
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Removes the directory `top` with all that it holds, unless `rules` keep any of that.
pub(super) fn remove_tree(top: &Location, rules: Option<&Rules>) -> Result<()> {
    if let Some(rules) = rules {
        check_all_removable(rules, top)?;
    }
    for_each_directory(top, |location, directory| {
        check_removable(top, location, directory)
    })?;

    let mut removal = Removal {
        cursor: Cursor::new(top),
        rules,
        pending: vec![RemovalStep::EmptyDirectory(PathBuf::new())],
        removed: 0,
    };
    match removal.run() {
        Err(error) if removal.removed > 0 => Err(error.after_partial_change(format_args!(
            "{} entries were deleted, but the rest stay",
            removal.removed
        ))),
        result => result,
    }
}

/// Refuses a directory of the tree `top` that holds an own file, is a running call's draft, or is
/// a mount point.
fn check_removable(top: &Location, location: &Location, directory: &Dir) -> Result<()> {
    directory.check_tree()?;

    // The top may be a draft, since that is how a call removes its own.
    if is_draft(&location.name) && location.name != top.name {
        let parent = location.dir.path.display();
        let message = format!("a copy or a move into {parent} is still running");
        return Err(Error::conflict(message).with_reason(Reason::Busy));
    }

    if directory.stat.mount != location.dir.stat.mount {
        let path = location.path.display();
        let message = format!("{path} is a mount point; unmount it first");
        return Err(Error::failed(message));
    }
    Ok(())
}

/// The removal of a tree, while it runs.
struct Removal<'a> {
    cursor: Cursor,
    rules: Option<&'a Rules>,
    /// A stack, on which a directory's removal lies below the steps for its subdirectories.
    pending: Vec<RemovalStep>,
    /// The number of names removed so far.
    removed: usize,
}

/// What is left to do to one directory, which is given by its path from the top.
enum RemovalStep {
    EmptyDirectory(PathBuf),
    RemoveDirectory(PathBuf),
}

impl Removal<'_> {
    fn run(&mut self) -> Result<()> {
        while let Some(step) = self.pending.pop() {
            let result = match step {
                RemovalStep::EmptyDirectory(path) => self.empty_directory(&path),
                RemovalStep::RemoveDirectory(path) => self.remove_directory(&path),
            };
            // What another program has removed meanwhile needs no removing.
            Error::optional(result)?;
        }
        Ok(())
    }

    /// Removes the files of a directory, and queues its subdirectories and its own removal.
    fn empty_directory(&mut self, relative_path: &Path) -> Result<()> {
        let location = self.cursor.locate(relative_path)?;
        let directory = location.open_directory()?;
        // The tree may have changed since it was checked as a whole.
        check_removable(self.cursor.top(), &location, &directory)?;

        let last_step = RemovalStep::RemoveDirectory(relative_path.to_owned());
        self.pending.push(last_step);

        directory.for_each_entry(|name, listed_type| {
            if let Some(rules) = self.rules {
                rules.check_removal(&directory.path.join(name))?;
            }
            if directory.is_subdirectory(name, listed_type) {
                let step = RemovalStep::EmptyDirectory(relative_path.join(name));
                self.pending.push(step);
                Ok(())
            } else {
                self.unlink(&directory.locate(name)?, AtFlags::empty())
            }
        })
    }

    fn remove_directory(&mut self, relative_path: &Path) -> Result<()> {
        let location = self.cursor.locate(relative_path)?;
        self.unlink(&location, AtFlags::REMOVEDIR)
    }

    fn unlink(&mut self, location: &Location, flags: AtFlags) -> Result<()> {
        match location.unlink(flags) {
            Ok(()) => self.removed += 1,
            Err(Errno::NOENT) => {}
            Err(errno) => return Err(location.error(errno)),
        }
        Ok(())
    }
}
