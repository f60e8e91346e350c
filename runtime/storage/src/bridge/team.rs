//! A team's folder, and what its `folders` grant a member.

use std::error::Error as StdError;

use alcove_core::access::Reach;
use alcove_core::resource::{Error, Result};
use alcove_core::units::Size;

use super::view::Need;
use crate::access::Folders;

/// The default limit on a team's index, in bytes: room for an old and a new one side by side.
pub const TEAM_INDEX_MAX: u64 = Size::TEAM_INDEX.0;

/// The grant that covers all of a team's folder.
const WHOLE_FOLDER: &str = ".";

/// The number of hexadecimal digits in a SHA-256 hash, which names a segment of an index.
const SHA256_HEX_LENGTH: usize = 64;

/// Says who is on which team, in place of the users file.
pub trait Teams: Send + Sync + 'static {
    /// Returns the folder that `person` reaches as `team`, which is `<name>` or `<account>/<name>`.
    ///
    /// It is asked at every call, on a thread that may block. `person` is `None` for the operator
    /// or a provider. An error fails the call, and its caller is shown the message.
    fn team(
        &self,
        person: Option<&str>,
        team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn StdError + Send + Sync>>;

    /// Is called for each write to a team's folder, with the team's id. It must not block.
    fn team_changed(&self, _id: &str, _path: &str) {}
}

/// A team's folder as one member is granted it.
#[derive(Clone, Debug)]
pub struct TeamFolder {
    pub(super) id: String,
    pub(super) folders: Folders,
    pub(super) keeps_index: bool,
}

impl TeamFolder {
    /// Returns the folder of the team with this id, with nothing granted yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            folders: Folders::default(),
            keeps_index: false,
        }
    }

    /// Grants reading a folder of it. The folder `.` is all of it.
    pub fn reads(mut self, folder: impl Into<String>) -> Self {
        self.folders.reads.push(folder.into());
        self
    }

    /// Grants reading and writing a folder of it. The folder `.` is all of it.
    pub fn writes(mut self, folder: impl Into<String>) -> Self {
        self.folders.writes.push(folder.into());
        self
    }

    /// Sets whether a member who writes all of it may change its index. By default they may not.
    pub fn keeps_index(self, keeps_index: bool) -> Self {
        Self {
            keeps_index,
            ..self
        }
    }

    /// Returns how far the member may read `path`.
    pub(super) fn reach(&self, path: &str) -> Reach {
        if self.readable().any(|grant| covers(grant, path)) {
            Reach::Allowed
        } else if self.readable().any(|grant| contains_path(path, grant)) {
            Reach::WayDown
        } else {
            Reach::None
        }
    }

    pub(super) fn allows(&self, need: Need) -> bool {
        let writes = |path| self.folders.writes.iter().any(|grant| covers(grant, path));
        match need {
            Need::See(path) | Need::Watch(path) => self.reach(path) != Reach::None,
            Need::Space => self.reach("") != Reach::None,
            Need::Read(path) => self.reach(path) == Reach::Allowed,
            Need::Write(path) => writes(path),
            Need::ReadIndex => self.reach("") == Reach::Allowed,
            Need::KeepIndex(name) => self.keeps_index && writes("") && is_index_object(name),
        }
    }

    pub(super) fn check(&self, need: Need) -> Result<()> {
        if self.allows(need) {
            return Ok(());
        }

        let path = need.path().unwrap_or_default();
        Err(match need {
            Need::See(_) | Need::Watch(_) | Need::Read(_) | Need::Space => Error::denied(format!(
                "/{path} is not among the team's folders that are granted"
            )),
            Need::Write(_) => Error::denied(format!(
                "/{path} is not among the team's folders that are granted for writing"
            )),
            Need::ReadIndex => Error::denied(
                "a team's index is read only by a member who is granted all of its folder",
            ),
            Need::KeepIndex(_) => Error::denied(
                "a team's index takes only <engine>/manifest.json and seg-<sha256>, \
                 from a member who writes all of its folder, where the team keeps an index",
            ),
        })
    }

    /// Returns the folders that the member's grants name, other than the top.
    pub(super) fn granted_folders(&self) -> impl Iterator<Item = &str> {
        self.readable().filter(|folder| *folder != WHOLE_FOLDER)
    }

    fn readable(&self) -> impl Iterator<Item = &str> {
        let Folders { reads, writes } = &self.folders;
        reads.iter().chain(writes).map(String::as_str)
    }
}

/// Returns the team of an authority as Homes name it, so `<account>/<name>` for `<name>@<account>`.
#[doc(hidden)]
pub fn team_at(authority: &str) -> String {
    match authority.split_once('@') {
        Some((name, account)) => format!("{account}/{name}"),
        None => authority.to_owned(),
    }
}

/// Returns the authority of a team's `home:` URIs, so `<name>@<account>` for `<account>/<name>`.
pub(super) fn authority_of(team: &str) -> String {
    match team.split_once('/') {
        Some((account, name)) => format!("{name}@{account}"),
        None => team.to_owned(),
    }
}

/// Whether `path` is `folder` or inside it. The top is the empty path.
pub(super) fn contains_path(folder: &str, path: &str) -> bool {
    let Some(rest) = path.strip_prefix(folder) else {
        return false;
    };
    folder.is_empty() || rest.is_empty() || rest.starts_with('/')
}

/// Whether the grant of a folder extends to `path`.
fn covers(grant: &str, path: &str) -> bool {
    match grant {
        WHOLE_FOLDER => true,
        // An empty grant must not pass for the top.
        "" => false,
        folder => contains_path(folder, path),
    }
}

/// Whether `name` is `<engine>/manifest.json` or `<engine>/seg-<sha256>`.
fn is_index_object(name: &str) -> bool {
    let Some((_engine, file)) = name.split_once('/') else {
        return false;
    };
    match file.strip_prefix("seg-") {
        Some(hash) => is_sha256_hex(hash),
        None => file == "manifest.json",
    }
}

fn is_sha256_hex(text: &str) -> bool {
    text.len() == SHA256_HEX_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
