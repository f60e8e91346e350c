//! A team's folder, and the one check of what a member may do in it.

use std::error::Error as StdError;

use crate::access::Folders;
use alcove_core::resource::{Error, Result};
use alcove_core::units::Size;

/// The default limit on a team's index, in bytes: room for an old and a new one side by side.
pub const TEAM_INDEX_MAX: u64 = Size::TEAM_INDEX.0;

/// Says who is on which team, in place of the users file.
pub trait Teams: Send + Sync + 'static {
    /// The folder that `person` reaches as `team`, which is `<name>` or `<account>/<name>`. It is
    /// asked at every call, on a thread that may block. `None` as the person is the operator or a
    /// provider. An error fails the call, and its caller is shown the message.
    fn team(
        &self,
        person: Option<&str>,
        team: &str,
    ) -> Result<Option<TeamFolder>, Box<dyn StdError + Send + Sync>>;

    /// Told of each write to a team's folder, by the team's id. It must not block.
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
    /// The folder of the team with this id, with nothing granted yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            folders: Folders::default(),
            keeps_index: false,
        }
    }

    /// Grants reading a folder of it; `.` is all of it.
    pub fn reads(mut self, folder: impl Into<String>) -> Self {
        self.folders.reads.push(folder.into());
        self
    }

    /// Grants reading and writing a folder of it; `.` is all of it.
    pub fn writes(mut self, folder: impl Into<String>) -> Self {
        self.folders.writes.push(folder.into());
        self
    }

    /// Whether a member who writes all of it may change its index. By default not.
    pub fn keeps_index(self, keeps_index: bool) -> Self {
        Self {
            keeps_index,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    /// To know of a path: it is granted, or on the way to what is.
    See(&'a str),
    Read(&'a str),
    Write(&'a str),
    ReadIndex,
    /// To change the index object of this name.
    KeepIndex(&'a str),
}

/// Whether `path` is `folder` or inside it. The top is the empty path.
pub(super) fn holds(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn team_allows(team: &TeamFolder, need: Need) -> bool {
    let Folders { reads, writes } = &team.folders;
    let covers = |granted: &String, path: &str| {
        granted == "." || (!granted.is_empty() && holds(granted, path))
    };
    let mut readable = reads.iter().chain(writes);
    match need {
        Need::See(path) => readable.any(|granted| covers(granted, path) || holds(path, granted)),
        Need::Read(path) => readable.any(|granted| covers(granted, path)),
        Need::Write(path) => writes.iter().any(|granted| covers(granted, path)),
        Need::ReadIndex => readable.any(|granted| granted == "."),
        Need::KeepIndex(name) => {
            team.keeps_index && writes.iter().any(|granted| granted == ".") && is_index_object(name)
        }
    }
}

fn is_index_object(name: &str) -> bool {
    let is_segment = |file: &str| {
        file.strip_prefix("seg-").is_some_and(|hash| {
            hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    name.split_once('/')
        .is_some_and(|(_, file)| file == "manifest.json" || is_segment(file))
}

impl Need<'_> {
    pub fn refuse<T>(self) -> Result<T> {
        Err(Error::denied(match self {
            Self::See(path) | Self::Read(path) => format!("/{path} is not among the team's folders that are granted"),
            Self::Write(path) => format!("/{path} is not among the team's folders that are granted for writing"),
            Self::ReadIndex => "a team's index is read only by a member who is granted all of its folder".to_owned(),
            Self::KeepIndex(_) => {
                "a team's index takes only <engine>/manifest.json and seg-<sha256>, from a member who \
                writes all of its folder, where the team keeps an index"
                    .to_owned()
            }
        }))
    }
}
