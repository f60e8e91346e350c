//! One zip archive, presented as a tree.
//!
//! A member's path is `/`-separated with no slash at either end, and the archive's root has the
//! empty path.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use alcove_guest::{Error, Kind, Metadata, Result, memory_limit};
use zip::ZipArchive;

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
        self.path == path && FileVersion::of(path).is_ok_and(|version| version == self.version)
    }

    /// Returns the member at `member_path`, or fails as "not found".
    pub fn find(&self, member_path: &str) -> Result<&Member> {
        self.members
            .get(member_path)
            .ok_or_else(|| Error::not_found(format!("{member_path} is not in the archive")))
    }

    /// Returns all the members inside `directory`, each with its path relative to `directory`.
    pub fn descendants(&self, directory: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = if directory.is_empty() {
            String::new()
        } else {
            format!("{directory}/")
        };

        // The paths with this prefix are adjacent in the map. The NUL skips the root's own entry.
        let following = self.members.range(format!("{prefix}\0")..);
        following.map_while(move |(path, member)| {
            let relative_path = path.strip_prefix(&prefix)?;
            Some((relative_path, member))
        })
    }

    /// Decompresses the file at `member_path`.
    ///
    /// Fails as "invalid" if the file is larger than a quarter of the memory limit, or if there is
    /// no memory for it.
    pub fn read(&mut self, member_path: &str) -> Result<Vec<u8>> {
        let &Member::File { index, size, .. } = self.find(member_path)? else {
            return Err(Error::not_found(format!(
                "/{member_path} is a directory; list it instead"
            )));
        };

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
fn damaged(path: &Path, cause: impl Display) -> Error {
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

/// The attributes of an archive's file that change when the file does.
#[derive(PartialEq, Hash)]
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
}
