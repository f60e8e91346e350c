//! The zip format: its index, and finding a member's content.

mod methods;
mod paused;

use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use ::zip::result::{ZipError, ZipResult};
use ::zip::{CompressionMethod, DateTime, ZipArchive};
use alcove_guest::Result;
use alcove_guest::root::File;

pub use self::methods::{Decoder, max_dictionary_bytes};
pub use self::paused::{MemberRead, PausedReads};
use crate::archive::{damaged, read_error};
use crate::index::{Entry, Index, Member, Storage, is_executable};
use crate::location::ArchiveFile;
use crate::names::Encoding;

/// How far from the file's end the end of the index is looked for, at first and at most. Only a
/// comment of up to 64 KiB should follow it, but some programs pad the file.
const END_SEARCH_BYTES: [u64; 2] = [1024, 1024 * 1024];

const END_SIGNATURE: &[u8] = b"PK\x05\x06";
const HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";

/// The size of the header before a member's content, without the two fields whose lengths end it.
const HEADER_BYTES: usize = 30;

/// What the archive's index states about the content of a member. Any of it may be false.
#[derive(Clone, Copy)]
pub struct Packed {
    /// The position of the header that comes before the content.
    pub header_start: u64,
    pub method: CompressionMethod,
    pub is_encrypted: bool,
    pub compressed_size: u64,
    pub size: u64,
    /// The CRC-32 of the content.
    pub checksum: u32,
}

impl Packed {
    pub fn is_compressed(&self) -> bool {
        self.method != CompressionMethod::STORE
    }

    /// Moves `file` to the content of the member at `path`, and returns that position.
    pub fn seek_to_content(&self, file: &mut File, found: &ArchiveFile, path: &str) -> Result<u64> {
        if self.is_encrypted {
            return Err(damaged(found, format!("{path} is encrypted")));
        }
        let mut header = [0; HEADER_BYTES];
        file.seek(SeekFrom::Start(self.header_start))?;
        file.read_exact(&mut header)
            .map_err(|cause| read_error(found, path, cause))?;

        let [.., name_low, name_high, extra_low, extra_high] = header;
        let name_length = u16::from_le_bytes([name_low, name_high]);
        let extra_length = u16::from_le_bytes([extra_low, extra_high]);
        let distance = i64::from(name_length) + i64::from(extra_length);
        let start = file.seek(SeekFrom::Current(distance))?;

        let end = start.saturating_add(self.compressed_size);
        if !header.starts_with(HEADER_SIGNATURE) || end > file.size() {
            return Err(damaged(
                found,
                format!("{path} is not where the index says"),
            ));
        }
        Ok(start)
    }
}

pub fn read_index(file: &mut File, found: &ArchiveFile, encoding: Encoding) -> Result<Index> {
    // The library would search all of the file, which may have to come from far away.
    if !has_end_of_index(file)? {
        return Err(damaged(found, "it is cut short, or is no zip archive"));
    }
    read_members(file, encoding).map_err(|error| match error {
        ZipError::Io(cause) => read_error(found, "its index", cause),
        cause => damaged(found, cause),
    })
}

fn read_members(file: &mut File, encoding: Encoding) -> ZipResult<Index> {
    let zip = ZipArchive::new(file)?;

    // The library keeps a repeated name in the place where it first came.
    let mut order = Vec::with_capacity(zip.len());
    for number in 0..zip.len() {
        order.push((zip.by_index_data(number)?.central_header_start(), number));
    }
    order.sort_unstable();

    let mut index = Index::new();
    for (_, number) in order {
        let listed = zip.by_index_data(number)?;
        let entry = Entry {
            size: listed.size(),
            version: listed.crc32().into(),
            modified: listed.last_modified().and_then(dos_time),
            executable: listed.unix_mode().is_some_and(is_executable),
            storage: Storage::Zip(Packed {
                header_start: listed.header_start(),
                method: listed.compression(),
                is_encrypted: listed.encrypted(),
                compressed_size: listed.compressed_size(),
                size: listed.size(),
                checksum: listed.crc32(),
            }),
        };

        let path = encoding.decode_path(listed.name_raw());
        let member = if path.ends_with('/') {
            Member::Directory
        } else if listed.is_symlink() {
            Member::Link(entry)
        } else {
            Member::File(entry)
        };
        index.add(&path, member);
    }
    Ok(index)
}

/// The format's own time is that of the writer's zone, which it does not record. It is read as UTC.
///
/// A program that has no time to give writes one in 1980, the first year that it can.
fn dos_time(time: DateTime) -> Option<SystemTime> {
    if time.year() == DateTime::DEFAULT.year() {
        return None;
    }
    humantime::parse_rfc3339_weak(&time.to_string()).ok()
}

fn has_end_of_index(file: &mut File) -> io::Result<bool> {
    for distance in END_SEARCH_BYTES {
        let length = distance.min(file.size());
        let mut tail = vec![0; length as usize];
        file.seek(SeekFrom::Start(file.size() - length))?;
        file.read_exact(&mut tail)?;

        let mut windows = tail.windows(END_SIGNATURE.len());
        if windows.any(|window| window == END_SIGNATURE) {
            return Ok(true);
        }
    }
    Ok(false)
}
