//! One open archive: finding its members through links, and reading them.

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};

use alcove_guest::root::File;
use alcove_guest::streaming::{ByteRange, Part};
use alcove_guest::tree::Links;
use alcove_guest::{Error, ErrorKind, Kind, Result, memory_limit};

use crate::index::{Entry, Index, Member, Storage};
use crate::location::{ArchiveFile, Format};
use crate::names::Encoding;
use crate::settings::Settings;
use crate::tar::{self, Inflated};
use crate::zip::{self, Decoder, Packed};

/// The longest target of a link, as on Linux.
const MAX_TARGET_BYTES: u64 = 4096;

/// What an open archive is taken to hold besides its index, which is the buffer of its file.
const FILE_BYTES: u64 = 1024 * 1024;

/// An open archive and the index of its members.
pub struct Archive {
    /// The file as it was found when it was opened.
    found: ArchiveFile,
    file: File,
    /// The content of the file, if it is a compressed tar archive.
    inflated: Option<Inflated>,
    encoding: Encoding,
    index: Index,
}

impl Archive {
    /// Opens an archive and reads its index.
    pub fn open(settings: &Settings, found: &ArchiveFile) -> Result<Self> {
        let mut file = settings.root.open(&found.path)?;
        let encoding = settings.encoding;
        let mut inflated = None;

        let index = match found.format {
            Format::Zip => zip::read_index(&mut file, found, encoding)?,
            Format::Tar => {
                inflated = Inflated::open(&mut file)?;
                let index = match &mut inflated {
                    Some(content) => tar::read_index(content, &found.metadata, encoding),
                    None => tar::read_index(&mut file, &found.metadata, encoding),
                };
                index.map_err(|cause| read_error(found, "its headers", cause))?
            }
        };
        Ok(Self {
            found: found.clone(),
            file,
            inflated,
            encoding,
            index,
        })
    }

    /// Returns whether this archive was opened from `file`, which has not changed since.
    pub fn is_of(&self, file: &ArchiveFile) -> bool {
        self.found.is_same(file)
    }

    /// Returns about how many bytes it holds at most.
    pub fn weight(&self) -> u64 {
        FILE_BYTES + self.index.weight() + self.inflated.as_ref().map_or(0, Inflated::weight)
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Returns the member that `path` leads to, and its path by way of no link. A link that is the
    /// last name is followed only with `follow`.
    ///
    /// Fails as "not found" if there is none, as it does for a link that leads out of the archive.
    pub fn find(&mut self, path: &str, follow: bool) -> Result<(String, Member)> {
        if let Some(real_path) = self.real_path(path, follow)?
            && let Some(member) = self.index.get(&real_path)
        {
            return Ok((real_path, member));
        }
        Err(Error::not_found(format!("{path} is not in the archive")))
    }

    /// Returns the entry of the file that `path` leads to, or fails as "not found".
    pub fn find_file(&mut self, path: &str) -> Result<Entry> {
        match self.find(path, /* follow */ true)? {
            (_, Member::File(entry)) => Ok(entry),
            _ => Err(Error::not_found(format!(
                "/{path} is a directory; list it instead"
            ))),
        }
    }

    /// Returns the real path of the directory that `path` leads to, or fails as "not found".
    pub fn find_directory(&mut self, path: &str) -> Result<String> {
        match self.find(path, /* follow */ true)? {
            (real_path, Member::Directory) => Ok(real_path),
            _ => Err(Error::not_found(format!("/{path} is not a directory"))),
        }
    }

    /// Decompresses the member at `path`.
    ///
    /// Fails as "invalid" if it is larger than a quarter of the memory limit, or if there is no
    /// memory for it.
    pub fn read(&mut self, path: &str, entry: Entry) -> Result<Vec<u8>> {
        let too_large = || {
            Error::invalid(format!(
                "{path} inflates to {} bytes, past a quarter of limits.memory",
                entry.size
            ))
        };
        if entry.size > memory_limit() / 4 {
            return Err(too_large());
        }
        let mut data = Vec::new();
        data.try_reserve_exact(entry.size as usize)
            .map_err(|_| too_large())?;
        data.resize(entry.size as usize, 0);

        self.read_at(path, entry, 0, &mut data)?;
        Ok(data)
    }

    /// Returns a range of a member that can be sought in, which is any but a compressed one of zip.
    pub fn read_range(&mut self, path: &str, entry: Entry, range: ByteRange) -> Result<Part> {
        let start = match entry.storage {
            Storage::Zip(packed) => {
                let start = packed.seek_to_content(&mut self.file, &self.found, path)?;
                if packed.compressed_size != packed.size {
                    return Err(damaged(&self.found, format!("{path} has a false size")));
                }
                start
            }
            Storage::Tar(start) if self.inflated.is_none() => start,
            _ => {
                let wanted = range.first_part(entry.size);
                let mut data = vec![0; (wanted.end - wanted.start) as usize];
                self.read_at(path, entry, wanted.start, &mut data)?;
                return Ok(Part::bytes(entry.metadata(), data));
            }
        };

        // The content is in the file as it is, so the host can send it by itself.
        let wanted = range.within(entry.size);
        let in_file = ByteRange::new(start + wanted.start, wanted.end - wanted.start);
        let mut part = self.file.part(in_file)?;
        part.metadata = entry.metadata();
        Ok(part)
    }

    /// Starts a pass over the member at `path`, which does not need this archive any more.
    pub fn start_decoder(&mut self, path: &str, packed: Packed) -> Result<Decoder<'static>> {
        packed.seek_to_content(&mut self.file, &self.found, path)?;
        Decoder::new(Box::new(self.file.clone()), packed)
            .map_err(|cause| read_error(&self.found, path, cause))
    }

