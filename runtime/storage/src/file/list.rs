use std::path::Path;

use rustix::fs::{AtFlags, FileType, statat};

use super::disk::FsContext;
use super::draft::is_draft;
use alcove_core::resource::{Entry, Error, Kind, Result, sort_entries};
use alcove_core::sync::Reserved;

pub(super) fn list(visit: &FsContext, path: &Path) -> Result<Reserved<Vec<Entry>>> {
    let directory = visit.view.follow(path)?.0.open_directory()?;
    let limit = visit.disk.limits.file_entries;
    let mut entries = Vec::new();
    let mut tab = visit.budget.batch();

    directory.for_each_entry(|name, listed| {
        if is_draft(name) {
            return Ok(());
        }
        if entries.len() == limit {
            let path = path.display();
            return Err(Error::invalid(format!(
                "{path} has more than {limit} entries (limits.file_entries)"
            )));
        }
        // A link is listed as its target, so that a dialog can enter a linked folder.
        let file_type = match listed {
            FileType::Symlink | FileType::Unknown => statat(&*directory, name, AtFlags::empty())
                .map_or(FileType::Unknown, |target| {
                    FileType::from_raw_mode(target.st_mode)
                }),
            known => known,
        };
        let kind = if file_type.is_dir() {
            Kind::Directory
        } else {
            Kind::File
        };
        let entry = Entry::new(name.to_string_lossy().into_owned(), kind);
        tab.add(entry.weight())?;
        entries.push(entry);
        Ok(())
    })?;
    let reservation = tab.finish()?;
    sort_entries(&mut entries);
    Ok(Reserved {
        value: entries,
        reservation,
    })
}
