use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, FileTimes, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::disk::{FileId, Visit, id_of, lock_for_copy, look, open_regular, require_regular, sync, sync_parent};
use super::tree::{Item, inventory};
use super::write::{create, reserve};
use crate::resource::{Charged, Condition, Error, Result};

pub(super) fn copy(visit: &Visit, source: &Path, destination: &Path, fail_if_exists: bool) -> Result<()> {
    let (from, to) = (visit.follow(source)?, visit.aim(destination)?);
    visit.check_tree(&from)?;
    let check_absent = || match look(&to)? {
        Some(_) if fail_if_exists => Condition::Absent.check(destination.display(), Some("")),
        _ => Ok(()),
    };
    if to.starts_with(&from) {
        check_absent()?;
        return Err(onto_itself(&from));
    }
    let _names = lock_for_copy(&visit.disk.names, from.clone(), to.clone());
    check_absent()?;
    let Charged { value: items, lease: _lease } = inventory(visit, &from)?;
    let sources = items.iter().map(|item| id_of(&item.found)).collect();
    for item in &items {
        check_target(visit, item, &from, &sources, &item.under(&to))?;
    }
    reproduce(visit, &items, &from, &to, Fidelity::Content)
}

fn onto_itself(source: &Path) -> Error {
    Error::invalid(format!("{} cannot be copied onto or into itself", source.display()))
}

fn check_target(visit: &Visit, item: &Item, from: &Path, sources: &HashSet<FileId>, target: &Path) -> Result<()> {
    visit.check(target)?;
    if target.starts_with(from) {
        return Err(onto_itself(from));
    }
    match look(target)? {
        // It may be a hard link to any file of the source.
        Some(there) if sources.contains(&id_of(&there)) => Err(onto_itself(&item.under(from))),
        Some(there) if item.found.is_file() => require_regular(target, &there).and(visit.check_file(target, &there)),
        Some(there) if there.file_type() != item.found.file_type() => {
            Err(Error::denied(format!("{} is in the way, and is of another kind", target.display())))
        }
        Some(there) if there.is_symlink() => visit.check_tree(target),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fidelity {
    /// A copy: new files of the daemon's own, with the source's permissions.
    Content,
    /// A move: owners, times and special mode bits too.
    Exact,
}

/// Makes the items again under `to`. On a failure, whatever was newly made is taken away.
pub(super) fn reproduce(visit: &Visit, items: &[Item], from: &Path, to: &Path, fidelity: Fidelity) -> Result<()> {
    let mut made: Vec<(&Item, PathBuf)> = Vec::new();
    let mut fill = || {
        for item in items {
            let target = item.under(to);
            if place(visit, item, &item.under(from), &target)? {
                made.push((item, target));
            }
        }
        // Children first: a directory that becomes read-only must be full by then.
        for (item, target) in made.iter().rev() {
            finish(item, target, fidelity).map_err(Error::at(target))?;
        }
        sync_parent(to)
    };
    fill().inspect_err(|_| {
        for (item, target) in made.iter().rev() {
            let _ = if item.found.is_dir() { fs::remove_dir(target) } else { fs::remove_file(target) };
        }
    })
}

/// Answers whether the target is new.
fn place(visit: &Visit, item: &Item, source: &Path, target: &Path) -> Result<bool> {
    let is_new = look(target)?.is_none();
    if item.found.is_file() {
        copy_file(visit, source, target, is_new)?;
    } else if item.found.is_symlink() {
        let text = fs::read_link(source).map_err(Error::at(source))?;
        if !is_new {
            fs::remove_file(target).map_err(Error::at(target))?;
        }
        symlink(text, target).map_err(Error::at(target))?;
    } else if is_new {
        DirBuilder::new().mode(0o700).create(target).map_err(Error::at(target))?;
    }
    Ok(is_new)
}

fn copy_file(visit: &Visit, source: &Path, target: &Path, is_new: bool) -> Result<()> {
    let (input, found) = open_regular(source, OFlags::RDONLY, 0)?;
    let limit = visit.disk.limits.resource.0;
    // Up to the size that it has now, unless it claims none, so that a growing log has an end.
    let size = || input.metadata().map(|now| now.len());
    let pour = |mut output: &File| {
        io::copy(&mut (&input).take(Some(size()?).filter(|&size| size > 0).unwrap_or(limit)), &mut output)
    };
    let lock = |target| lock_for_copy(&visit.disk.contents, id_of(&found), target);
    if is_new {
        return create(target, 0o600, lock, |output| pour(output).map(drop));
    }
    let (output, old) = open_regular(target, OFlags::WRONLY, 0)?;
    if id_of(&found) == id_of(&old) {
        return Err(onto_itself(source));
    }
    let _contents = lock(id_of(&old));
    let replace = || {
        reserve(&output, 0, size()?, old.len())?;
        output.set_len(pour(&output)?)?;
        sync(&output)
    };
    replace().map_err(Error::at(target))
}

fn finish(item: &Item, target: &Path, fidelity: Fidelity) -> io::Result<()> {
    let found = &item.found;
    // Only root may give a file away, and a set-id bit must not pass to another owner.
    let same_owner = fidelity == Fidelity::Exact && lchown(target, Some(found.uid()), Some(found.gid())).is_ok();
    if found.is_symlink() {
        return Ok(());
    }
    let file = File::open(target)?;
    if fidelity == Fidelity::Exact {
        file.set_times(FileTimes::new().set_modified(found.modified()?))?;
    }
    file.set_permissions(Permissions::from_mode(found.mode() & if same_owner { 0o7777 } else { 0o777 }))?;
    if found.is_dir() { sync(&file) } else { Ok(()) }
}
