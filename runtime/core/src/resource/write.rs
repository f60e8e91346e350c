//! The options of a write, and the conditions under which a change goes ahead.

use std::fmt::Display;

use super::{Attributes, Error, Result};

/// How a write's data is combined with the existing content.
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

/// A write and its options. By default it creates the resource, or replaces all of its content.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Write {
    /// The bytes to write.
    #[doc(hidden)]
    pub data: Vec<u8>,
    /// The media type, for a provider that keeps one.
    #[doc(hidden)]
    pub content_type: Option<String>,
    /// How `data` is combined with the existing content.
    #[doc(hidden)]
    pub mode: WriteMode,
    /// The offset in bytes at which `mode` applies.
    #[doc(hidden)]
    pub position: u64,
    /// Whether the write fails if the resource exists.
    #[doc(hidden)]
    pub create_only: bool,
    /// The etag that the resource must have.
    #[doc(hidden)]
    pub if_match: Option<String>,
    /// What is set on the file along with its content.
    #[doc(hidden)]
    pub attributes: Attributes,
}

/// The bytes of the old content that a write leaves in place.
#[derive(Clone, Copy, Debug)]
pub struct KeptBytes {
    /// The number that stay before the written data.
    pub before: u64,
    /// The number that stay after it.
    pub after: u64,
}

/// What must be true of a stored thing for a change to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The change goes ahead whatever is there.
    Any,
    /// Nothing may be there.
    Absent,
    /// What is there must have this version.
    Matches(String),
}

impl Condition {
    /// Fails unless the condition holds. `found` is the current version, or `None` if nothing is
    /// there, and `subject` names the thing in the error.
    pub fn check(&self, subject: impl Display, found: Option<&str>) -> Result<()> {
        match (self, found) {
            (Self::Absent, Some(_)) => Err(Error::exists(format!("{subject} already exists"))),
            (Self::Matches(_), None) => {
                Err(Error::conflict(format!("{subject} is no longer there")))
            }
            (Self::Matches(wanted), Some(found)) if wanted != found => {
                let message = format!("{subject} has changed since that version");
                Err(Error::conflict(message))
            }
            _ => Ok(()),
        }
    }
}

impl Write {
    /// Returns a write that makes `data` the whole content.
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

    /// Sets the media type, for a provider that keeps one.
    pub fn content_type(self, media_type: impl Into<String>) -> Self {
        Self {
            content_type: Some(media_type.into()),
            ..self
        }
    }

    /// Sets attributes along with the content. A scheme that keeps none refuses the write.
    pub fn attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// Returns what the write requires as one condition, or fails if it has two.
    #[doc(hidden)]
    pub fn single_condition(&self) -> Result<Condition> {
        match (&self.if_match, self.create_only) {
            (None, false) => Ok(Condition::Any),
            (None, true) => Ok(Condition::Absent),
            (Some(etag), false) => Ok(Condition::Matches(etag.clone())),
            (Some(_), true) => Err(Error::invalid("createOnly and ifMatch exclude each other")),
        }
    }

    /// Whether the write replaces all of the content, so that the old content is not needed.
    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        self.mode == WriteMode::Truncate && self.position == 0
    }

    /// Returns how many bytes of the old content stay before the data, and how many after it.
    #[doc(hidden)]
    pub fn kept(&self, old_size: u64) -> KeptBytes {
        let before = match self.mode {
            WriteMode::Append => old_size.saturating_sub(self.position),
            WriteMode::Truncate | WriteMode::Insert => self.position.min(old_size),
        };
        let after = match self.mode {
            WriteMode::Truncate => 0,
            WriteMode::Append | WriteMode::Insert => old_size - before,
        };
        KeptBytes { before, after }
    }

    /// Returns `content` as it is after this write.
    #[doc(hidden)]
    pub fn applied_to(&self, mut content: Vec<u8>) -> Vec<u8> {
        let KeptBytes { before, after } = self.kept(content.len() as u64);
        let replaced = before as usize..content.len() - after as usize;
        content.splice(replaced, self.data.iter().copied());
        content
    }

    /// Fails unless `create_only` and `if_match` hold. `found` is the resource's current etag, or
    /// `None` if it does not exist.
    #[doc(hidden)]
    pub fn check(&self, subject: impl Display, found: Option<&str>) -> Result<()> {
        if self.create_only {
            Condition::Absent.check(&subject, found)?;
        }
        if let Some(etag) = &self.if_match {
            Condition::Matches(etag.clone()).check(&subject, found)?;
        }
        Ok(())
    }
}
