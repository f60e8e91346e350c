//! The ways in, each behind the same trait, so that one worker can drive any of them.

pub mod ahp;
mod http;
mod mcp;
mod mount;
mod webdav;

use std::fmt::{self, Display};
use std::path::Path;

use fastrand::Rng;

use self::ahp::Ahp;
use self::mcp::Mcp;
use self::mount::MountedFolder;
use self::webdav::WebDav;
use super::action::Action;
use super::context::Context;
use super::files::Atomicity;
use super::setup::Assignment;
use super::token::{Refusal, Token};
use crate::daemon::log_tail;
use crate::{Failure, Result};

/// A protocol or a program through which a client reaches the daemon.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Ahp,
    WebDav,
    McpOverHttp,
    McpOnStdio,
    Mount,
}

impl Way {
    pub const ALL: [Self; 5] = [
        Self::Ahp,
        Self::WebDav,
        Self::McpOverHttp,
        Self::McpOnStdio,
        Self::Mount,
    ];

    /// Returns the actions that this way in offers.
    pub fn actions(self) -> Vec<Action> {
        use Action::{AbandonSearch, AbandonUpload, Append, CreateLarge, ReplaceLocked, Search};

        let own: &[Action] = match self {
            Self::Ahp => &[CreateLarge, Append, Search, AbandonSearch],
            Self::WebDav => &[CreateLarge, ReplaceLocked, AbandonUpload],
            Self::McpOverHttp => &[Append, Search, AbandonSearch],
            Self::McpOnStdio => &[Append, Search],
            Self::Mount => &[CreateLarge, Append],
        };
        [&Action::COMMON, own].concat()
    }

    /// A mount saves a file whenever a copy of its descriptor is closed. That happens part way
    /// through a write if another thread of this program starts a child just then.
    pub fn write_atomicity(self) -> Atomicity {
        match self {
            Self::Mount => Atomicity::Partial,
            _ => Atomicity::Whole,
        }
    }
}

impl Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ahp => "AHP",
            Self::WebDav => "WebDAV",
            Self::McpOverHttp => "MCP over HTTP",
            Self::McpOnStdio => "MCP on stdio",
            Self::Mount => "mount",
        })
    }
}

/// A way in, opened with one token. Each of its requests goes through [`Token::judge`].
///
/// The methods that fail by default are those that only some ways in offer. See [`Way::actions`].
pub trait Session {
    fn read(&mut self, uri: &str) -> Result<Vec<u8>>;

    /// Returns the names in a folder.
    fn list(&mut self, uri: &str) -> Result<Vec<String>>;

    fn write(&mut self, uri: &str, content: &[u8]) -> Result;

    fn rename(&mut self, source: &str, destination: &str) -> Result;

    fn delete(&mut self, uri: &str) -> Result;

    /// Ends the session once its token has ended, with whatever checks that allows.
    fn close(self: Box<Self>) -> Result {
        Ok(())
    }

    fn append(&mut self, _uri: &str, _content: &[u8]) -> Result {
        not_offered()
    }

    fn write_locked(&mut self, _uri: &str, _content: &[u8]) -> Result {
        not_offered()
    }

    /// Returns the names of the files in a folder that hold `word`.
    fn search(&mut self, _uri: &str, _word: &str) -> Result<Vec<String>> {
        not_offered()
    }

    fn abandon_upload(&mut self, _uri: &str, _rng: &mut Rng) -> Result {
        not_offered()
    }

    fn abandon_search(&mut self, _uri: &str, _word: &str, _rng: &mut Rng) -> Result {
        not_offered()
    }
}

fn not_offered<T>() -> Result<T> {
    Err("this way in does not offer that".into())
}

/// Opens a worker's way in with `token`.
pub fn open<'a>(
    context: &'a Context,
    assignment: Assignment,
    token: &'a Token,
) -> Result<Box<dyn Session + 'a>> {
    let daemon = context.daemon;
    // A program keeps its log and its state here, relative to the daemon's directory.
    let folder = format!("clients/{}", assignment.index);
    Ok(match assignment.way {
        Way::Ahp => Box::new(Ahp::open(daemon, token)?),
        Way::WebDav => Box::new(WebDav::new(daemon, token)),
        Way::McpOverHttp => Box::new(Mcp::over_http(daemon, token)),
        Way::McpOnStdio => Box::new(Mcp::on_stdio(context, &folder, token)?),
        Way::Mount => Box::new(MountedFolder::open(context, &folder, token)?),
    })
}

/// Starts `alcovectl`. If that fails, its log tells whether its token was refused.
fn judge_start<T>(token: &Token, log_path: &Path, start: impl FnOnce() -> Result<T>) -> Result<T> {
    token.judge_refusal(|| {
        start().map_err(|error| classify_by_words(format!("{error}: {}", log_tail(log_path))))
    })
}

/// Returns a [`Refusal`] if `message` tells of one, for a failure that comes with no code.
fn classify_by_words(message: String) -> Failure {
    const SIGNS: [&str; 4] = ["HTTP/1.1 401", "(401)", "expired", "revoked"];

    if SIGNS.iter().any(|sign| message.contains(sign)) {
        Refusal(message).into()
    } else {
        message.into()
    }
}

/// Returns the path of `uri` below the top of WebDAV, or of a mount of all schemes.
fn path_of(uri: &str) -> String {
    uri.replacen("://", "", 1)
}

/// Returns the last name of a URI or a path.
fn name_of(uri: &str) -> String {
    uri.rsplit('/').next().unwrap_or_default().to_owned()
}
