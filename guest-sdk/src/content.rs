//! The values that reads, listings, resolves and writes exchange with the host.

use std::time::SystemTime;

use crate::{Error, Result, Uri};

/// The complete content of a resource.
///
/// Bytes and text convert to it with `into`, which sets no media type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Content {
    /// The bytes. The host inspects them to choose the encoding on the wire.
    pub data: Vec<u8>,
    /// The media type, such as `application/json`, if it is known.
    pub content_type: Option<String>,
}

impl Content {
    /// Creates content of a known media type.
    pub fn typed(data: impl Into<Vec<u8>>, content_type: &str) -> Self {
        Self {
            data: data.into(),
            content_type: Some(content_type.to_owned()),
        }
    }
}

impl From<Vec<u8>> for Content {
    fn from(data: Vec<u8>) -> Self {
        Self {
            data,
            content_type: None,
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// The type of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A resource that can be read.
    File,
    /// A resource that can be listed.
    Directory,
    /// A symbolic link that was not followed.
    Symlink,
}

/// One entry of a directory listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name within the directory. It is not percent-encoded.
    pub name: String,
    /// The type of the resource that has this name.
    pub kind: Kind,
}

impl Entry {
    /// Creates an entry of any kind.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
        }
    }

    /// Creates an entry for a file.
    pub fn file(name: impl Into<String>) -> Self {
        Self::new(name, Kind::File)
    }

    /// Creates an entry for a directory.
    pub fn directory(name: impl Into<String>) -> Self {
        Self::new(name, Kind::Directory)
    }
}

/// The result of a resolve.
///
/// Start from [`file`](Self::file) or [`directory`](Self::directory), and set the fields that you
/// know. The others stay `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The canonical URI, if it differs from the one that was asked for.
    pub uri: Option<Uri>,
    /// The type of the resource.
    pub kind: Kind,
    /// The size in bytes.
    pub size: Option<u64>,
    /// The time at which the content last changed.
    pub modified: Option<SystemTime>,
    /// The time at which the resource was created.
    pub created: Option<SystemTime>,
    /// The media type, such as `application/json`.
    pub content_type: Option<String>,
    /// A version tag, which must change whenever the content may have changed. Without one, a write
    /// cannot use `ifMatch`.
    pub etag: Option<String>,
    /// Whether it is a file that is marked as a program. A resolve reports this only if the
    /// provider exports [`SetAttributes`](crate::streaming::SetAttributes).
    pub executable: bool,
}

impl Metadata {
    /// Creates the metadata of a directory.
    pub fn directory() -> Self {
        Self {
            uri: None,
            kind: Kind::Directory,
            size: None,
            modified: None,
            created: None,
            content_type: None,
            etag: None,
            executable: false,
        }
    }

    /// Creates the metadata of a file of `size` bytes.
    pub fn file(size: u64) -> Self {
        Self {
            kind: Kind::File,
            size: Some(size),
            ..Self::directory()
        }
    }

    /// Sets the [`etag`](Self::etag).
    pub fn with_etag(mut self, etag: impl Into<String>) -> Self {
        self.etag = Some(etag.into());
        self
    }
}

/// What must be true of a resource for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The write is unconditional.
    Any,
    /// The resource must not exist.
    Absent,
    /// The resource must exist and have this etag.
    Matches(String),
}

impl Condition {
    /// Checks the condition against a resource's current etag, or `None` if it does not exist.
    ///
    /// An unmet [`Absent`](Self::Absent) fails as "exists", and an unmet
    /// [`Matches`](Self::Matches) as "conflict".
    pub fn check(&self, etag: Option<&str>) -> Result<()> {
        match self {
            Self::Absent if etag.is_some() => Err(Error::exists("it already exists")),
            Self::Matches(expected) if etag != Some(expected) => {
                Err(Error::conflict("it has changed"))
            }
            _ => Ok(()),
        }
    }
}
