//! Making, removing and moving names. A link is always acted on itself.

use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, RenameFlags, accessat, renameat, renameat_with, unlinkat};
use rustix::io::Errno;

use super::copy::{Copier, Fidelity};
use super::disk::{FsContext, Work};
use super::draft::Drafts;
use super::locks::{Access, Attempt, HeldLocks};
use super::path::{Cursor, Dir, Name, Stat, check_depth};
use super::tree::{Item, inventory, remove_tree};
use alcove_core::fs::real_path;
use alcove_core::resource::{Condition, Error, Result};

pub(super) fn mkdir(visit: &FsContext, path: &Path) -> Result<()> {
    // This only finds where the links lead. The walk below follows none, and judges each step.
    let real = real_path(path);
    check_depth(&real)?;
    let mut dir = Dir::root(visit.view.guard.as_ref())?;
    let mut names = real.strip_prefix("/").unwrap_or(&real).iter();
    while let Some(next) = names.next() {
        let name = dir.name(next)?;
        let is_directory = || Ok::<_, Error>(name.look()?.is_some_and(|found| found.kind.is_dir()));
        if !is_directory()? {
            name.check_below(names.as_path())?;
            match name.make_directory(Mode::from_raw_mode(0o777)) {
                Ok(()) => dir.sync()?,
                Err(_) if is_directory()? => {}
                Err(error) => return Err(error),
            }
        }
        dir = name.enter()?;
    }
    Ok(())
}

/// What a call that began as short work came to.
pub(super) enum Outcome {
    Done,
    /// It has changed nothing, and is to be run again as long work.
    IsLong,
}

