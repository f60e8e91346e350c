//! One zip archive, presented as a tree.
//!
//! A member's path is `/`-separated with no slash at either end, and the archive's root has the
//! empty path.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::iter;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use alcove_guest::{Error, Kind, Metadata, Result, memory_limit};
use zip::{CompressionMethod, ZipArchive};

/// The most names in a member's path. A deeper member is left out, because the directories that it
/// implies would cost far more memory than the archive's size.
const MAX_DEPTH: usize = 64;

/// An open archive and the index of its members.
pub struct Archive {
    path: PathBuf,
    /// The version of the file when it was opened.
    version: FileVersion,
    zip: ZipArchive<BufReader<File>>,
    /// The members by path, including the directories that the archive only implies.
    members: BTreeMap<String, Member>,
}

impl Archive {
    /// Opens the archive at `path` and reads its index.
    pub fn open(path: &Path) -> Result<Self> {
        let version = FileVersion::of(path)?;
        let file = BufReader::new(File::open(path)?);
        let zip = ZipArchive::new(file).map_err(|cause| damaged(path, cause))?;
        let members = index_members(&zip, path)?;

        Ok(Self {
            path: path.to_owned(),
            version,
            zip,
            members,
        })
    }

    /// Returns whether this archive was opened from `path`, and the file has not changed since.
    pub fn is_current(&self, path: &Path) -> bool {
        self.path == path && self.version.is_of(path)
    }

    /// Returns the member at `member_path`, or fails as "not found".
    pub fn find(&self, member_path: &str) -> Result<&Member> {
        self.members
            .get(member_path)
            .ok_or_else(|| Error::not_found(format!("{member_path} is not in the archive")))
    }

    /// Returns all the members inside `directory`, each with its path relative to `directory`.
    pub fn descendants(&self, directory: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = prefix_of(directory);

        // The paths with this prefix are adjacent in the map. The NUL skips the root's own entry.
        let following = self.members.range(format!("{prefix}\0")..);
        following.map_while(move |(path, member)| {
            let relative_path = path.strip_prefix(&prefix)?;
            Some((relative_path, member))
        })
    }

    /// Returns the members directly in `directory` in order of name, from the first name that
    /// follows `after`.
    pub fn children<'a>(
        &'a self,
        directory: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&'a str, &'a Member)> + use<'a> {
        let prefix = prefix_of(directory);
        let mut from = format!("{prefix}{}\0", after.unwrap_or_default());

        iter::from_fn(move || {
            loop {
                let (path, member) = self.members.range(from.clone()..).next()?;
                let name = path.strip_prefix(&prefix)?;
                if let Some((child, _)) = name.split_once('/') {
                    // `0` is the character after `/`, so this skips all that is inside the child.
                    from = format!("{prefix}{child}0");
                } else {
                    from = format!("{path}\0");
                    return Some((name, member));
                }
            }
        })
    }

    /// Returns where in the archive's file the content of the file at `member_path` is.
    pub fn extent(&mut self, member_path: &str) -> Result<Extent> {
        let (index, size) = self.find_file(member_path)?;
        // This refuses a member that is encrypted, or compressed in a way that is not built in.
        let entry = self
            .zip
            .by_index(index)
            .map_err(|cause| damaged(&self.path, cause))?;

        let malformed = || damaged(&self.path, format!("{member_path} has a false size"));
        let compressed_size = entry.compressed_size();
        let compression = match entry.compression() {
            CompressionMethod::Stored if compressed_size == size => Compression::Stored,
            CompressionMethod::Deflated => Compression::Deflated,
            _ => return Err(malformed()),
        };
        let start = entry
            .data_start()
            .filter(|start| start.saturating_add(compressed_size) <= self.version.size)
            .ok_or_else(malformed)?;

        Ok(Extent {
            version: self.version.clone(),
            start,
            compressed_size,
            compression,
            size,
            checksum: entry.crc32(),
        })
    }

    /// Returns the index and the stated size of the file at `member_path`.
    fn find_file(&self, member_path: &str) -> Result<(usize, u64)> {
        match self.find(member_path)? {
            &Member::File { index, size, .. } => Ok((index, size)),
            Member::Directory => Err(Error::not_found(format!(
                "/{member_path} is a directory; list it instead"
            ))),
        }
    }

    /// Decompresses the file at `member_path`.
    ///
    /// Fails as "invalid" if the file is larger than a quarter of the memory limit, or if there is
    /// no memory for it.
    pub fn read(&mut self, member_path: &str) -> Result<Vec<u8>> {
        let (index, size) = self.find_file(member_path)?;

        let too_large = || {
            Error::invalid(format!(
                "{member_path} inflates to {size} bytes, past a quarter of limits.memory"
            ))
        };
        if size > memory_limit() / 4 {
            return Err(too_large());
        }

        // The stated size may be false. Reading one byte more detects that, and bounds the cost.
        let read_limit = size + 1;
        let mut data = Vec::new();
        data.try_reserve_exact(read_limit as usize)
            .map_err(|_| too_large())?;

        let reader = self
            .zip
            .by_index(index)
            .map_err(|cause| damaged(&self.path, cause))?;
        reader
            .take(read_limit)
            .read_to_end(&mut data)
            .map_err(|cause| damaged(&self.path, cause))?;

        if data.len() as u64 != size {
            let cause = format!("{member_path} does not inflate to its stated size");
            return Err(damaged(&self.path, cause));
        }
        Ok(data)
    }
}

