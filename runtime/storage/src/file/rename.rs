//! The verb `move`. A link is moved itself, and never its target.
//!
//! Within one mount, a move is a single rename. Between two, it takes four steps:
//!
//! 1. Check that the whole source can be copied, and that it can be removed afterwards.
//! 2. Build the whole copy as a draft beside the destination. A failure up to here leaves both
//!    ends as they were.
//! 3. Rename the draft into place, and sync that.
//! 4. Remove the source, children first. A file is removed only if its copy is there and it has
//!    not changed since step 1, so that nothing is lost.
//!
//! For a caller with path rules, each member of a directory is judged first, at both of its names.

use std::path::Path;

use alcove_core::resource::{Condition, Error, ErrorKind, Result};
use rustix::fs::{Access, AtFlags, FileType, accessat};
use rustix::io::Errno;

use super::copier::{Copier, Preserve};
use super::copy::kind_mismatch;
use super::disk::{FsContext, Outcome, WorkKind};
use super::draft::Drafts;
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::members::{check_all_movable, member_path};
use super::path::{Cursor, Dir, IfExists, Location, Stat};
use super::tree::{TreeEntry, scan_tree};

pub(super) fn rename(
    context: &FsContext,
    locks: &mut HeldLocks,
    work: WorkKind,
    source: &Path,
    destination: &Path,
    if_exists: IfExists,
) -> Attempt<Outcome> {
    let from = context.view.locate(source)?;
    let to = context.view.locate(destination)?;
    let rules = context.view.rules.as_ref();
    if let Some(rules) = rules {
        // This comes before anything is looked at, so that it does not tell what exists.
        rules.check_transfer(&from.path, &to.path, FileType::Unknown)?;
    }
    from.check_tree()?;
    to.check_tree()?;
    locks.try_lock(LockKey::name(&from), LockMode::Exclusive)?;
    locks.try_lock(LockKey::name(&to), LockMode::Exclusive)?;

    let moved = from.stat()?;
    let existing = to.try_stat()?;
    if if_exists == IfExists::Fail && existing.is_some() {
        Condition::Absent.check(destination.display(), Some(""))?;
    }
    if from.path == to.path {
        return Ok(Outcome::Done);
    }
    if to.path.starts_with(&from.path) && moved.kind.is_dir() {
        return Err(move_into_itself(source).into());
    }
    if let Some(existing) = &existing {
        check_replaceable(context, &from, &moved, &to, existing)?;
    }

    // Given two hard links to one file, the kernel would do nothing and call it success. If the
    // file has only one link, the two names differ only in case, and that is a real rename.
    let is_same_file = existing.is_some_and(|existing| existing.id == moved.id);
    if is_same_file && !moved.kind.is_dir() && moved.links > 1 {
        return Err(same_file(source, destination).into());
    }

    if let Some(rules) = rules {
        rules.check_transfer(&from.path, &to.path, moved.kind)?;
        if existing.is_some() {
            rules.check_removal(&to.path)?;
        }
        if moved.kind.is_dir() && !rules.is_neutral_move(&from.path, &to.path) {
            if work != WorkKind::Long {
                return Ok(Outcome::NeedsLongWork);
            }
            context.lock_layout(locks, LockMode::Exclusive)?;
            check_all_movable(rules, &from, &to)?;
        }
    }

    match from.rename(&to, if_exists) {
        Ok(()) => {}
        Err(Errno::XDEV) if is_same_file => return Err(same_file(source, destination).into()),
        Err(Errno::XDEV) if work != WorkKind::Long => return Ok(Outcome::NeedsLongWork),
        Err(Errno::XDEV) => move_across_mounts(context, locks, &from, &to, if_exists)?,
        Err(errno) => return Err(Error::io(destination.display(), errno).into()),
    }

    to.dir.sync()?;
    if from.dir.stat.id != to.dir.stat.id {
        from.dir.sync()?;
    }
    Ok(Outcome::Done)
}

fn move_into_itself(source: &Path) -> Error {
    Error::invalid(format!("{} cannot be moved into itself", source.display()))
}

fn same_file(source: &Path, destination: &Path) -> Error {
    let source = source.display();
    let destination = destination.display();
    Error::invalid(format!("{source} and {destination} are one file"))
}