pub(super) fn delete(
    visit: &FsContext,
    locks: &mut HeldLocks,
    work: Work,
    path: &Path,
    recursive: bool,
) -> Attempt<Outcome> {
    let name = visit.view.aim(path)?;
    name.check_tree()?;
    locks.try_lock(&name, Access::Exclusive)?;
    let is_directory = name.stat()?.kind.is_dir();
    if is_directory && recursive {
        if !matches!(work, Work::Long) {
            return Ok(Outcome::IsLong);
        }
        remove_tree(&name)?;
    } else {
        let flags = if is_directory {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        unlinkat(&*name.dir, &name.name, flags).map_err(|error| match error {
            Errno::NOTEMPTY | Errno::EXIST => Error::denied(format!(
                "{} is a directory that is not empty; deleting it needs recursive",
                path.display()
            )),
            error => name.error(error),
        })?;
    }
    name.dir.sync()?;
    Ok(Outcome::Done)
}

pub(super) fn rename(
    visit: &FsContext,
    locks: &mut HeldLocks,
    work: Work,
    source: &Path,
    destination: &Path,
    fail_if_exists: bool,
) -> Attempt<Outcome> {
    let from = visit.view.aim(source)?;
    let to = visit.view.aim(destination)?;
    from.check_tree()?;
    to.check_tree()?;
    locks.try_lock(&from, Access::Exclusive)?;
    locks.try_lock(&to, Access::Exclusive)?;
    let moving = from.stat()?;
    let there = to.look()?;
    if fail_if_exists && there.is_some() {
        Condition::Absent.check(destination.display(), Some(""))?;
    }
    if from.path == to.path {
        return Ok(Outcome::Done);
    }
    if to.path.starts_with(&from.path) && moving.kind.is_dir() {
        return Err(
            Error::invalid(format!("{} cannot be moved into itself", source.display())).into(),
        );
    }
    if let Some(there) = &there {
        check_replaceable(visit, &from, &moving, &to, there)?;
    }
    let are_one = there.is_some_and(|there| there.id == moving.id);
    let one_file = || {
        Error::invalid(format!(
            "{} and {} are one file",
            source.display(),
            destination.display()
        ))
    };
    // The kernel would do nothing, and call it success. With one link, the names differ only in case.
    if are_one && !moving.kind.is_dir() && moving.links > 1 {
        return Err(one_file().into());
    }
    match rename_name(&from, &to, fail_if_exists) {
        Err(Errno::XDEV) if are_one => return Err(one_file().into()),
        Err(Errno::XDEV) if !matches!(work, Work::Long) => return Ok(Outcome::IsLong),
        Err(Errno::XDEV) => move_across(visit, locks, &from, &to, fail_if_exists)?,
        outcome => outcome.map_err(Error::at(destination))?,
    }
    to.dir.sync()?;
    if from.dir.stat.id != to.dir.stat.id {
        from.dir.sync()?;
    }
    Ok(Outcome::Done)
}

fn check_replaceable(
    visit: &FsContext,
    from: &Name,
    moving: &Stat,
    to: &Name,
    there: &Stat,
) -> Result<()> {
    let source = from.path.display();
    let destination = to.path.display();
    if there.kind.is_symlink() || there.kind.is_dir() != moving.kind.is_dir() {
        return Err(Error::denied(format!(
            "{destination} is in the way: it is a link, or of another kind"
        )));
    }
    if moving.kind.is_symlink()
        && visit
            .view
            .follow(&from.path)
            .is_ok_and(|(target, _)| target.path == to.path)
    {
        return Err(Error::invalid(format!(
            "{source} is a link to {destination}, which the move would destroy"
        )));
    }
    Ok(())
}

pub(super) fn rename_name(from: &Name, to: &Name, fail_if_exists: bool) -> Result<(), Errno> {
    rename_at(
        &*from.dir,
        from.name.as_ref(),
        &*to.dir,
        to.name.as_ref(),
        fail_if_exists,
    )
}

pub(crate) fn rename_at(
    from_dir: impl AsFd,
    from: &Path,
    to_dir: impl AsFd,
    to: &Path,
    fail_if_exists: bool,
) -> Result<(), Errno> {
    if fail_if_exists {
        match renameat_with(&from_dir, from, &to_dir, to, RenameFlags::NOREPLACE) {
            // On a filesystem without the flag, such as NFS, a look just before has to do.
            Err(Errno::INVAL) if Stat::at(&to_dir, to.as_os_str()).is_ok() => {
                return Err(Errno::EXIST);
            }
            Err(Errno::INVAL) => {}
            outcome => return outcome,
        }
    }
    renameat(from_dir, from, to_dir, to)
}

/// Builds the whole copy beside the destination, so that a failure leaves both ends as they were.
fn move_across(
    visit: &FsContext,
    locks: &HeldLocks,
    from: &Name,
    to: &Name,
    fail_if_exists: bool,
) -> Result<()> {
    let items = inventory(visit, from)?;
    let mut sources = Cursor::new(from);
    let check_writable = |dir: &Dir, name: &Path, path: &Path| {
        accessat(dir, name, rustix::fs::Access::WRITE_OK, AtFlags::empty()).map_err(Error::at(path))
    };
    check_writable(&from.dir, Path::new("."), &from.dir.path)?;
    for item in items.value.iter().filter(|item| item.found.kind.is_dir()) {
        let directory = sources.name(&item.relative)?;
        check_writable(&directory.dir, directory.name.as_ref(), &directory.path)?;
    }

    let mut drafts = Drafts::new(&visit.disk.journal);
    let draft = drafts.beside(to);
    Copier::new(visit, locks, from, Fidelity::Exact).make_tree(&items.value, &draft)?;
    rename_name(&draft, to, fail_if_exists).map_err(Error::at(&to.path))?;
    drafts.all_published();
    to.dir.sync()?;

    let mut copies = Cursor::new(to);
    let mut remove = |item: &Item| {
        copies.name(&item.relative)?.stat()?;
        remove_if_unchanged(locks, item, &sources.name(&item.relative)?)
    };
    items
        .value
        .iter()
        .rev()
        .try_for_each(&mut remove)
        .map_err(|error| {
            let done = format!(
                "all was copied to {}, but some of the source stays",
                to.path.display()
            );
            if error.is(alcove_core::resource::ErrorKind::Conflict) {
                error.context(done)
            } else {
                error.after_partial_change(done)
            }
        })
}

/// What was written to the source during the copy is not in the copy, and so must stay.
fn remove_if_unchanged(locks: &HeldLocks, item: &Item, name: &Name) -> Result<()> {
    let unlink = |flags| unlinkat(&*name.dir, &name.name, flags).map_err(Error::at(&name.path));
    if item.found.kind.is_dir() {
        return unlink(AtFlags::REMOVEDIR);
    }
    let _content = locks.block_on_contents(&[(item.found.id, Access::Exclusive)]);
    let version = |file: &Stat| (file.id, file.size, file.modified);
    match name.look()? {
        Some(now) if version(&now) != version(&item.found) => Err(Error::conflict(format!(
            "{} changed during the move",
            name.path.display()
        ))),
        Some(_) => unlink(AtFlags::empty()),
        None => Ok(()),
    }
}
