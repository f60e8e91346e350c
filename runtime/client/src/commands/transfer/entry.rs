//! What a copy knows of a file or a directory, on this machine or on the host.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::Path;
use std::time::SystemTime;

use alcove_core::resource::{DetailedEntry, Error, ErrorKind, Kind, Result, Uri};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::local::is_executable;
use crate::remote::{Remote, Symlinks, parse_metadata};
use crate::uri::{as_directory, child_uri};

/// The number of resolves in flight for one directory, where its listing has no details.
const MAX_CONCURRENT_RESOLVES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::commands) enum EntryKind {
    File,
    Directory,
    /// A link that is not followed.
    Link,
    /// A pipe, a socket or a device.
    Special,
    /// Something that a host listed under a name such as `..` or `a/b`, which would lead elsewhere.
    Misnamed,
}

/// One name in a directory. A detail that is not known is `None`.
pub(in crate::commands) struct Entry {
    /// Unlike a name that a host lists, a local one need not be UTF-8.
    pub name: OsString,
    pub kind: EntryKind,
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    pub executable: Option<bool>,
}

impl Entry {
    /// Returns an entry of which only the kind is known.
    pub fn new(name: OsString, kind: EntryKind) -> Self {
        Self {
            name,
            kind,
            size: None,
            modified: None,
            executable: None,
        }
    }

    pub fn from_local(name: OsString, metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() => EntryKind::Directory,
            kind if kind.is_symlink() => EntryKind::Link,
            _ => EntryKind::Special,
        };
        Self {
            name,
            kind,
            size: Some(metadata.len()),
            modified: metadata.modified().ok(),
            executable: Some(is_executable(metadata)),
        }
    }
}

/// Lists a local directory. It blocks.
pub(super) fn list_local(path: &Path, symlinks: Symlinks) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path).map_err(Error::at(path))? {
        let entry = entry.map_err(Error::at(path))?;
        let name = entry.file_name();
        let metadata = match symlinks {
            Symlinks::Follow => fs::metadata(entry.path()),
            Symlinks::NoFollow => entry.metadata(),
        };
        entries.push(match metadata {
            Ok(metadata) => Entry::from_local(name, &metadata),
            // Whoever opens it gets the same error, and reports it.
            Err(_) => Entry::new(name, EntryKind::File),
        });
    }
    Ok(entries)
}

pub(super) async fn list_on_host(
    remote: &Remote,
    uri: &str,
    symlinks: Symlinks,
) -> Result<Vec<Entry>> {
    let mut listed = remote.list_all_pages(uri).await?;
    if !remote.has_transfers(uri) {
        let parent = as_directory(uri);
        listed = stream::iter(listed)
            .map(|entry| resolved(remote, &parent, entry, symlinks))
            .buffered(MAX_CONCURRENT_RESOLVES)
            .try_collect()
            .await?;
    }

    let keeps_attributes = remote.keeps_attributes(uri);
    let entries = listed.into_iter().map(|entry| Entry {
        kind: kind_of(&entry, symlinks),
        name: entry.name.into(),
        size: entry.size,
        modified: entry.modified,
        // Where the bit cannot be set, its absence says nothing.
        executable: (keeps_attributes || entry.executable).then_some(entry.executable),
    });
    Ok(entries.collect())
}

fn kind_of(entry: &DetailedEntry, symlinks: Symlinks) -> EntryKind {
    if !Uri::is_name(entry.name.as_bytes()) {
        EntryKind::Misnamed
    } else if entry.is_link && symlinks == Symlinks::NoFollow {
        EntryKind::Link
    } else if entry.kind == Kind::Directory {
        EntryKind::Directory
    } else {
        EntryKind::File
    }
}

/// Returns an entry of a plain listing with what a resolve tells of it.
async fn resolved(
    remote: &Remote,
    parent: &str,
    mut entry: DetailedEntry,
    symlinks: Symlinks,
) -> Result<DetailedEntry> {
    if !Uri::is_name(entry.name.as_bytes()) {
        return Ok(entry);
    }
    let uri = child_uri(parent, &entry.name);
    match remote.resolve_with(&uri, symlinks).await {
        Ok(response) => {
            let metadata = parse_metadata(&uri, &response);
            entry.is_link = metadata.kind == Kind::Symlink;
            entry.size = metadata.size;
            entry.modified = metadata.modified;
        }
        // After a fault, a link would pass for its target.
        Err(error) if error.is(ErrorKind::Failed) && symlinks == Symlinks::NoFollow => {
            return Err(error);
        }
        Err(_) => {}
    }
    Ok(entry)
}
