//! One archive as a tree.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use alcove_guest::{Error, Metadata, Result, memory_limit};
use zip::ZipArchive;

/// Deeper names would make a tree that costs far more than the archive.
const MAX_DEPTH: usize = 64;

pub struct Archive {
    path: PathBuf,
    stamp: Stamp,
    zip: ZipArchive<BufReader<File>>,
    /// By path, with the directories that the archive only implies.
    members: BTreeMap<String, Member>,
}

pub enum Member {
    Directory,
    File {
        index: usize,
        size: u64,
        checksum: u32,
    },
}

impl Member {
    pub fn etag(&self) -> Option<String> {
        let Self::File { size, checksum, .. } = self else {
            return None;
        };
        Some(format!("\"{size:x}-{checksum:x}\""))
    }

    pub fn metadata(&self) -> Metadata {
        let mut metadata = if let Self::File { size, .. } = self {
            Metadata::file(*size)
        } else {
            Metadata::directory()
        };
        metadata.etag = self.etag();
        metadata
    }
}

type Stamp = (u64, SystemTime, Option<SystemTime>);

/// Changes when the file does. On WASI, `created` is the time of its last change of status.
pub fn stamp(path: &Path) -> Result<Stamp> {
    let file = fs::metadata(path)?;
    Ok((file.len(), file.modified()?, file.created().ok()))
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::other(format!(
        "cannot read the archive {}: {cause}",
        path.file_name().unwrap_or_default().display()
    ))
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let stamp = stamp(path)?;
        let zip = ZipArchive::new(BufReader::new(File::open(path)?))
            .map_err(|cause| damaged(path, cause))?;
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
            if parts.contains(&"..") || !(1..=MAX_DEPTH).contains(&parts.len()) {
                continue;
            }
            members.extend(
                (1..parts.len()).map(|depth| (parts[..depth].join("/"), Member::Directory)),
            );
            let file = Member::File {
                index,
                size: entry.size(),
                checksum: entry.crc32(),
            };
            members.entry(parts.join("/")).or_insert(if entry.is_dir() {
                Member::Directory
            } else {
                file
            });
        }
        Ok(Self {
            path: path.to_owned(),
            stamp,
            zip,
            members,
        })
    }

    pub fn is_current(&self, path: &Path) -> bool {
        self.path == path && stamp(path).is_ok_and(|now| now == self.stamp)
    }

    pub fn find(&self, inner: &str) -> Result<&Member> {
        self.members
            .get(inner)
            .ok_or_else(|| Error::not_found(format!("{inner} is not in the archive")))
    }

    /// All that is inside `inner`, by its way from there.
    pub fn below(&self, inner: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = if inner.is_empty() {
            String::new()
        } else {
            format!("{inner}/")
        };
        let following = self.members.range(format!("{prefix}\0")..);
        following.map_while(move |(path, member)| Some((path.strip_prefix(&prefix)?, member)))
    }

    pub fn read(&mut self, inner: &str) -> Result<Vec<u8>> {
        let &Member::File { index, size, .. } = self.find(inner)? else {
            return Err(Error::not_found(format!(
                "/{inner} is a directory; list it instead"
            )));
        };
        let mut data = Vec::new();
        if size > memory_limit() / 4 || data.try_reserve_exact(size as usize + 1).is_err() {
            return Err(Error::invalid(format!(
                "{inner} inflates to {size} bytes, past a quarter of limits.memory"
            )));
        }
        let member = self
            .zip
            .by_index(index)
            .map_err(|cause| damaged(&self.path, cause))?;
        // The stated size may be a lie.
        member
            .take(size + 1)
            .read_to_end(&mut data)
            .map_err(|cause| damaged(&self.path, cause))?;
        if data.len() as u64 != size {
            return Err(damaged(
                &self.path,
                format!("{inner} does not inflate to its stated size"),
            ));
        }
        Ok(data)
    }
}
