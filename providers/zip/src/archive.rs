//! One open archive: finding its members through links, and reading them.

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};

use alcove_guest::root::File;
use alcove_guest::streaming::{ByteRange, Part};
use alcove_guest::{Error, ErrorKind, Result, memory_limit};
use zip::result::ZipError;

use crate::index::{self, Entry, Index, Member};
use crate::location::ArchiveFile;
use crate::methods::Decoder;
use crate::names::Encoding;
use crate::settings::Settings;

/// The most links on the way to one member, as on Linux.
const MAX_LINKS: usize = 40;

/// The longest target of a link, as on Linux.
const MAX_TARGET_BYTES: u64 = 4096;

/// How far from the file's end the end of the index is looked for, at first and at most. Only a
/// comment of up to 64 KiB should follow it, but some programs pad the file.
const END_SEARCH_BYTES: [u64; 2] = [1024, 1024 * 1024];

const END_SIGNATURE: &[u8] = b"PK\x05\x06";
const HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";

/// The size of the header before a member's content, without the two fields whose lengths end it.
const HEADER_BYTES: usize = 30;

/// An open archive and the index of its members.
pub struct Archive {
    /// The file as it was found when it was opened.
    found: ArchiveFile,
    file: File,
    encoding: Encoding,
    index: Index,
}

impl Archive {
    /// Opens an archive and reads its index.
    pub fn open(settings: &Settings, found: &ArchiveFile) -> Result<Self> {
        let mut file = settings.root.open(&found.path)?;
        // The library would search all of the file, which may have to come from far away.
        if !has_end_of_index(&mut file)? {
            return Err(damaged(found, "it is cut short, or is no zip archive"));
        }

        let index = Index::read(&mut file, settings.encoding).map_err(|error| match error {
            ZipError::Io(cause) => read_error(found, "its index", cause),
            cause => damaged(found, cause),
        })?;
        Ok(Self {
            found: found.clone(),
            file,
            encoding: settings.encoding,
            index,
        })
    }

    /// Returns whether this archive was opened from `file`, which has not changed since.
    pub fn is_of(&self, file: &ArchiveFile) -> bool {
        self.found.is_same(file)
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Returns the member that `path` leads to, and its path by way of no link. A link that is the
    /// last name is followed only with `follow`.
    ///
    /// Fails as "not found" if there is none, as it does for a link that leads out of the archive.
    pub fn find(&mut self, path: &str, follow: bool) -> Result<(String, Member)> {
        let not_found = || Error::not_found(format!("{path} is not in the archive"));

        let mut real_path = String::new();
        let mut member = Member::Directory;
        // The next name is at the end.
        let mut pending: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let mut links = 0;

        while let Some(name) = pending.pop() {
            if !matches!(member, Member::Directory) || (name == ".." && real_path.is_empty()) {
                return Err(not_found());
            }
            let next_path = match name.as_str() {
                "" | "." => continue,
                ".." => real_path.rsplit_once('/').unwrap_or_default().0.to_owned(),
                _ => index::join(&real_path, &name),
            };

            match self.index.get(&next_path).ok_or_else(not_found)? {
                Member::Link(entry) if follow || !pending.is_empty() => {
                    links += 1;
                    if links > MAX_LINKS || entry.size > MAX_TARGET_BYTES {
                        return Err(not_found());
                    }
                    let content = self.read(&next_path, entry)?;
                    let target = self.encoding.decode_target(&content);
                    if target.is_empty() || target.starts_with('/') {
                        return Err(not_found());
                    }
                    pending.extend(target.rsplit('/').map(str::to_owned));
                }
                next => {
                    member = next;
                    real_path = next_path;
                }
            }
        }
        Ok((real_path, member))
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

        self.seek_to_content(path, entry)?;
        Decoder::new(Box::new(&mut self.file), entry)
            .and_then(|mut decoder| decoder.read_at(0, &mut data))
            .map_err(|cause| read_error(&self.found, path, cause))?;
        Ok(data)
    }

    /// Starts a pass over the member at `path`, which does not need this archive any more.
    pub fn start_decoder(&mut self, path: &str, entry: Entry) -> Result<Decoder<'static>> {
        self.seek_to_content(path, entry)?;
        Decoder::new(Box::new(self.file.clone()), entry)
            .map_err(|cause| read_error(&self.found, path, cause))
    }

    /// Has the host send a range of a member that is not compressed, straight from the file.
    pub fn open_stored(&mut self, path: &str, entry: Entry, range: ByteRange) -> Result<Part> {
        let start = self.seek_to_content(path, entry)?;
        if entry.compressed_size != entry.size {
            return Err(damaged(&self.found, format!("{path} has a false size")));
        }

        let wanted = range.within(entry.size);
        let in_file = ByteRange::new(start + wanted.start, wanted.end - wanted.start);
        let mut part = self.file.part(in_file)?;
        part.metadata = entry.metadata();
        Ok(part)
    }

    /// Moves the file to the content of the member at `path`, and returns that position.
    fn seek_to_content(&mut self, path: &str, entry: Entry) -> Result<u64> {
        if entry.is_encrypted {
            return Err(damaged(&self.found, format!("{path} is encrypted")));
        }
        let mut header = [0; HEADER_BYTES];
        self.file.seek(SeekFrom::Start(entry.header_start))?;
        self.file
            .read_exact(&mut header)
            .map_err(|cause| read_error(&self.found, path, cause))?;

        let [.., name_low, name_high, extra_low, extra_high] = header;
        let name_length = u16::from_le_bytes([name_low, name_high]);
        let extra_length = u16::from_le_bytes([extra_low, extra_high]);
        let distance = i64::from(name_length) + i64::from(extra_length);
        let start = self.file.seek(SeekFrom::Current(distance))?;

        let end = start.saturating_add(entry.compressed_size);
        if !header.starts_with(HEADER_SIGNATURE) || end > self.file.size() {
            let cause = format!("{path} is not where the index says");
            return Err(damaged(&self.found, cause));
        }
        Ok(start)
    }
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

/// Returns the error for a failed read of `what`. A conflict or a denial by the root is no damage.
pub fn read_error(file: &ArchiveFile, what: &str, cause: io::Error) -> Error {
    match Error::from(cause) {
        error if error.kind() == ErrorKind::Other => damaged(file, format!("{what}: {error}")),
        refusal => refusal,
    }
}

/// Returns the error for an archive that cannot be parsed or decompressed.
fn damaged(file: &ArchiveFile, cause: impl Display) -> Error {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    Error::other(format!("cannot read the archive {name}: {cause}"))
}
