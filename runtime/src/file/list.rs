use std::mem::MaybeUninit;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, statat};

use super::disk::Visit;
use crate::resource::{Charged, Entry, Error, Kind, Result, sort_entries};

pub(super) fn list(visit: &Visit, path: &Path) -> Result<Charged<Vec<Entry>>> {
    let real = visit.follow(path)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let directory = rustix::fs::open(&real, flags, Mode::empty()).map_err(Error::at(path))?;
    let mut buffer = vec![MaybeUninit::uninit(); 64 * 1024];
    let mut found = RawDir::new(&directory, &mut buffer);
    let (mut entries, mut tab) = (Vec::new(), visit.allowance.tab());
    let limit = visit.disk.limits.file_entries;

    while let Some(entry) = found.next() {
        let entry = entry.map_err(Error::at(path))?;
        let name = entry.file_name();
        if matches!(name.to_bytes(), b"." | b"..") {
            continue;
        }
        if entries.len() == limit {
            let path = path.display();
            return Err(Error::invalid(format!("{path} has more than {limit} entries (limits.file_entries)")));
        }
        // A link is listed as its target, so that a dialog can enter a linked folder.
        let file_type = match entry.file_type() {
            FileType::Symlink | FileType::Unknown => statat(&directory, name, AtFlags::empty())
                .map_or(FileType::Unknown, |target| FileType::from_raw_mode(target.st_mode)),
            known => known,
        };
        let kind = if file_type.is_dir() { Kind::Directory } else { Kind::File };
        let entry = Entry { name: name.to_string_lossy().into_owned(), kind };
        tab.add(entry.weight())?;
        entries.push(entry);
    }
    let lease = tab.close()?;
    sort_entries(&mut entries);
    Ok(Charged { value: entries, lease })
}