    /// Fills `data` from `offset` of the member at `path`.
    fn read_at(&mut self, path: &str, entry: Entry, offset: u64, data: &mut [u8]) -> Result<()> {
        let outcome = match (entry.storage, &mut self.inflated) {
            (Storage::Zip(packed), _) => {
                packed.seek_to_content(&mut self.file, &self.found, path)?;
                Decoder::new(Box::new(&mut self.file), packed)
                    .and_then(|mut decoder| decoder.read_at(offset, data))
            }
            (Storage::Tar(start), Some(content)) => read_exact_at(content, start + offset, data),
            (Storage::Tar(start), None) => read_exact_at(&mut self.file, start + offset, data),
            (Storage::Sparse | Storage::Target(_), _) => {
                Err(io::Error::other("it is stored as a sparse file"))
            }
        };
        outcome.map_err(|cause| read_error(&self.found, path, cause))
    }
}

impl Links for Archive {
    fn kind_at(&mut self, path: &str) -> Result<Option<Kind>> {
        Ok(self.index.get(path).map(|member| member.kind()))
    }

    fn target_of(&mut self, path: &str) -> Result<String> {
        let entry = match self.index.get(path) {
            Some(Member::Link(entry)) if entry.size <= MAX_TARGET_BYTES => entry,
            _ => return Ok(String::new()),
        };
        if let Storage::Target(number) = entry.storage {
            return Ok(self.index.target(number).to_owned());
        }
        let content = self.read(path, entry)?;
        Ok(self.encoding.decode_target(&content))
    }
}

fn read_exact_at(file: &mut (impl Read + Seek), start: u64, data: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(data)
}

/// Returns the error for a failed read of `what`. A conflict or a denial by the root is no damage.
pub fn read_error(file: &ArchiveFile, what: &str, cause: io::Error) -> Error {
    match Error::from(cause) {
        error if error.kind() == ErrorKind::Other => damaged(file, format!("{what}: {error}")),
        refusal => refusal,
    }
}

/// Returns the error for an archive that cannot be parsed or decompressed.
pub fn damaged(file: &ArchiveFile, cause: impl Display) -> Error {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    Error::other(format!("cannot read the archive {name}: {cause}"))
}
