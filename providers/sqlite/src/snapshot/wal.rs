//! The write-ahead log: a header, and then frames that each hold a new version of one page.
//!
//! A frame counts if it has the header's salts, if the running checksum holds up to it, and if it or
//! a later such frame ends a transaction. A restart of the log gives it a header with new salts.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};

use alcove_guest::root::File;
use alcove_guest::{Error, Result, time_left};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// What a log starts with, but for the lowest bit. That is set if checksums read it as big-endian.
const SIGNATURE: u32 = 0x377f_0682;

type Header = [u8; HEADER_BYTES];
type Checksum = (u32, u32);

/// What is known of a log. The default is that there is none.
#[derive(Default)]
pub struct Wal {
    header: Option<Header>,
    last_commit: Option<Commit>,
    /// The position of the newest committed version of each page.
    pages: HashMap<u32, u64>,
}

/// The frame that ends a transaction.
struct Commit {
    position: u64,
    header: [u8; FRAME_HEADER_BYTES],
}

impl Wal {
    /// Returns what tells this log from the one after its next restart, or `None` if there is none.
    pub fn generation(&self) -> Option<Header> {
        self.header
    }

    /// Returns the size of a page, if anything has been committed.
    pub fn page_size(&self) -> Option<u64> {
        let header = self.header.filter(|_| self.last_commit.is_some())?;
        Some(word(&header, 2).into())
    }

    /// Returns the number of pages in the database, if anything has been committed.
    pub fn page_count(&self) -> Option<u32> {
        Some(word(&self.last_commit.as_ref()?.header, 1))
    }

    pub fn position_of(&self, number: u32) -> Option<u64> {
        self.pages.get(&number).copied()
    }

    /// Whether `file` still has the frames that are known of it.
    fn is_in(&self, file: Option<&mut File>) -> Result<bool> {
        let (Some(file), Some(commit)) = (file, &self.last_commit) else {
            return Ok(self.last_commit.is_none());
        };
        let is_same_commit = read_at(file, commit.position)? == Some(commit.header);
        Ok(is_same_commit && read_at(file, 0)? == self.header)
    }

    /// Reads the frames that `file` has gained, or all of them if it has been restarted.
    pub fn catch_up(&mut self, mut file: Option<&mut File>) -> Result<()> {
        if !self.is_in(file.as_deref_mut())? {
            *self = Self::default();
        }
        let Some(file) = file else {
            self.header = None;
            return Ok(());
        };
        self.header = read_at(file, 0)?.filter(is_valid);
        let Some(header) = self.header else {
            return Ok(());
        };

        self.read_frames(file, &header)?;
        // A restart meanwhile may have ended the frames early, at a commit that is not the last.
        if read_at(&mut file.clone(), 0)? != Some(header) {
            return Err(Error::conflict("its log kept being restarted"));
        }
        Ok(())
    }

    fn read_frames(&mut self, file: &mut File, header: &Header) -> Result<()> {
        let mut frame = vec![0; FRAME_HEADER_BYTES + word(header, 2) as usize];
        let length = frame.len() as u64;
        let (mut position, mut checksum) = match &self.last_commit {
            Some(commit) => (commit.position + length, stated_checksum(&commit.header)),
            None => (HEADER_BYTES as u64, stated_checksum(header)),
        };
        let mut uncommitted = HashMap::new();

        file.seek(SeekFrom::Start(position))?;
        while position + length <= file.size() {
            if time_left().is_zero() {
                return Err(Error::other("its log is too long for limits.timeout"));
            }
            file.read_exact(&mut frame)?;
            let Some((frame_header, page)) = frame.split_first_chunk() else {
                break;
            };
            let has_salts = frame_header[8..16] == header[16..24];
            checksum = add_to(checksum, &frame_header[..8], header);
            checksum = add_to(checksum, page, header);
            if !has_salts || checksum != stated_checksum(frame_header) {
                break;
            }

            uncommitted.insert(word(frame_header, 0), position + FRAME_HEADER_BYTES as u64);
            if word(frame_header, 1) != 0 {
                self.pages.extend(uncommitted.drain());
                self.last_commit = Some(Commit {
                    position,
                    header: *frame_header,
                });
            }
            position += length;
        }
        Ok(())
    }
}

/// SQLite takes a log with any other header to be empty.
fn is_valid(header: &Header) -> bool {
    let page_size = word(header, 2);
    word(header, 0) & !1 == SIGNATURE
        && page_size.is_power_of_two()
        && (512..=65536).contains(&page_size)
        && add_to((0, 0), &header[..24], header) == stated_checksum(header)
}

/// Returns `None` if the file ends before `N` bytes.
fn read_at<const N: usize>(file: &mut File, position: u64) -> Result<Option<[u8; N]>> {
    if position + N as u64 > file.size() {
        return Ok(None);
    }
    let mut bytes = [0; N];
    file.seek(SeekFrom::Start(position))?;
    file.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

/// Returns the big-endian number that is the `index`th group of four bytes.
fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_be_bytes(bytes.as_chunks().0[index])
}

/// Both kinds of header end with their checksum.
fn stated_checksum(header: &[u8]) -> Checksum {
    let last = header.len() / 4 - 1;
    (word(header, last - 1), word(header, last))
}

fn add_to((mut first, mut second): Checksum, bytes: &[u8], header: &Header) -> Checksum {
    let is_big_endian = word(header, 0) & 1 == 1;
    let number = |bytes| match is_big_endian {
        true => u32::from_be_bytes(bytes),
        false => u32::from_le_bytes(bytes),
    };
    for &[one, two] in bytes.as_chunks().0.as_chunks().0 {
        first = first.wrapping_add(number(one)).wrapping_add(second);
        second = second.wrapping_add(number(two)).wrapping_add(first);
    }
    (first, second)
}
