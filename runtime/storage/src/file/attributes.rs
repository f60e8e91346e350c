//! Sets the modification time and the executable bit, alone or as part of a write.
//!
//! The kernel lets only a file's owner set them, whoever else may write it. A write with
//! attributes that could not be set is refused before it changes a byte.

use std::fs::{File, FileTimes};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use alcove_core::fs::mode::{as_executable, as_not_executable};
use alcove_core::resource::{Attributes, Error, ErrorKind, Result};
use rustix::fs::{Mode, OFlags, fchmod, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;

use super::disk::FsContext;
use super::locks::{Attempt, HeldLocks, LockKey, LockMode};
use super::path::{Location, Stat, sync_all, sync_data};

/// Carries out the verb `set attributes`. Like a write, it refuses a link as the last name.
pub(super) fn set_attributes(
    context: &FsContext,
    locks: &mut HeldLocks,
    path: &Path,
    attributes: Attributes,
) -> Attempt<()> {
    if attributes.is_empty() {
        return Ok(check_not_own(context, path)?);
    }

    let location = context.view.locate(path)?;
    locks.try_lock(LockKey::name(&location), LockMode::Shared)?;
    let found = location.stat()?;
    if found.kind.is_dir() && attributes.executable != Some(true) {
        return Ok(set_on_directory(&location, attributes)?);
    }
    location.check_regular(&found)?;

    // Either kind of access will do, and a file may allow just one of them.
    let (file, stat) = match location.open_file(OFlags::RDONLY) {
        Err(error) if error.is(ErrorKind::Denied) => location.open_file(OFlags::WRONLY)?,
        opened => opened?,
    };
    locks.try_lock(LockKey::Content(stat.id), LockMode::Exclusive)?;
    check_settable(&file, &stat, attributes, path)?;
    Ok(apply_and_sync(&file, attributes).map_err(Error::at(path))?)
}

/// Refuses a path that the guard closes. Nothing need exist there.
fn check_not_own(context: &FsContext, path: &Path) -> Result<()> {
    let Some(location) = Error::optional(context.view.locate(path))? else {
        return Ok(());
    };
    match location.try_stat()? {
        Some(stat) => location.check_content(&stat),
        None => Ok(()),
    }
}

/// Sets the time of a directory. It is no program, and its execute bits must stay as they are.
fn set_on_directory(location: &Location, mut attributes: Attributes) -> Result<()> {
    attributes.executable = None;
    let path = &location.path;
    let directory = location.open_directory()?;
    let descriptor = directory.as_fd().try_clone_to_owned();
    let file = File::from(descriptor.map_err(Error::at(path))?);

    check_settable(&file, &directory.stat, attributes, path)?;
    apply_and_sync(&file, attributes).map_err(Error::at(path))
}

/// Refuses attributes that need an ownership of `file` which the daemon lacks.
pub(super) fn check_settable(
    file: &File,
    stat: &Stat,
    attributes: Attributes,
    path: &Path,
) -> Result<()> {
    if attributes.modified.is_none() && new_mode(stat, attributes).is_none() {
        return Ok(());
    }

    // This flag needs the same right as setting an attribute does, but changes nothing on disk.
    let flags = fcntl_getfl(file).map_err(Error::at(path))?;
    if fcntl_setfl(file, flags | OFlags::NOATIME) == Err(Errno::PERM) {
        return Err(Error::denied(format!(
            "{} belongs to another user, so the daemon cannot set its time or its executable bit",
            path.display()
        )));
    }
    Ok(())
}

/// Sets `attributes` on a file whose content is complete, and makes both durable.
pub(super) fn apply_and_sync(file: &File, attributes: Attributes) -> io::Result<()> {
    if attributes.is_empty() {
        return sync_data(file);
    }

    if let Some(mode) = new_mode(&Stat::of(file)?, attributes) {
        fchmod(file, mode)?;
    }
    if let Some(time) = attributes.modified {
        file.set_times(FileTimes::new().set_modified(time))?;
    }
    sync_all(file)
}

/// Returns the mode that `attributes` give a file, or `None` if it stays as it is.
fn new_mode(stat: &Stat, attributes: Attributes) -> Option<Mode> {
    let mode = match attributes.executable? {
        true => as_executable(stat.mode),
        false => as_not_executable(stat.mode),
    };
    (mode != stat.mode).then_some(Mode::from_raw_mode(mode))
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::UNIX_EPOCH;

    use rustix::process::Uid;
    use rustix::thread::set_thread_uid;

    use super::*;

    /// Only root could make a file for another user, so this asks about `/`. That changes nothing.
    fn check_on_the_root_directory(attributes: Attributes) -> Result<()> {
        let check = move || {
            // Root owns it, and so gives up its rights on this thread. Anybody else is refused.
            let _ = set_thread_uid(Uid::from_raw(12345));
            let path = Path::new("/");
            let file = File::open(path).unwrap();
            check_settable(&file, &Stat::of(&file).unwrap(), attributes, path)
        };
        thread::spawn(check).join().unwrap()
    }

    #[test]
    fn only_a_change_of_attributes_needs_the_files_owner() {
        let unchanged = Attributes::new();
        for changed in [unchanged.modified(UNIX_EPOCH), unchanged.executable(false)] {
            let error = check_on_the_root_directory(changed).unwrap_err();
            assert!(error.to_string().contains("another user"), "{error}");
        }
        check_on_the_root_directory(unchanged).unwrap();
    }
}
