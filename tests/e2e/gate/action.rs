//! A call and its answer, in a form that is the same on every way in.

use std::path::{Path, PathBuf};

use crate::support::*;

/// The time that [`Verb::SetTime`] sets, which nothing has by chance.
pub const SET_TIME_MS: u64 = 1_000_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    Read,
    List,
    /// Lists with details, through all pages of this size.
    Pages(usize),
    Resolve,
    /// Resolves without following a link that is the last name.
    ResolveLink,
    Watch,
    Write(String),
    Append(String),
    SetTime,
    Mkdir,
    Delete,
    DeleteTree,
    Move(PathBuf),
    Copy(PathBuf),
    Request,
}

impl Verb {
    /// Returns the verb's name in a grant.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::Read => "get",
            Self::List | Self::Pages(_) => "list",
            Self::Resolve | Self::ResolveLink => "resolve",
            Self::Watch => "watch",
            Self::Write(_) | Self::Append(_) | Self::SetTime => "put",
            Self::Mkdir => "mkdir",
            Self::Delete | Self::DeleteTree => "delete",
            Self::Move(_) => "move",
            Self::Copy(_) => "copy",
            Self::Request => "request",
        }
    }

    pub fn is_read(&self) -> bool {
        matches!(self.operation(), "get" | "list" | "resolve" | "watch")
    }

    pub fn destination(&self) -> Option<&Path> {
        match self {
            Self::Move(destination) | Self::Copy(destination) => Some(destination),
            _ => None,
        }
    }

    pub fn on(self, path: impl Into<PathBuf>) -> Action {
        Action {
            verb: self,
            path: path.into(),
        }
    }
}

/// A verb and what it is done to. Paths are those of the store's URIs, so they begin with `/`.
#[derive(Clone, Debug)]
pub struct Action {
    pub verb: Verb,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The answer was -32009 or 403.
    Denied,
    /// It failed in any other way.
    Failed,
}

impl Outcome {
    pub fn of_error_code(code: i32) -> Self {
        if code == DENIED {
            Self::Denied
        } else {
            Self::Failed
        }
    }

    pub fn of_status(status: u16) -> Self {
        match status {
            200..300 => Self::Done,
            403 => Self::Denied,
            _ => Self::Failed,
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub outcome: Outcome,
    /// All that the caller was told, but for cursors. Over the WebSocket it is the result as JSON,
    /// or the error's message.
    pub text: String,
    pub cursors: Vec<String>,
}

impl Answer {
    pub fn new(outcome: Outcome, text: impl ToString) -> Self {
        Self {
            outcome,
            text: text.to_string(),
            cursors: Vec::new(),
        }
    }
}
