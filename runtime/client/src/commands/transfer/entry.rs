//! What a copy knows of a file or a directory, on this machine or on the host.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::Path;
use std::time::SystemTime;

use alcove_core::resource::{DetailedEntry, Error, Kind, Operation, Result, Uri};

use crate::local::is_executable;
use crate::remote::{Remote, Symlinks};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum EntryKind {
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
pub(super) struct Entry {
    /// Unlike a name that a host lists, a local one need not be UTF-8.
    pub name: OsString,
    pub kind: EntryKind,
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    pub executable: Option<bool>,
    /// Whether its time may stay the same when its content does not. A read-only scheme may give
    /// that of a commit, or the one time that a reproducible build gives every file.
    pub has_made_up_time: bool,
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
            has_made_up_time: false,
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
            has_made_up_time: false,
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
    let listed = remote.list_with_details(uri, symlinks).await?;
    let keeps_attributes = remote.keeps_attributes(uri);
    let scheme = uri.split(':').next().unwrap_or_default();
    let has_made_up_time = !keeps_attributes && !remote.has_operation(scheme, Operation::Put);
    let entries = listed.into_iter().map(|entry| Entry {
        kind: kind_of(&entry, symlinks),
        name: entry.name.into(),
        size: entry.size,
        modified: entry.modified,
        // Where the bit cannot be set, its absence says nothing.
        executable: (keeps_attributes || entry.executable).then_some(entry.executable),
        has_made_up_time,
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
