use std::path::Path;

use rustix::fs::{AtFlags, FileType, statat};

use super::disk::Visit;
use super::draft::is_draft;
use crate::resource::{Charged, Entry, Error, Kind, Result, sort_entries};

pub(super) fn list(visit: &Visit, path: &Path) -> Result<Charged<Vec<Entry>>> {
    let directory = visit.view.follow(path)?.0.open_directory()?;
    let limit = visit.disk.limits.file_entries;
    let mut entries = Vec::new();
    let mut tab = visit.allowance.tab();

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
        let entry = Entry {
            name: name.to_string_lossy().into_owned(),
            kind,
        };
        tab.add(entry.weight())?;
        entries.push(entry);
        Ok(())
    })?;
    let lease = tab.close()?;
    sort_entries(&mut entries);
    Ok(Charged {
        value: entries,
        lease,
    })
}
