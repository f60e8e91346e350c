//! What the host says of one resource.

use std::time::SystemTime;

use alcove_core::resource::{DetailedEntry, Kind, Metadata, from_unix_millis, to_unix_millis};

#[derive(Clone, Debug)]
pub(super) struct Stat {
    pub kind: Kind,
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// It is also `None` after a change by this mount, since the host does not answer one with the
    /// new etag. The size and the time then tell whether the version is still the mount's own.
    pub etag: Option<Box<str>>,
    pub executable: bool,
}

impl Stat {
    /// Returns that of a resource of which only the kind is known.
    pub fn of_kind(kind: Kind) -> Self {
        Self {
            kind,
            size: None,
            modified: None,
            etag: None,
            executable: false,
        }
    }

    /// Whether the two describe the same content, as far as can be told.
    pub fn is_same_version(&self, other: &Self) -> bool {
        match (&self.etag, &other.etag) {
            (Some(etag), Some(other_etag)) => etag == other_etag,
            _ => self.size == other.size && self.modified == other.modified,
        }
    }

    /// Whether the kernel may cache the content. It reads no further than the size, and a change
    /// must show in the etag or the time.
    pub fn is_cacheable(&self) -> bool {
        self.size.is_some() && (self.etag.is_some() || self.modified.is_some())
    }

    /// Notes a change by this mount that may have given the same content another etag.
    pub fn forget_etag(&mut self) {
        if self.modified.is_some() {
            self.etag = None;
        }
    }
}

impl From<Metadata> for Stat {
    fn from(metadata: Metadata) -> Self {
        if metadata.kind == Kind::Symlink {
            return Self::of_kind(Kind::Symlink);
        }
        Self {
            kind: metadata.kind,
            size: metadata.size,
            modified: metadata.modified,
            etag: metadata.etag.map(Into::into),
            executable: metadata.executable,
        }
    }
}

impl From<DetailedEntry> for Stat {
    fn from(entry: DetailedEntry) -> Self {
        // The details are its target's. Were it shown as that, `rm -r` would empty the target.
        if entry.is_link {
            return Self::of_kind(Kind::Symlink);
        }
        Self {
            kind: entry.kind,
            size: entry.size,
            modified: entry.modified,
            etag: entry.etag.map(Into::into),
            executable: entry.executable,
        }
    }
}

/// Returns a time as the host will give it back, which is to the millisecond.
pub(super) fn whole_millis(time: SystemTime) -> SystemTime {
    from_unix_millis(to_unix_millis(time)).unwrap_or(time)
}
