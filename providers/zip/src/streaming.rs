//! Ranged reads, and listings in pages.

use alcove_guest::streaming::{ByteRange, ListPage, Page, PageEntry, Part, ReadRange};
use alcove_guest::{Caller, Metadata, Result, Uri};

use crate::index::Storage;
use crate::location::{self, Location};
use crate::settings::Settings;
use crate::zip::MemberRead;
use crate::{Zip, is_directory_error};

impl ReadRange for Zip {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let settings = Settings::load()?;
        let Location::InArchive { file, member_path } = location::locate(&settings.root, uri)?
        else {
            return Err(is_directory_error(uri));
        };
        if let Some(read) = self.paused.take(&file, &member_path, range.offset) {
            return self.paused.advance(read, range);
        }

        let archive = self.open(&settings, &file)?;
        let entry = archive.find_file(&member_path)?;
        // A small member is read whole, so that its checksum is checked whatever the range.
        if entry.size <= Part::MAX_BYTES {
            let content = archive.read(&member_path, entry)?;
            return Ok(Part::cut(entry.metadata(), &content, range));
        }
        let packed = match entry.storage {
            Storage::Zip(packed) if packed.is_compressed() => packed,
            _ => return archive.read_range(&member_path, entry, range),
        };

        let read = MemberRead {
            decoder: archive.start_decoder(&member_path, packed)?,
            file,
            member_path,
            entry,
        };
        self.paused.advance(read, range)
    }
}

impl ListPage for Zip {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let settings = Settings::load()?;
        match location::locate(&settings.root, uri)? {
            Location::Directory(path) => {
                let entries = location::list(&settings.root, &path)?
                    .into_iter()
                    .map(|name| PageEntry::new(name, Metadata::directory()));
                Ok(Page::after(entries, cursor, limit))
            }
            Location::InArchive { file, member_path } => {
                let archive = self.open(&settings, &file)?;
                let directory = archive.find_directory(&member_path)?;
                let entries = archive
                    .index()
                    .children(&directory, cursor)
                    .map(|(name, member)| PageEntry::new(name, member.metadata()));
                Ok(Page::take(entries, limit))
            }
        }
    }
}
