//! Objects that are files of their own: a header and the content, deflated together.

use std::collections::BTreeSet;
use std::io::Read;

use alcove_guest::root::Root;
use alcove_guest::{Error, Result};
use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;

use super::Content;

/// The longest header, which is a kind, a space, a size in decimal and a NUL.
const MAX_HEADER_BYTES: usize = 32;

/// The digits of a hash that name its folder. The rest name its file.
const FOLDER_DIGITS: usize = 2;

/// Returns the content of `id`, or `None` if it has no file in `directory`.
pub fn open(root: &Root, directory: &str, id: ObjectId) -> Result<Option<Content>> {
    let digits = id.to_string();
    let (folder, name) = digits.split_at(FOLDER_DIGITS);
    let opened = root.open_unversioned(&format!("{directory}/{folder}/{name}"));
    let Some(file) = Error::optional(opened)? else {
        return Ok(None);
    };

    let mut inflated = ZlibDecoder::new(file);
    let mut header = Vec::new();
    while header.last() != Some(&0) && header.len() < MAX_HEADER_BYTES {
        let mut byte = [0];
        inflated.read_exact(&mut byte)?;
        header.extend(byte);
    }
    let (kind, size, _) = gix_object::decode::loose_header(&header).map_err(Error::other)?;
    let reader = Box::new(inflated);
    Ok(Some(Content { kind, size, reader }))
}

/// Returns the objects in `directory` whose hashes start with `digits`.
pub fn starting_with(root: &Root, directory: &str, digits: &str) -> Result<BTreeSet<ObjectId>> {
    let (folder, start) = digits.split_at(FOLDER_DIGITS);
    let entries = Error::optional(root.list(&format!("{directory}/{folder}")))?;

    let mut found = BTreeSet::new();
    for entry in entries.unwrap_or_default() {
        if entry.name.starts_with(start) {
            found.extend(ObjectId::from_hex(
                format!("{folder}{}", entry.name).as_bytes(),
            ));
        }
    }
    Ok(found)
}
