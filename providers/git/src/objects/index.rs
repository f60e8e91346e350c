//! The index of a pack, which says where in it each object is.
//!
//! After its signature come five tables: the fan-out, the hashes in order, their checksums, their
//! offsets, and the offsets that need more than 31 bits.

use std::cell::OnceCell;
use std::cmp::Ordering;

use alcove_guest::{Error, Result};
use gix_hash::{Kind as HashKind, ObjectId, Prefix};

use super::files::OpenFiles;

/// What an index of version 2 starts with. Git has written no other since 2008.
const SIGNATURE: [u8; 8] = *b"\xfftOc\0\0\0\x02";

/// The position of the first hash.
const HASHES_START: u64 = SIGNATURE.len() as u64 + 256 * 4;

/// The bit that marks an offset as a position in the table of large ones.
const LARGE_OFFSET: u32 = 1 << 31;

/// The most objects that are returned for one abbreviation.
const MAX_CANDIDATES: u64 = 4096;

pub struct Index {
    path: String,
    hash_kind: HashKind,
    /// For each byte, the number of hashes that start with it or a smaller one.
    fan_out: OnceCell<Vec<u64>>,
}

impl Index {
    pub fn new(path: String, hash_kind: HashKind) -> Self {
        Self {
            path,
            hash_kind,
            fan_out: OnceCell::new(),
        }
    }

    /// Returns the position of `id` in the pack, or `None` if it is not there.
    pub fn offset_of(&self, files: &mut OpenFiles, id: ObjectId) -> Result<Option<u64>> {
        let find = |files: &mut OpenFiles| {
            let (number, end) = self.search(files, id.first_byte(), |other| other.cmp(&id))?;
            if number == end || self.hash(files, number)? != id {
                return Ok(None);
            }
            self.offset(files, number).map(Some)
        };
        find(files).map_err(|error: Error| error.context(&self.path))
    }

    /// Returns the hashes that start with `prefix`.
    pub fn starting_with(&self, files: &mut OpenFiles, prefix: Prefix) -> Result<Vec<ObjectId>> {
        let first_byte = prefix.as_oid().first_byte();
        let (first, end) = self.search(files, first_byte, |id| prefix.cmp_oid(&id).reverse())?;

        let mut found = Vec::new();
        for number in first..end.min(first + MAX_CANDIDATES) {
            let id = self.hash(files, number)?;
            if prefix.cmp_oid(&id) != Ordering::Equal {
                break;
            }
            found.push(id);
        }
        Ok(found)
    }

    /// Returns the number of the first hash that `compare` does not call less, among those that
    /// start with `first_byte`, and the number at which those end.
    fn search(
        &self,
        files: &mut OpenFiles,
        first_byte: u8,
        compare: impl Fn(ObjectId) -> Ordering,
    ) -> Result<(u64, u64)> {
        let fan_out = self.fan_out(files)?;
        let byte = usize::from(first_byte);
        let end = fan_out[byte];
        let mut low = byte.checked_sub(1).map_or(0, |before| fan_out[before]);
        let mut high = end;

        while low < high {
            let middle = low.midpoint(high);
            if compare(self.hash(files, middle)?) == Ordering::Less {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok((low, end))
    }

    fn fan_out(&self, files: &mut OpenFiles) -> Result<&[u64]> {
        if let Some(fan_out) = self.fan_out.get() {
            return Ok(fan_out);
        }

        let mut reader = files.reader_at(&self.path, 0)?;
        let signature = reader.read_array()?;
        let mut fan_out = Vec::new();
        for _ in 0..=u8::MAX {
            fan_out.push(u32::from_be_bytes(reader.read_array()?).into());
        }
        if signature != SIGNATURE || !fan_out.is_sorted() {
            return Err(Error::other("it is damaged, or is no index of version 2"));
        }
        Ok(self.fan_out.get_or_init(|| fan_out))
    }

    fn hash(&self, files: &mut OpenFiles, number: u64) -> Result<ObjectId> {
        let mut id = self.hash_kind.null();
        let position = HASHES_START + number * self.hash_bytes();
        files
            .reader_at(&self.path, position)?
            .fill(id.as_mut_slice())?;
        Ok(id)
    }

    fn offset(&self, files: &mut OpenFiles, number: u64) -> Result<u64> {
        let count = self.fan_out(files)?[usize::from(u8::MAX)];
        let offsets_start = HASHES_START + count * (self.hash_bytes() + 4);
        let mut reader = files.reader_at(&self.path, offsets_start + number * 4)?;
        let offset = u32::from_be_bytes(reader.read_array()?);
        if offset & LARGE_OFFSET == 0 {
            return Ok(offset.into());
        }

        reader.position = offsets_start + count * 4 + u64::from(offset & !LARGE_OFFSET) * 8;
        Ok(u64::from_be_bytes(reader.read_array()?))
    }

    fn hash_bytes(&self) -> u64 {
        self.hash_kind.len_in_bytes() as u64
    }
}