/// Returns what the paths inside `directory` begin with.
fn prefix_of(directory: &str) -> String {
    if directory.is_empty() {
        String::new()
    } else {
        format!("{directory}/")
    }
}

/// Builds the tree of members from the archive's flat list of names.
///
/// A name that holds `..` or is too deep is left out. Of several entries with one path, the first
/// counts, unless the path is also the parent of another entry, which makes it a directory.
fn index_members(
    zip: &ZipArchive<BufReader<File>>,
    path: &Path,
) -> Result<BTreeMap<String, Member>> {
    let mut members = BTreeMap::from([(String::new(), Member::Directory)]);

    for index in 0..zip.len() {
        let entry = zip
            .by_index_data(index)
            .map_err(|cause| damaged(path, cause))?;
        let name = entry.name().map_err(|cause| damaged(path, cause))?;

        let parts: Vec<&str> = name
            .split(['/', '\\'])
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if parts.is_empty() || parts.len() > MAX_DEPTH || parts.contains(&"..") {
            continue;
        }

        for depth in 1..parts.len() {
            members.insert(parts[..depth].join("/"), Member::Directory);
        }
        let member = if entry.is_dir() {
            Member::Directory
        } else {
            Member::File {
                index,
                size: entry.size(),
                checksum: entry.crc32(),
            }
        };
        members.entry(parts.join("/")).or_insert(member);
    }
    Ok(members)
}

/// Returns the error for an archive that cannot be parsed or decompressed.
pub fn damaged(path: &Path, cause: impl Display) -> Error {
    let name = path.file_name().unwrap_or_default().display();
    Error::other(format!("cannot read the archive {name}: {cause}"))
}

/// A file or a directory in an archive.
pub enum Member {
    Directory,
    File {
        /// The position in the archive's list of entries.
        index: usize,
        /// The decompressed size, as the archive states it.
        size: u64,
        /// The CRC-32 of the content, as the archive states it.
        checksum: u32,
    },
}

impl Member {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Directory => Kind::Directory,
            Self::File { .. } => Kind::File,
        }
    }

    pub fn etag(&self) -> Option<String> {
        match self {
            Self::Directory => None,
            Self::File { size, checksum, .. } => Some(format!("\"{size:x}-{checksum:x}\"")),
        }
    }

    pub fn metadata(&self) -> Metadata {
        let mut metadata = match self {
            Self::Directory => Metadata::directory(),
            Self::File { size, .. } => Metadata::file(*size),
        };
        metadata.etag = self.etag();
        metadata
    }
}

/// Where the content of a member is, and what the archive states about it.
pub struct Extent {
    /// The version of the archive's file that the rest is true of.
    pub version: FileVersion,
    /// The position of the content in that file.
    pub start: u64,
    pub compressed_size: u64,
    pub compression: Compression,
    pub size: u64,
    pub checksum: u32,
}

pub enum Compression {
    Stored,
    Deflated,
}

/// The attributes of an archive's file that change when the file does.
#[derive(Clone, PartialEq, Hash)]
pub struct FileVersion {
    size: u64,
    modified: SystemTime,
    status_changed: Option<SystemTime>,
}

impl FileVersion {
    pub fn of(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)?;
        Ok(Self {
            size: metadata.len(),
            modified: metadata.modified()?,
            // On WASI, `created` is the time of the file's last change of status.
            status_changed: metadata.created().ok(),
        })
    }

    /// Returns whether the file at `path` is still at this version.
    pub fn is_of(&self, path: &Path) -> bool {
        Self::of(path).is_ok_and(|current| current == *self)
    }

    /// Fails as "conflict" unless the file at `path` is still at this version.
    pub fn require_of(&self, path: &Path) -> Result<()> {
        if !self.is_of(path) {
            return Err(Error::conflict("the archive changed while it was read"));
        }
        Ok(())
    }
}
