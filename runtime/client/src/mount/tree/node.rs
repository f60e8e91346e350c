//! What the mount knows of one file or directory.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::sync::Weak;
use std::time::{Duration, SystemTime};

use alcove_core::resource::{Error, Kind, Result};
use fuser::INodeNo;
use tokio::time::Instant;

use crate::mount::file::{OpenFile, Seam};
use crate::mount::stat::Stat;

pub(in crate::mount) struct Node {
    pub parent: INodeNo,
    pub name: Box<OsStr>,
    pub presence: Presence,
    /// The version that the host has, as far as is known.
    pub stat: Stat,
    /// The size that the content had when it was last read, for a host that tells none.
    pub measured_size: u64,
    /// What programs see in place of `stat` while the host lacks some of their writes.
    pub unsaved: Option<Box<Unsaved>>,
    /// The number of changes that others have been seen to make. A program's writes build on the
    /// generation that it opened.
    pub generation: u32,
    /// When `stat` was asked for, or was set by a change of this mount's. Answers can overtake each
    /// other, so one to an earlier question is ignored.
    pub checked: Instant,
    /// Until when `stat` may be used without asking the host.
    pub expires: Instant,
    /// Whether the kernel may have been told to keep its name and attributes for a while.
    pub is_promised: bool,
    /// Whether the pages that the kernel has of a file, or its entries of a directory, are current.
    pub is_cached: bool,
    /// The last bytes that the kernel was given of this version of a file.
    pub seam: Option<Seam>,
    /// Whether its directory's listing shows it. A provider may serve names that it does not list.
    pub is_listed: bool,
    /// The number of references that the kernel holds.
    pub lookups: u64,
    pub open_file: Weak<OpenFile>,
    /// It is set for a directory.
    pub directory: Option<Box<Directory>>,
}

/// Whether a node still has its name. One that has lost it lives on while the kernel refers to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::mount) enum Presence {
    Present,
    /// It has been made here, and the host does not have it yet.
    New,
    /// A program here has removed it. As on any disk, further writes to it are thrown away.
    Unlinked,
    /// It has gone from the host, and no program here asked for that.
    Vanished,
}

#[derive(Clone, Copy)]
pub(in crate::mount) struct Unsaved {
    pub size: u64,
    pub modified: SystemTime,
    pub executable: bool,
}

pub(in crate::mount) struct Directory {
    /// The entries by the hash of their names. The hash is also an entry's offset for `readdir`,
    /// so a program keeps its position however the directory changes.
    pub children: BTreeMap<u64, INodeNo>,
    /// Until when the listed children are all that the host lists. It is `None` if some of those
    /// have never been fetched, or have been dropped.
    pub listing_expires: Option<Instant>,
    /// Whether a name that the listing lacks is missing, so that the host need not be asked.
    pub lists_all_names: bool,
    /// When a watch last reported a change in it. An answer to an earlier question is used once,
    /// but is not kept.
    pub changed: Instant,
    /// The names that the kernel has been told are missing, with a long lifetime.
    pub absent: HashSet<OsString>,
    /// Whether the host has said that a file may be written in it.
    pub is_known_writable: bool,
    /// The time to show where the host gives none. Programs take it for a sign of new entries.
    pub entries_modified: SystemTime,
}

impl Node {
    /// Returns a node that has already expired.
    pub fn new(parent: INodeNo, name: &OsStr, stat: Stat, checked: Instant) -> Self {
        let is_directory = stat.kind == Kind::Directory;
        Self {
            parent,
            name: name.into(),
            presence: Presence::Present,
            stat,
            measured_size: 0,
            unsaved: None,
            generation: 0,
            checked,
            expires: checked,
            is_promised: false,
            is_cached: false,
            seam: None,
            is_listed: false,
            lookups: 0,
            open_file: Weak::new(),
            directory: is_directory.then(|| Box::new(Directory::new(checked))),
        }
    }

    pub fn has_name(&self) -> bool {
        matches!(self.presence, Presence::Present | Presence::New)
    }

    pub fn is_open(&self) -> bool {
        self.open_file.strong_count() > 0
    }

    /// Whether the host need not be asked about it.
    pub fn is_fresh(&self) -> bool {
        self.unsaved.is_some() || !self.has_name() || self.expires > Instant::now()
    }

    /// Whether an answer to a question of that time may change what is known of it.
    pub fn takes_answer(&self, asked: Instant) -> bool {
        self.unsaved.is_none() && asked >= self.checked
    }

    /// Returns for how long the kernel may keep its attributes.
    pub fn lifetime(&self) -> Duration {
        self.expires.saturating_duration_since(Instant::now())
    }

    /// Returns what programs see of a file that has unsaved writes.
    pub fn unsaved_state(&self) -> Result<Unsaved> {
        let unsaved = self.unsaved.as_deref().copied();
        unsaved.ok_or_else(|| Error::failed("the mount has lost track of a file's writes"))
    }

    pub fn size(&self) -> u64 {
        match &self.unsaved {
            Some(unsaved) => unsaved.size,
            None => self.stat.size.unwrap_or(self.measured_size),
        }
    }

    pub fn modified(&self) -> Option<SystemTime> {
        match (&self.unsaved, &self.directory) {
            (Some(unsaved), _) => Some(unsaved.modified),
            (None, Some(directory)) => self.stat.modified.or(Some(directory.entries_modified)),
            (None, None) => self.stat.modified,
        }
    }

    pub fn is_executable(&self) -> bool {
        match &self.unsaved {
            Some(unsaved) => unsaved.executable,
            None => self.stat.executable,
        }
    }
}

impl Directory {
    fn new(changed: Instant) -> Self {
        Self {
            children: BTreeMap::new(),
            listing_expires: None,
            lists_all_names: false,
            changed,
            absent: HashSet::new(),
            is_known_writable: false,
            entries_modified: SystemTime::now(),
        }
    }

    /// Returns for how long its listing may still be used, if at all.
    pub fn listing_lifetime(&self) -> Option<Duration> {
        let left = self.listing_expires?.checked_duration_since(Instant::now());
        left.filter(|left| !left.is_zero())
    }

    /// Returns the first entry past `offset`, with its own offset.
    pub fn child_after(&self, offset: u64) -> Option<(u64, INodeNo)> {
        let (&next, &ino) = self.children.range(offset.checked_add(1)?..).next()?;
        Some((next, ino))
    }

    pub fn expire_listing(&mut self) {
        if let Some(expires) = &mut self.listing_expires {
            *expires = Instant::now();
        }
    }
}
