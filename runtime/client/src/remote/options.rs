//! The options of the requests that a [`Remote`](super::Remote) sends.

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{Attributes, Condition};
use serde::Serialize;
use serde_json::Value;

/// The optional params of a write. The default replaces whatever is there.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WriteOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<ResourceWriteMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create_only: Option<bool>,
    /// The etag that the resource must have. It is any JSON, unlike in `ResourceWriteParams`, so
    /// that a host gets back exactly the etag that it gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_match: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// What is set on the file along with its content. It goes in the request's `_meta`.
    #[serde(skip)]
    pub attributes: Attributes,
}

impl WriteOptions {
    /// Returns the options of a write that sets only its mode.
    pub fn mode(mode: ResourceWriteMode) -> Self {
        Self {
            mode: Some(mode),
            ..Self::default()
        }
    }

    /// Returns the options of a write that replaces an existing resource, or fails if there is one.
    pub fn if_exists(if_exists: IfExists) -> Self {
        Self {
            create_only: Some(if_exists == IfExists::Fail),
            ..Self::default()
        }
    }

    /// Returns the options of a write that goes ahead only under `condition`.
    pub fn condition(condition: Condition) -> Self {
        match condition {
            Condition::Any => Self::if_exists(IfExists::Replace),
            Condition::Absent => Self::if_exists(IfExists::Fail),
            Condition::Matches(etag) => Self::if_match(etag),
        }
    }

    /// Returns the options of a write that fails unless the resource has this etag.
    pub fn if_match(etag: impl Into<Value>) -> Self {
        Self {
            if_match: Some(etag.into()),
            ..Self::default()
        }
    }
}

/// Which changes a watch reports.
pub(crate) struct WatchOptions<'a> {
    /// Whether to report changes at any depth.
    pub recursive: bool,
    /// The globs of the only paths to report, if there are any.
    pub includes: &'a [String],
    /// The globs of the paths not to report.
    pub excludes: &'a [String],
}

/// Whether a resolve describes the target of a symbolic link, or the link itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symlinks {
    Follow,
    NoFollow,
}

/// Whether a delete may remove a directory with all that is in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DeleteMode {
    NonRecursive,
    Recursive,
}

/// What a write, a move or a copy does when its destination exists.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Replace,
    Fail,
}
