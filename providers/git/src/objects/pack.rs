//! The entries of a pack. Each is a header, and then a deflated object or a deflated delta.

use std::io::{BufReader, Read};
use std::rc::Rc;

use alcove_guest::{Error, Result};
use flate2::bufread::DeflateDecoder;
use gix_hash::Kind as HashKind;
use gix_object::Kind as ObjectKind;

use super::files::{OpenFiles, Reader};
use super::index::Index;
use super::{Content, delta, read_whole};
use crate::cache::Cache;

/// The most deltas on the way to one object. Git allows 4,095, so more are surely a circle.
const MAX_CHAIN: usize = 4096;

/// The fewest and the most compressed bytes that are asked of the file at once.
const MIN_READ_BYTES: u64 = 512;
const MAX_READ_BYTES: u64 = 64 * 1024;

/// What comes before the deflated bytes. The checksum after them is skipped as well, since the
/// object's hash covers the same.
const ZLIB_HEADER_BYTES: u64 = 2;

/// The bytes that a cached base takes besides its content.
const BASE_OVERHEAD_BYTES: usize = 256;

/// The objects that deltas have been applied to, by their pack and their offset in it.
pub type Bases = Cache<(Rc<String>, u64), (ObjectKind, Rc<Vec<u8>>)>;

pub struct Pack {
    /// The path of its files, without their extension.
    pub stem: String,
    pub index: Index,
    path: Rc<String>,
    hash_kind: HashKind,
}

/// An object of a pack, on its way to be read.
pub enum Opened {
    Stream(Content),
    /// It has been built from deltas.
    Built(ObjectKind, Vec<u8>),
}

struct Entry {
    offset: u64,
    form: Form,
    /// The bytes that it inflates to.
    size: u64,
    /// The position of the deflated bytes.
    data_offset: u64,
}

#[derive(Clone, Copy)]
enum Form {
    Whole(ObjectKind),
    /// It is a delta against the entry at this offset.
    Delta(u64),
}

impl Pack {
    pub fn new(stem: String, hash_kind: HashKind) -> Self {
        Self {
            index: Index::new(format!("{stem}.idx"), hash_kind),
            path: Rc::new(format!("{stem}.pack")),
            stem,
            hash_kind,
        }
    }

    pub fn exists(&self, files: &OpenFiles) -> Result<bool> {
        let found = files.root().metadata(&self.path, /* follow_links */ true);
        Ok(Error::optional(found)?.is_some())
    }

    pub fn kind_at(&self, files: &mut OpenFiles, mut offset: u64) -> Result<ObjectKind> {
        for _ in 0..=MAX_CHAIN {
            match self.entry_at(files, offset)?.form {
                Form::Whole(kind) => return Ok(kind),
                Form::Delta(base) => offset = base,
            }
        }
        Err(endless_chain_error())
    }

    pub fn size_at(&self, files: &mut OpenFiles, offset: u64) -> Result<u64> {
        let entry = self.entry_at(files, offset)?;
        match entry.form {
            Form::Whole(_) => Ok(entry.size),
            Form::Delta(_) => delta::result_size(&mut self.inflate(files, &entry)?),
        }
    }

    pub fn open_at(&self, files: &mut OpenFiles, bases: &mut Bases, offset: u64) -> Result<Opened> {
        let entry = self.entry_at(files, offset)?;
        match entry.form {
            Form::Whole(kind) => Ok(Opened::Stream(Content {
                kind,
                size: entry.size,
                reader: Box::new(self.inflate(files, &entry)?),
            })),
            Form::Delta(base_offset) => {
                let (kind, base) = self.base_at(files, bases, base_offset)?;
                let data = delta::apply(&base, &self.read(files, &entry)?)?;
                Ok(Opened::Built(kind, data))
            }
        }
    }

