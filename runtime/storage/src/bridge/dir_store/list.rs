//! Lists the objects in a folder of the store, whole or in pages.
//!
//! The cursor of a page is the kernel's own offset in the directory. It needs no state here, and a
//! page costs the same wherever it begins.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use alcove_core::resource::{Error, PageRequest};
use rustix::fs::{FileType, OFlags, RawDir, RawDirEntry, SeekFrom, seek};

use super::DirStore;
use super::draft::DRAFTS_FOLDER;
use super::error::{DiskResult, none_if_missing};
use super::object_file::{FileStat, open_without_links};
use crate::bridge::objects::{Depth, Listing, ListingPage, ObjectInfo, join};

/// The room for the entries that one system call reads, which is some hundreds of them.
pub(super) const BUFFER_BYTES: usize = 8 * 1024;

/// What an entry of a directory is to the store.
enum Found {
    Object(ObjectInfo),
    /// A folder, by its key. It may have no objects.
    Folder(String),
}

impl DirStore {
    /// Lists the folder with the key `top`, and stops once it has `enough` names.
    pub(super) fn walk(&self, top: String, depth: Depth, enough: usize) -> io::Result<Listing> {
        let mut listing = Listing::default();
        let mut pending_folders = vec![top];
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];

        while let Some(folder) = pending_folders.pop() {
            let Some(directory) = self.open_folder(&folder)? else {
                continue;
            };
            let mut entries = RawDir::new(&directory, &mut buffer);
            while let Some(entry) = next_entry(&mut entries)? {
                match examine(&directory, &folder, &entry)? {
                    Some(Found::Folder(key)) if depth == Depth::Recursive => {
                        pending_folders.push(key);
                    }
                    Some(found) => self.add_child(&mut listing, found)?,
                    None => {}
                }
                if listing.len() >= enough {
                    return Ok(listing);
                }
            }
        }
        Ok(listing)
    }

    /// Lists one page of the folder with the key `folder`.
    pub(super) fn read_page(&self, folder: &str, request: PageRequest) -> DiskResult<ListingPage> {
        let mut page = ListingPage::default();
        let Some(directory) = self.open_folder(folder)? else {
            return Ok(page);
        };

        let mut offset = 0;
        if let Some(cursor) = &request.cursor {
            let foreign = || Error::invalid("the cursor is not one of this listing");
            offset = cursor.parse().map_err(|_| foreign())?;
            seek(&directory, SeekFrom::Start(offset)).map_err(|_| foreign())?;
        }

        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut entries = RawDir::new(&directory, &mut buffer);
        while let Some(entry) = next_entry(&mut entries)? {
            if page.listing.len() >= request.limit {
                page.next = Some(offset.to_string());
                break;
            }
            offset = entry.next_entry_cookie();
            if let Some(found) = examine(&directory, folder, &entry)? {
                self.add_child(&mut page.listing, found)?;
            }
        }
        Ok(page)
    }

    pub(super) fn open_folder(&self, key: &str) -> io::Result<Option<OwnedFd>> {
        open_without_links(&self.root.join(key), OFlags::RDONLY | OFlags::DIRECTORY)
    }

    /// Adds an object to `listing`, or a folder that has any. A crash may leave a folder with none.
    fn add_child(&self, listing: &mut Listing, found: Found) -> io::Result<()> {
        match found {
            Found::Object(object) => listing.objects.push(object),
            Found::Folder(key) => {
                if self.walk(key.clone(), Depth::Recursive, 1)?.len() > 0 {
                    listing.folders.push(key);
                }
            }
        }
        Ok(())
    }
}

/// Returns the next entry. A directory that has been removed meanwhile has no more.
pub(super) fn next_entry<'a>(
    entries: &'a mut RawDir<&OwnedFd>,
) -> io::Result<Option<RawDirEntry<'a>>> {
    let entry = entries.next().transpose().map_err(io::Error::from);
    Ok(none_if_missing(entry)?.flatten())
}

/// Returns what an entry of `folder` is. The drafts, a name that is not UTF-8, and whatever is
/// neither a regular file nor a directory give `None`.
fn examine(directory: &OwnedFd, folder: &str, entry: &RawDirEntry) -> io::Result<Option<Found>> {
    let key = match entry.file_name().to_str() {
        Ok("." | "..") | Err(_) => return Ok(None),
        Ok(name) => join(folder, name),
    };
    if key == DRAFTS_FOLDER {
        return Ok(None);
    }
    if entry.file_type() == FileType::Directory {
        return Ok(Some(Found::Folder(key)));
    }

    let Some(stat) = none_if_missing(FileStat::at(directory, entry.file_name()))? else {
        return Ok(None);
    };
    Ok(match stat.kind() {
        FileType::RegularFile => Some(Found::Object(stat.describe(key))),
        // Some filesystems give no type with an entry.
        FileType::Directory => Some(Found::Folder(key)),
        _ => None,
    })
}
