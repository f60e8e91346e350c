//! Making, removing and moving names. A link is always acted on itself.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, CWD, RenameFlags, access, renameat_with};
use rustix::io::Errno;

use super::copy::{Fidelity, reproduce};
use super::disk::{Visit, id_of, look, sync_parent};
use super::tree::{Item, check_depth, inventory};
use crate::resource::{Charged, Condition, Error, Result, real_path};

pub(super) fn mkdir(visit: &Visit, path: &Path) -> Result<()> {
    let real = real_path(path);
    visit.check(&real)?;
    let missing: Vec<_> = real.ancestors().take_while(|ancestor| !ancestor.is_dir()).collect();
    for directory in missing.into_iter().rev() {
        match fs::create_dir(directory) {
            Ok(()) => sync_parent(directory)?,
            Err(_) if directory.is_dir() => {}
            Err(error) => return Err(Error::io(directory.display(), error)),
        }
    }
    Ok(())
}

pub(super) fn delete(visit: &Visit, path: &Path, recursive: bool) -> Result<()> {
    let real = visit.aim(path)?;
    visit.check_tree(&real)?;
    let _name = visit.lock_name(&real);
    if !fs::symlink_metadata(&real).map_err(Error::at(path))?.is_dir() {
        fs::remove_file(&real).map_err(Error::at(path))?;
    } else if recursive {
        check_depth(&real)?;
        fs::remove_dir_all(&real).map_err(Error::at(path))?;
    } else {
        return Err(Error::denied(format!("{} is a directory; deleting it needs recursive", path.display())));
    }
    sync_parent(&real)
}

pub(super) fn rename(visit: &Visit, source: &Path, destination: &Path, fail_if_exists: bool) -> Result<()> {
    let (from, to) = (visit.aim(source)?, visit.aim(destination)?);
    visit.check_tree(&from)?;
    visit.check_tree(&to)?;
    let _names = (from != to).then(|| visit.lock_names(&from, &to));
    let moving = fs::symlink_metadata(&from).map_err(Error::at(source))?;
    let there = look(&to)?;
    if fail_if_exists && there.is_some() {
        return Condition::Absent.check(destination.display(), Some(""));
    }
    if from == to {
        return Ok(());
    }
    if to.starts_with(&from) && moving.is_dir() {
        return Err(Error::invalid(format!("{} cannot be moved into itself", source.display())));
    }
    if let Some(there) = &there {
        let destination = destination.display();
        if there.is_symlink() || there.is_dir() != moving.is_dir() {
            return Err(Error::denied(format!("{destination} is in the way: it is a link, or of another kind")));
        }
        if moving.is_symlink() && fs::canonicalize(&from).is_ok_and(|target| target == to) {
            return Err(Error::invalid(format!(
                "{} is a link to {destination}, which the move would destroy",
                source.display()
            )));
        }
    }
    let are_one = there.is_some_and(|there| id_of(&there) == id_of(&moving));
    let one_file = || Error::invalid(format!("{} and {} are one file", source.display(), destination.display()));
    // The kernel would do nothing, and call it success. With one link, the names differ only in case.
    if are_one && !moving.is_dir() && moving.nlink() > 1 {
        return Err(one_file());
    }
    match replace(&from, &to, fail_if_exists) {
        Err(Errno::XDEV) if are_one => return Err(one_file()),
        Err(Errno::XDEV) => move_across(visit, &from, &to, fail_if_exists)?,
        outcome => outcome.map_err(Error::at(destination))?,
    }
    sync_parent(&to)?;
    if from.parent() == to.parent() { Ok(()) } else { sync_parent(&from) }
}

fn replace(from: &Path, to: &Path, fail_if_exists: bool) -> Result<(), Errno> {
    if fail_if_exists {
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // A filesystem without the flag: the caller's look, under its lock, has to do.
            Err(Errno::INVAL) => {}
            outcome => return outcome,
        }
    }
    rustix::fs::rename(from, to)
}

/// Builds the whole copy beside the destination, so that a failure leaves both ends as they were.
fn move_across(visit: &Visit, from: &Path, to: &Path, fail_if_exists: bool) -> Result<()> {
    let Charged { value: items, lease: _lease } = inventory(visit, from)?;
    let directories = items.iter().filter(|item| item.found.is_dir()).map(|item| item.under(from));
    for directory in directories.chain(from.parent().map(Path::to_owned)) {
        access(&directory, Access::WRITE_OK).map_err(Error::at(&directory))?;
    }
    let draft = to.with_file_name(format!(".alcove-{}", uuid::Uuid::new_v4().simple()));
    reproduce(visit, &items, from, &draft, Fidelity::Exact)?;
    if let Err(error) = replace(&draft, to, fail_if_exists) {
        let _ = fs::remove_dir_all(&draft).or_else(|_| fs::remove_file(&draft));
        return Err(Error::io(to.display(), error));
    }
    sync_parent(to)?;
    let removed = items.iter().rev().try_for_each(|item| remove_if_unchanged(visit, item, &item.under(from)));
    removed.map_err(|error| {
        error.context(format_args!("all was copied to {}, but some of the source stays", to.display()))
    })
}

/// What was written to the source during the copy is not in the copy, and so must stay.
fn remove_if_unchanged(visit: &Visit, item: &Item, path: &Path) -> Result<()> {
    if item.found.is_dir() {
        return fs::remove_dir(path).map_err(Error::at(path));
    }
    let _content = visit.lock_content(id_of(&item.found));
    let version = |file: &fs::Metadata| (id_of(file), file.len(), file.modified().ok());
    match look(path)? {
        Some(now) if version(&now) != version(&item.found) => {
            Err(Error::conflict(format!("{} changed during the move", path.display())))
        }
        Some(_) => fs::remove_file(path).map_err(Error::at(path)),
        None => Ok(()),
    }
}
