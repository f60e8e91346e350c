//! Lends a folder of the store to a search. A reader needs no lock here.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use alcove_core::resource::{DiskFile, DiskFolder, Kind, OnEntry};
use rustix::fs::{FileType, Mode, OFlags, RawDir, openat};

use super::list::{BUFFER_BYTES, next_entry};
use super::object_file::{FileStat, ObjectFile, READ_FLAGS};

/// An open folder below the top of the store, where there are no drafts.
pub(super) struct ScannedFolder(pub OwnedFd);

impl ScannedFolder {
    fn open_entry(&self, name: &str, flags: OFlags) -> Option<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(&self.0, name, flags, Mode::empty()).ok()
    }
}

impl DiskFolder for ScannedFolder {
    fn list(&self, on_entry: OnEntry) -> Option<()> {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut entries = RawDir::new(&self.0, &mut buffer);

        while let Some(entry) = next_entry(&mut entries).ok()? {
            let name = match entry.file_name().to_str() {
                Ok("." | "..") | Err(_) => continue,
                Ok(name) => name,
            };
            let file_type = match entry.file_type() {
                FileType::Unknown => FileStat::at(&self.0, name).ok()?.kind(),
                known => known,
            };
            match file_type {
                FileType::RegularFile => on_entry(name, Kind::File)?,
                FileType::Directory => on_entry(name, Kind::Directory)?,
                _ => {}
            }
        }
        Some(())
    }

    fn enter(&self, name: &str) -> Option<Box<dyn DiskFolder>> {
        let folder = self.open_entry(name, OFlags::RDONLY | OFlags::DIRECTORY)?;
        Some(Box::new(Self(folder)))
    }

    fn open(&self, name: &str) -> Option<DiskFile> {
        let object = ObjectFile::if_regular(self.open_entry(name, READ_FLAGS)?).ok()??;
        Some(DiskFile {
            size: object.size(),
            file: object.file,
            guard: None,
        })
    }
}
