//! The terms of a streamed write, and where its content goes.

use std::time::SystemTime;

#[cfg(all(feature = "files-client", target_arch = "wasm32"))]
use crate::abi::streams::Sink;
#[cfg(all(feature = "files-client", not(target_arch = "wasm32")))]
use crate::files::in_memory::streaming::Sink;
use crate::{Condition, Content};

/// What a writer sets on a file besides its content. The default sets nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// The modification time. With `None`, a write sets the present time.
    pub modified: Option<SystemTime>,
    /// Whether the file is marked as a program. With `None`, it stays as it is.
    pub executable: Option<bool>,
}

impl Attributes {
    /// Returns whether they set nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The terms of a streamed write. The default is unconditional, and announces nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upload {
    /// The exact size of the content, if the writer announced it. The host holds them to it.
    pub size: Option<u64>,
    /// The media type, if the writer gave one.
    pub content_type: Option<String>,
    /// What must be true of the resource when the content is published.
    pub condition: Condition,
    /// The attributes to set. They are empty unless the provider exports
    /// [`SetAttributes`](super::SetAttributes).
    pub attributes: Attributes,
}

impl Upload {
    /// Returns a content that has the upload's media type, and no bytes.
    pub fn empty_content(&self) -> Content {
        Content {
            data: Vec::new(),
            content_type: self.content_type.clone(),
        }
    }
}

impl Default for Upload {
    fn default() -> Self {
        Self {
            size: None,
            content_type: None,
            condition: Condition::Any,
            attributes: Attributes::default(),
        }
    }
}

/// Where the content of an upload goes: to a [draft](Self::draft), to the file that
/// `files::Home::create` names, or to the server that `http::Request::send_draft` names.
#[derive(Debug)]
#[must_use = "nothing is written unless `begin_upload` returns the target"]
pub struct Target(pub(crate) Destination);

#[derive(Debug)]
pub(crate) enum Destination {
    Whole,
    Draft(String),
    /// A draft, and the size of its chunks.
    DraftInChunks(String, u32),
    /// A draft, and the request that takes its content.
    #[cfg(feature = "http")]
    SentDraft(String, Box<crate::http::Request>),
    #[cfg(feature = "files-client")]
    Sink(Sink),
}

impl Target {
    /// Has the host pass the content to the provider in chunks, under an `id` of the provider's
    /// choosing. No client sees the id.
    ///
    /// An upload can outlast the instance that began it, so never use an id a second time.
    pub fn draft(id: impl Into<String>) -> Self {
        Self(Destination::Draft(id.into()))
    }

    /// Does what [`draft`](Self::draft) does, and gives each chunk but the last exactly
    /// `chunk_bytes`. That may be up to a quarter of the [memory limit](crate::memory_limit).
    pub fn draft_in_chunks(id: impl Into<String>, chunk_bytes: u32) -> Self {
        Self(Destination::DraftInChunks(id.into(), chunk_bytes))
    }

    /// Has the host gather the content and call [`Write`](crate::Write), which suits a small one.
    /// An upload that has attributes is refused instead.
    pub fn whole() -> Self {
        Self(Destination::Whole)
    }
}
