//! The object database: loose files, and packs with their indexes.
//!
//! Everything is read by seeking, and each cache has a bound, so memory does not grow with the
//! repository. An object is checked against its hash when the last of it is read.

mod delta;
mod files;
mod index;
mod loose;
mod pack;
mod reader;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{Cursor, Read};
use std::rc::Rc;

use alcove_guest::root::Root;
use alcove_guest::tree::join;
use alcove_guest::{Error, ErrorKind, Result, memory_limit};
use gix_hash::{Kind as HashKind, ObjectId, Prefix};
use gix_object::Kind as ObjectKind;

use self::files::OpenFiles;
use self::pack::{Bases, Pack};
pub use self::reader::ObjectReader;
use crate::cache::Cache;

/// The bases of deltas may take one part in this many of the provider's memory, for each instance.
const BASES_MEMORY_FRACTION: u64 = 32;

/// An object that is whole in memory may be one part in this many of it. A delta needs room for its
/// base, itself and its result at once.
const OBJECT_MEMORY_FRACTION: u64 = 4;

/// Where an object is.
enum Location {
    Loose(Content),
    /// It is at this offset of the pack.
    Packed(Rc<Pack>, u64),
}

/// The content of an object, which has not been checked yet.
struct Content {
    kind: ObjectKind,
    size: u64,
    reader: Box<dyn Read>,
}

pub struct Objects {
    pub hash_kind: HashKind,
    /// The path of `objects` in the root.
    directory: String,
    files: OpenFiles,
    /// The one in which an object was found last comes first.
    packs: Vec<Rc<Pack>>,
    bases: Bases,
}

impl Objects {
    pub fn open(root: &Root, directory: String, hash_kind: HashKind) -> Result<Self> {
        let mut objects = Self {
            hash_kind,
            directory,
            files: OpenFiles::new(root),
            packs: Vec::new(),
            bases: Cache::new((memory_limit() / BASES_MEMORY_FRACTION) as usize),
        };
        objects.list_packs()?;
        Ok(objects)
    }

    pub fn kind(&mut self, id: ObjectId) -> Result<ObjectKind> {
        let kind = match self.locate(id)? {
            Location::Loose(content) => Ok(content.kind),
            Location::Packed(pack, offset) => pack.kind_at(&mut self.files, offset),
        };
        kind.map_err(|error| as_damage(id, error))
    }

    pub fn size(&mut self, id: ObjectId) -> Result<u64> {
        let size = match self.locate(id)? {
            Location::Loose(content) => Ok(content.size),
            Location::Packed(pack, offset) => pack.size_at(&mut self.files, offset),
        };
        size.map_err(|error| as_damage(id, error))
    }

    /// Starts to read an object, which must be of the kind `expected`.
    pub fn open_object(&mut self, id: ObjectId, expected: ObjectKind) -> Result<ObjectReader> {
        let mut is_in_memory = false;
        let content = match self.locate(id)? {
            Location::Loose(content) => content,
            Location::Packed(pack, offset) => {
                let opened = pack.open_at(&mut self.files, &mut self.bases, offset);
                match opened.map_err(|error| as_damage(id, error))? {
                    pack::Opened::Stream(content) => content,
                    pack::Opened::Built(kind, data) => {
                        is_in_memory = true;
                        let size = data.len() as u64;
                        let reader = Box::new(Cursor::new(data));
                        Content { kind, size, reader }
                    }
                }
            }
        };
        if content.kind != expected {
            let cause = format!("it is a {}, and not a {expected}", content.kind);
            return Err(damaged(id, cause));
        }
        ObjectReader::new(id, content, is_in_memory)
    }

    /// Returns all of an object, which must be of the kind `expected`.
    pub fn read(&mut self, id: ObjectId, expected: ObjectKind) -> Result<Vec<u8>> {
        let reader = self.open_object(id, expected)?;
        read_whole(reader.size, reader)
    }

    pub fn read_blob(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        self.read(id, ObjectKind::Blob)
    }

