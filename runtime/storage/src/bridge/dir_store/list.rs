//! Lists the objects in a folder of the store.

use std::fs::{self, DirEntry};
use std::io;

use super::DirStore;
use super::error::none_if_missing;
use super::object_file::describe;
use super::write::DRAFTS_FOLDER;
use crate::bridge::objects::{Found, join};

/// How far down a listing goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// The objects and the folders that are directly in the folder.
    Children,
    /// Every object under the folder, and no folders.
    Recursive,
}

impl DirStore {
    /// Lists the folder with the key `top`, and stops once it has `enough` names.
    pub(super) fn walk(&self, top: String, depth: Depth, enough: usize) -> io::Result<Found> {
        let mut listing = Found::default();
        let mut pending_folders = vec![top];

        while let Some(folder) = pending_folders.pop() {
            let Some(entries) = none_if_missing(fs::read_dir(self.root.join(&folder)))? else {
                continue;
            };
            for entry in entries {
                let entry = entry?;
                let Some(key) = key_of(&folder, &entry) else {
                    continue;
                };

                match none_if_missing(entry.metadata())? {
                    Some(metadata) if metadata.is_file() => {
                        listing.objects.push(describe(key, &metadata));
                    }
                    Some(metadata) if metadata.is_dir() => {
                        if depth == Depth::Recursive {
                            pending_folders.push(key);
                        } else if self.has_objects(&key)? {
                            listing.folders.push(key);
                        }
                    }
                    _ => {}
                }
                if listing.len() >= enough {
                    return Ok(listing);
                }
            }
        }
        Ok(listing)
    }

    /// Whether any object is under `folder`. A crash may leave a folder with none.
    fn has_objects(&self, folder: &str) -> io::Result<bool> {
        let listing = self.walk(folder.to_owned(), Depth::Recursive, 1)?;
        Ok(!listing.objects.is_empty())
    }
}

/// Returns the key of an entry, or `None` for the drafts and for a name that is not UTF-8.
fn key_of(folder: &str, entry: &DirEntry) -> Option<String> {
    let key = join(folder, entry.file_name().to_str()?);
    if key == DRAFTS_FOLDER {
        return None;
    }
    Some(key)
}