    /// Follows deltas down to an object that is cached or whole, and then applies them in turn.
    fn base_at(
        &self,
        files: &mut OpenFiles,
        bases: &mut Bases,
        mut offset: u64,
    ) -> Result<(ObjectKind, Rc<Vec<u8>>)> {
        let mut deltas = Vec::new();
        let (kind, mut data) = loop {
            if let Some(cached) = bases.get(&(self.path.clone(), offset)) {
                break cached;
            }
            let entry = self.entry_at(files, offset)?;
            match entry.form {
                Form::Whole(kind) => {
                    let data = self.read(files, &entry)?;
                    break (kind, self.keep(bases, offset, kind, data));
                }
                Form::Delta(_) if deltas.len() == MAX_CHAIN => return Err(endless_chain_error()),
                Form::Delta(base) => offset = base,
            }
            deltas.push(entry);
        };

        for entry in deltas.iter().rev() {
            let built = delta::apply(&data, &self.read(files, entry)?)?;
            data = self.keep(bases, entry.offset, kind, built);
        }
        Ok((kind, data))
    }

    fn keep(&self, bases: &mut Bases, offset: u64, kind: ObjectKind, data: Vec<u8>) -> Rc<Vec<u8>> {
        let data = Rc::new(data);
        let weight = data.len() + BASE_OVERHEAD_BYTES;
        bases.insert((self.path.clone(), offset), (kind, data.clone()), weight);
        data
    }

    /// The header's first byte has the type in bits 4 to 6, and the low bits of the size below that.
    fn entry_at(&self, files: &mut OpenFiles, offset: u64) -> Result<Entry> {
        let mut reader = files.reader_at(&self.path, offset)?;
        let [first] = reader.read_array()?;
        let mut size = u64::from(first & 0x0f);
        if first & delta::MORE != 0 {
            size |= delta::read_size(&mut reader)?.saturating_mul(16);
        }

        let form = match (first >> 4) & 0b111 {
            1 => Form::Whole(ObjectKind::Commit),
            2 => Form::Whole(ObjectKind::Tree),
            3 => Form::Whole(ObjectKind::Blob),
            4 => Form::Whole(ObjectKind::Tag),
            6 => {
                let base = offset.checked_sub(read_distance(&mut reader)?);
                Form::Delta(base.ok_or_else(missing_base_error)?)
            }
            7 => {
                let mut id = self.hash_kind.null();
                reader.fill(id.as_mut_slice())?;
                let base = self.index.offset_of(files, id)?;
                Form::Delta(base.ok_or_else(missing_base_error)?)
            }
            other => return Err(Error::other(format!("its type, {other}, is unknown"))),
        };
        Ok(Entry {
            offset,
            form,
            size,
            data_offset: reader.position,
        })
    }

    fn inflate(&self, files: &mut OpenFiles, entry: &Entry) -> Result<impl Read + use<>> {
        let reader = files.reader_at(&self.path, entry.data_offset + ZLIB_HEADER_BYTES)?;
        // Source code deflates to about a third, so this seldom fetches what is not needed.
        let capacity = (entry.size / 3).clamp(MIN_READ_BYTES, MAX_READ_BYTES) as usize;
        Ok(DeflateDecoder::new(BufReader::with_capacity(
            capacity, reader,
        )))
    }

    fn read(&self, files: &mut OpenFiles, entry: &Entry) -> Result<Vec<u8>> {
        read_whole(entry.size, self.inflate(files, entry)?)
    }
}

/// Reads how far back a delta's base is. Each byte gives seven bits, with the highest first, and
/// each byte after the first adds one to those before it.
fn read_distance(reader: &mut Reader) -> Result<u64> {
    let mut distance: u64 = 0;
    loop {
        let [byte] = reader.read_array()?;
        distance |= u64::from(byte & !delta::MORE);
        if byte & delta::MORE == 0 {
            return Ok(distance);
        }
        let shifted = distance.saturating_add(1).checked_mul(128);
        distance = shifted.ok_or_else(missing_base_error)?;
    }
}

fn missing_base_error() -> Error {
    Error::other("the base of its delta is not in the pack")
}

fn endless_chain_error() -> Error {
    Error::other("its deltas go in a circle")
}