    /// Returns the objects whose hashes start with `digits`.
    ///
    /// A pack that git has removed can still be read while it is open. It does not count here, so
    /// that a commit which has been pruned is gone.
    pub fn starting_with(&mut self, digits: &str) -> Result<BTreeSet<ObjectId>> {
        if let Ok(id) = ObjectId::from_hex(digits.as_bytes())
            && let Ok(Some((pack, _))) = self.find_in_packs(id)
            && pack.exists(&self.files)?
        {
            return Ok(BTreeSet::from([id]));
        }

        let prefix = Prefix::from_hex(digits).map_err(Error::invalid)?;
        let mut found = loose::starting_with(self.files.root(), &self.directory, digits)?;
        self.list_packs()?;
        for pack in &self.packs {
            found.extend(pack.index.starting_with(&mut self.files, prefix)?);
        }
        Ok(found)
    }

    fn locate(&mut self, id: ObjectId) -> Result<Location> {
        if id.kind() != self.hash_kind {
            return Err(damaged(id, "its hash is not of the repository's kind"));
        }
        if let Ok(Some((pack, offset))) = self.find_in_packs(id) {
            return Ok(Location::Packed(pack, offset));
        }
        let loose = loose::open(self.files.root(), &self.directory, id);
        if let Some(content) = loose.map_err(|error| as_damage(id, error))? {
            return Ok(Location::Loose(content));
        }

        // It may have come in a new pack, or have been moved to one just now.
        self.list_packs()?;
        match self.find_in_packs(id)? {
            Some((pack, offset)) => Ok(Location::Packed(pack, offset)),
            None => Err(Error::other(format!(
                "the object {id} is missing: the repository is damaged, is a partial clone, or \
                 borrows its objects from another"
            ))),
        }
    }

    /// An index that cannot be read fails this only if no other has the object.
    fn find_in_packs(&mut self, id: ObjectId) -> Result<Option<(Rc<Pack>, u64)>> {
        let mut not_found = Ok(None);
        for (number, pack) in self.packs.iter().enumerate() {
            match pack.index.offset_of(&mut self.files, id) {
                Ok(Some(offset)) => {
                    // The next object is likely to be in the same pack.
                    self.packs[..=number].rotate_right(1);
                    return Ok(Some((self.packs[0].clone(), offset)));
                }
                Ok(None) => {}
                Err(error) => not_found = Err(error),
            }
        }
        not_found
    }

    /// Finds out which packs there are now.
    fn list_packs(&mut self) -> Result<()> {
        let folder = join(&self.directory, "pack");
        let entries = Error::optional(self.files.root().list(&folder))?.unwrap_or_default();
        let names: BTreeSet<_> = entries.into_iter().map(|entry| entry.name).collect();
        let mut stems = BTreeSet::new();
        for stem in names.iter().filter_map(|name| name.strip_suffix(".idx")) {
            // A name that starts with a dot is that of a pack which git is still writing.
            if !stem.starts_with('.') && names.contains(&format!("{stem}.pack")) {
                stems.insert(join(&folder, stem));
            }
        }

        self.packs.retain(|pack| stems.remove(&pack.stem));
        for stem in stems {
            self.packs.push(Rc::new(Pack::new(stem, self.hash_kind)));
        }
        Ok(())
    }
}

/// Returns an empty buffer with room for `size` bytes, unless that is too much.
fn allocate(size: u64) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    if size > memory_limit() / OBJECT_MEMORY_FRACTION
        || data.try_reserve_exact(size as usize).is_err()
    {
        return Err(Error::invalid(format!(
            "an object of {size} bytes must be whole in memory, and is past a quarter of \
             limits.memory"
        )));
    }
    Ok(data)
}

pub fn read_whole(size: u64, mut reader: impl Read) -> Result<Vec<u8>> {
    let mut data = allocate(size)?;
    data.resize(size as usize, 0);
    reader.read_exact(&mut data)?;
    Ok(data)
}

pub fn damaged(id: ObjectId, cause: impl Display) -> Error {
    Error::other(format!("the object {id} is damaged: {cause}"))
}

/// Returns the error for a failed read of `id`. A conflict or a denial by the root is no damage.
fn as_damage(id: ObjectId, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Other => damaged(id, error),
        _ => error,
    }
}