/// Refuses to replace a link, something of another kind, or the target of the link that is moved.
fn check_replaceable(
    context: &FsContext,
    from: &Location,
    moved: &Stat,
    to: &Location,
    existing: &Stat,
) -> Result<()> {
    let source = from.path.display();
    let destination = to.path.display();

    if existing.kind.is_symlink() || existing.kind.is_dir() != moved.kind.is_dir() {
        let message = format!("{destination} is in the way: it is a link, or of another kind");
        return Err(kind_mismatch(message, moved, existing));
    }

    if moved.kind.is_symlink()
        && let Ok((target, _)) = context.view.follow(&from.path)
        && target.path == to.path
    {
        return Err(Error::invalid(format!(
            "{source} is a link to {destination}, which the move would destroy"
        )));
    }
    Ok(())
}

/// Moves by copying and then removing, in the steps that the module's header gives.
fn move_across_mounts(
    context: &FsContext,
    locks: &HeldLocks,
    from: &Location,
    to: &Location,
    if_exists: IfExists,
) -> Result<()> {
    let tree = scan_tree(context, from, |relative_path, kind| {
        if let Some(rules) = &context.view.rules {
            let source = member_path(from, relative_path);
            rules.check_transfer(&source, &member_path(to, relative_path), kind)?;
        }
        Ok(true)
    })?;
    let entries = &tree.value;
    let mut sources = Cursor::new(from);
    check_source_writable(&mut sources, entries)?;

    let mut drafts = Drafts::new(&context.disk.journal);
    let draft = drafts.add_beside(to);
    Copier::new(context, locks, from, Preserve::All).create_tree(entries, &draft)?;

    draft.rename(to, if_exists).map_err(Error::at(&to.path))?;
    drafts.mark_published();
    to.dir.sync()?;

    remove_source(locks, &mut sources, entries, to).map_err(|error| source_remains(error, to))
}

/// Checks that names can be removed from the source's parent, and from each of its directories.
fn check_source_writable(sources: &mut Cursor, entries: &[TreeEntry]) -> Result<()> {
    let parent = &sources.top().dir;
    check_writable(parent, Path::new(".")).map_err(Error::at(&parent.path))?;

    for entry in entries {
        if entry.stat.kind.is_dir() {
            let directory = sources.locate(&entry.relative_path)?;
            check_writable(&directory.dir, Path::new(&directory.name))
                .map_err(Error::at(&directory.path))?;
        }
    }
    Ok(())
}

fn check_writable(dir: &Dir, name: &Path) -> Result<(), Errno> {
    accessat(dir, name, Access::WRITE_OK, AtFlags::empty())
}

/// Removes the entries from the source, children first, and stops at one whose copy is missing.
fn remove_source(
    locks: &HeldLocks,
    sources: &mut Cursor,
    entries: &[TreeEntry],
    copy: &Location,
) -> Result<()> {
    let mut copies = Cursor::new(copy);
    for entry in entries.iter().rev() {
        copies.locate(&entry.relative_path)?.stat()?;

        let source = sources.locate(&entry.relative_path)?;
        remove_if_unchanged(locks, &source, &entry.stat)?;
    }
    Ok(())
}

/// Removes `source` unless it differs from what was `scanned`. What was written to it during the
/// copy is not in the copy, and so must stay.
fn remove_if_unchanged(locks: &HeldLocks, source: &Location, scanned: &Stat) -> Result<()> {
    let unlink = |flags| source.unlink(flags).map_err(Error::at(&source.path));
    if scanned.kind.is_dir() {
        return unlink(AtFlags::REMOVEDIR);
    }

    let _guards = locks.block_on_contents(&[(scanned.id, LockMode::Exclusive)]);
    let Some(current) = source.try_stat()? else {
        return Ok(());
    };
    let is_unchanged = current.id == scanned.id
        && current.size == scanned.size
        && current.modified == scanned.modified;
    if !is_unchanged {
        let path = source.path.display();
        return Err(Error::conflict(format!("{path} changed during the move")));
    }
    unlink(AtFlags::empty())
}

/// Adds to an error of [`remove_source`] that the copy was made. A conflict keeps its kind.
fn source_remains(error: Error, copy: &Location) -> Error {
    let copy = copy.path.display();
    let done = format!("all was copied to {copy}, but some of the source stays");
    if error.is(ErrorKind::Conflict) {
        error.context(done)
    } else {
        error.after_partial_change(done)
    }
}
