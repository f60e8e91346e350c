use std::time::SystemTime;

use crate::{Error, Result, Uri};

/// The whole of a resource. Make one from bytes or text with `into`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Content {
    /// The host chooses the encoding on the wire from these bytes.
    pub data: Vec<u8>,
    /// A media type, such as `application/json`.
    pub content_type: Option<String>,
}

impl Content {
    /// Content of a known media type.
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

/// What a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Anything that is read.
    File,
    /// Anything that is listed.
    Directory,
    /// A link, where links are not followed.
    Symlink,
}

/// One name in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Not percent-encoded.
    pub name: String,
    /// What it names.
    pub kind: Kind,
}

impl Entry {
    /// An entry of any kind.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
        }
    }

    /// Something to read.
    pub fn file(name: impl Into<String>) -> Self {
        Self::new(name, Kind::File)
    }

    /// Something to list.
    pub fn directory(name: impl Into<String>) -> Self {
        Self::new(name, Kind::Directory)
    }
}

/// What a resolve gives. Start from [`file`](Self::file) or [`directory`](Self::directory), and set
/// the fields that you know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The canonical URI, where it is not the one asked for.
    pub uri: Option<Uri>,
    /// What it is.
    pub kind: Kind,
    /// In bytes.
    pub size: Option<u64>,
    /// When its content last changed.
    pub modified: Option<SystemTime>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// A media type.
    pub content_type: Option<String>,
    /// Must change whenever the content may have. Without one, a write cannot use `ifMatch`.
    pub etag: Option<String>,
}

impl Metadata {
    /// A directory.
    pub fn directory() -> Self {
        let kind = Kind::Directory;
        Self {
            uri: None,
            kind,
            size: None,
            modified: None,
            created: None,
            content_type: None,
            etag: None,
        }
    }

    /// A file of `size` bytes.
    pub fn file(size: u64) -> Self {
        Self {
            kind: Kind::File,
            size: Some(size),
            ..Self::directory()
        }
    }

    /// The same, with an etag.
    pub fn with_etag(self, etag: impl Into<String>) -> Self {
        Self {
            etag: Some(etag.into()),
            ..self
        }
    }
}

/// What must be true of a resource for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// Nothing.
    Any,
    /// It is not there.
    Absent,
    /// It has this etag.
    Matches(String),
}

impl Condition {
    /// Holds the condition against the etag of what is there now, if anything is.
    pub fn check(&self, etag: Option<&str>) -> Result<()> {
        match (self, etag) {
            (Self::Absent, Some(_)) => Err(Error::exists("it already exists")),
            (Self::Matches(wanted), found) if found != Some(wanted) => {
                Err(Error::conflict("it has changed"))
            }
            _ => Ok(()),
        }
    }
}
