//! Ranged reads, and listings in pages.

use std::path::Path;

use alcove_guest::streaming::{ByteRange, ListPage, Page, PageEntry, Part, ReadRange};
use alcove_guest::{Caller, Metadata, Result, Uri};

use crate::archive::{Compression, Extent};
use crate::inflate::Inflater;
use crate::mount::{self, Location};
use crate::{Zip, is_directory_error};

impl ReadRange for Zip {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let Location::InArchive { file, member_path } = mount::locate(uri)? else {
            return Err(is_directory_error(uri));
        };
        if let Some(inflater) = self.paused.take(&file, &member_path, range.offset) {
            return self.paused.advance(inflater, range);
        }

        let archive = self.open(&file)?;
        let metadata = archive.find(&member_path)?.metadata();
        // A small member is read whole, so that its checksum is checked whatever the range.
        if metadata.size.unwrap_or_default() <= Part::MAX_BYTES {
            return Ok(Part::cut(metadata, &archive.read(&member_path)?, range));
        }

        let extent = archive.extent(&member_path)?;
        match extent.compression {
            Compression::Stored => open_stored(&file, metadata, &extent, range),
            Compression::Deflated => {
                let inflater = Inflater::new(&file, &member_path, metadata, extent)?;
                self.paused.advance(inflater, range)
            }
        }
    }
}

/// Has the host send a range of a member that is not compressed, straight from the archive's file.
fn open_stored(file: &Path, metadata: Metadata, extent: &Extent, range: ByteRange) -> Result<Part> {
    let wanted = range.within(extent.size);
    let in_archive = ByteRange::new(extent.start + wanted.start, wanted.end - wanted.start);

    let mut part = Part::open_file(&file.to_string_lossy(), in_archive)?;
    // The positions are only right for the version of the file that the index came from.
    extent.version.require_of(file)?;
    part.metadata = metadata;
    Ok(part)
}

impl ListPage for Zip {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        match mount::locate(uri)? {
            Location::Directory(directory) => {
                let mut names = mount::list(&directory)?;
                names.retain(|name| Some(name.as_str()) > cursor);
                names.sort_unstable();

                let entries = names
                    .into_iter()
                    .map(|name| PageEntry::new(name, Metadata::directory()));
                Ok(Page::take(entries, limit))
            }
            Location::InArchive { file, member_path } => {
                let archive = self.open_directory(uri, &file, &member_path)?;
                let entries = archive
                    .children(&member_path, cursor)
                    .map(|(name, member)| PageEntry::new(name, member.metadata()));
                Ok(Page::take(entries, limit))
            }
        }
    }
}
