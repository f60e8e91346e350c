//! The verb `list`, which reads a directory.

use std::ffi::OsStr;
use std::path::Path;

use alcove_core::resource::{Entry, Error, Kind, Reason, Result, sort_entries};
use alcove_core::sync::Reserved;
use rustix::fs::{AtFlags, FileType, statat};

use super::disk::FsContext;
use super::draft::is_draft;
use super::path::Dir;

pub(super) fn list(context: &FsContext, path: &Path) -> Result<Reserved<Vec<Entry>>> {
    let directory = {
        let (location, _) = context.view.follow(path)?;
        location.open_directory()?
    };

    let limit = context.disk.limits.file_entries;
    let mut entries = Vec::new();
    let mut reservation = context.budget.batch();

    directory.for_each_entry(|name, listed_type| {
        if is_draft(name) {
            return Ok(());
        }
        if entries.len() == limit {
            return Err(too_many_entries(path, limit));
        }

        let kind = entry_kind(&directory, name, listed_type);
        let entry = Entry::new(name.to_string_lossy().into_owned(), kind);
        reservation.add(entry.weight())?;
        entries.push(entry);
        Ok(())
    })?;

    let reservation = reservation.finish()?;
    sort_entries(&mut entries);
    Ok(Reserved {
        value: entries,
        reservation,
    })
}

/// Returns the kind of an entry. A link counts as its target, so that a dialog can enter a linked
/// folder, and as a file if it leads nowhere.
pub(super) fn entry_kind(directory: &Dir, name: &OsStr, listed_type: FileType) -> Kind {
    let is_directory = match listed_type {
        FileType::Symlink | FileType::Unknown => match statat(directory, name, AtFlags::empty()) {
            Ok(target) => FileType::from_raw_mode(target.st_mode).is_dir(),
            Err(_) => false,
        },
        known => known.is_dir(),
    };

    if is_directory {
        Kind::Directory
    } else {
        Kind::File
    }
}

fn too_many_entries(path: &Path, limit: usize) -> Error {
    let path = path.display();
    let message = format!("{path} has more than {limit} entries (limits.file_entries)");
    Error::invalid(message).with_reason(Reason::TooLarge)
}
