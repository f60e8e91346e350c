use std::fmt::Display;

use crate::resource::{Error, Result};

/// How a write's data meets what is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Replaces everything from the position on.
    #[default]
    Truncate,
    /// Inserts at the position, counted back from the end.
    Append,
    /// Inserts at the position.
    Insert,
}

/// A write: by default, the whole new content, whatever is there.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Write {
    #[doc(hidden)]
    pub data: Vec<u8>,
    #[doc(hidden)]
    pub content_type: Option<String>,
    #[doc(hidden)]
    pub mode: WriteMode,
    #[doc(hidden)]
    pub position: u64,
    #[doc(hidden)]
    pub create_only: bool,
    #[doc(hidden)]
    pub if_match: Option<String>,
}

/// What must be true of a stored thing for a change to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Any,
    Absent,
    Matches(String),
}

impl Condition {
    /// `found` is the version of what is there, if anything is.
    pub fn check(&self, subject: impl Display, found: Option<&str>) -> Result<()> {
        match (self, found) {
            (Self::Absent, Some(_)) => Err(Error::exists(format!("{subject} already exists"))),
            (Self::Matches(_), None) => {
                Err(Error::conflict(format!("{subject} is no longer there")))
            }
            (Self::Matches(wanted), Some(found)) if wanted != found => Err(Error::conflict(
                format!("{subject} has changed since that version"),
            )),
            _ => Ok(()),
        }
    }
}

impl Write {
    /// A write of `data`.
    pub fn new(data: impl Into<Vec<u8>>) -> Self {
        Self {
            data: data.into(),
            ..Self::default()
        }
    }

    /// Splices at `position`, in bytes. A position past the end is the end.
    pub fn splice(self, mode: WriteMode, position: u64) -> Self {
        Self {
            mode,
            position,
            ..self
        }
    }

    /// Fails with [`Exists`](super::ErrorKind::Exists) if anything is there.
    pub fn create_only(self) -> Self {
        Self {
            create_only: true,
            ..self
        }
    }

    /// Fails with [`Conflict`](super::ErrorKind::Conflict) unless the resource has this etag.
    pub fn if_match(self, etag: impl Into<String>) -> Self {
        Self {
            if_match: Some(etag.into()),
            ..self
        }
    }

    /// The media type, for a provider that keeps one.
    pub fn content_type(self, media_type: impl Into<String>) -> Self {
        Self {
            content_type: Some(media_type.into()),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        self.mode == WriteMode::Truncate && self.position == 0
    }

    /// Of `old` bytes: how many stay before the data, and how many after it.
    #[doc(hidden)]
    pub fn kept(&self, old: u64) -> (u64, u64) {
        let cut = match self.mode {
            WriteMode::Append => old.saturating_sub(self.position),
            WriteMode::Truncate | WriteMode::Insert => self.position.min(old),
        };
        (
            cut,
            if self.mode == WriteMode::Truncate {
                0
            } else {
                old - cut
            },
        )
    }

    #[doc(hidden)]
    pub fn applied_to(&self, mut old: Vec<u8>) -> Vec<u8> {
        let (before, after) = self.kept(old.len() as u64);
        old.splice(
            before as usize..old.len() - after as usize,
            self.data.iter().copied(),
        );
        old
    }

    /// Holds `createOnly` and `ifMatch` against the etag of what is there, if anything is.
    #[doc(hidden)]
    pub fn check(&self, subject: impl Display, found: Option<&str>) -> Result<()> {
        if self.create_only {
            Condition::Absent.check(&subject, found)?;
        }
        self.if_match
            .clone()
            .map_or(Condition::Any, Condition::Matches)
            .check(subject, found)
    }
}
