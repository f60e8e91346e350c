//! A job as it is stored: JSON at `alcove-jobs/<owner>/<id>`.
//!
//! Daemons of different releases read each other's records, so the names of the fields and of the
//! variants here are a stored format.

use std::fmt::{self, Display};
use std::ops::Not;

use alcove_core::resource::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::bridge::team::contains_path;

/// The folder of the store that holds all records.
pub(super) const RECORDS_FOLDER: &str = "alcove-jobs";

/// A record holds little more than two paths, so an object that is larger than this is not one.
pub(super) const MAX_RECORD_BYTES: u64 = 16 * 1024;

/// A listing of records may stop after this many, which bounds the work of one look.
pub(super) const MAX_LISTED_RECORDS: usize = 10_000;

/// The version of the format. A record of any other version is passed over.
const FORMAT_VERSION: u32 = 1;

/// What a job does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::bridge) enum Action {
    Move,
    Copy,
    Delete,
}

impl Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Move => "move",
            Self::Copy => "copy",
            Self::Delete => "delete",
        })
    }
}

/// How far a job has come. A delete skips the copying, and a copy the removing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Step {
    /// Nothing has changed yet, so an interrupted job is simply forgotten.
    Checking,
    /// The source is whole, so the job can still be undone.
    Copying,
    /// Sources may be gone, so the job can only be finished.
    Removing,
}

/// A job's claim on its trees, with all that another daemon needs to take the job over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::bridge) struct Record {
    version: u32,
    pub action: Action,
    /// The path of the source, from the top of the Home.
    pub source: String,
    /// The path of the destination, which is empty for a delete.
    pub destination: String,
    pub(super) step: Step,
    /// Whether the source is a directory with objects in it, rather than one file.
    pub(super) is_tree: bool,
    /// Whether the destination had files of its own, which undoing must leave.
    pub(super) merges: bool,
    /// The number of objects that the source had. A copy does not claim its source, so some may be
    /// gone after a crash.
    #[serde(default, rename = "parts")]
    pub(super) source_count: usize,
    /// The largest file that a daemon without streams may hold in memory, if it takes the job over.
    #[serde(rename = "largest")]
    max_file_size: u64,
    /// A random name for one daemon's run of the job. A daemon that takes over replaces it.
    pub(super) holder: String,
    /// The number of saves. It makes each one differ, as S3 gives the same bytes the same version.
    pub(super) serial: u64,
    /// Whether the caller's rules had to judge each member. A daemon that takes the job over does
    /// not have those rules, so it may not act on what it finds in the trees.
    #[serde(default, rename = "confined", skip_serializing_if = "Not::not")]
    pub is_confined: bool,
    /// Whose job it is, as the history has it. It is left out where no history is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Record {
    /// Returns the record of a job that has not begun.
    pub fn new(action: Action, source: &str, destination: &str, max_file_size: u64) -> Self {
        Self {
            version: FORMAT_VERSION,
            action,
            source: source.to_owned(),
            destination: destination.to_owned(),
            step: Step::Checking,
            is_tree: false,
            merges: false,
            source_count: 0,
            max_file_size,
            holder: String::new(),
            serial: 0,
            is_confined: false,
            author: None,
        }
    }

    /// Returns `None` unless `json` is a record in this version of the format.
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        let record: Self = serde_json::from_slice(json).ok()?;
        if record.version != FORMAT_VERSION {
            return None;
        }
        Some(record)
    }

    pub(super) fn encode(&self) -> Result<Bytes> {
        let json = serde_json::to_vec(self).map_err(Error::from_source)?;
        Ok(json.into())
    }

    /// Returns the trees that nobody else may change while the job runs. A copy does not claim its
    /// source, or a member who may only read a folder could keep its writers out.
    pub(super) fn claimed_paths(&self) -> Vec<&str> {
        match self.action {
            Action::Move => vec![&self.source, &self.destination],
            Action::Copy => vec![&self.destination],
            Action::Delete => vec![&self.source],
        }
    }

    /// Returns the trees that the job reads or changes. No other job may be changing them when this
    /// one starts.
    pub(super) fn used_paths(&self) -> Vec<&str> {
        match self.action {
            Action::Move | Action::Copy => vec![&self.source, &self.destination],
            Action::Delete => vec![&self.source],
        }
    }

    /// Returns whether `path` is inside a claimed tree, or contains one.
    pub(super) fn blocks(&self, path: &str) -> bool {
        self.claimed_paths()
            .into_iter()
            .any(|claimed| contains_path(claimed, path) || contains_path(path, claimed))
    }

    /// Returns whether both ask for the same work, whoever runs it and however far it has come.
    pub(super) fn is_same_job(&self, other: &Self) -> bool {
        self.action == other.action
            && self.source == other.source
            && self.destination == other.destination
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_fixed() {
        let stored = concat!(
            r#"{"version":1,"action":"move","source":"a","destination":"b","step":"copying","#,
            r#""is_tree":true,"merges":false,"parts":3,"largest":64,"holder":"h","serial":2}"#,
        );

        let record = Record::parse(stored.as_bytes()).unwrap();
        assert_eq!(record.encode().unwrap(), stored);
    }

    #[test]
    fn the_stored_format_of_a_confined_job_is_fixed() {
        let stored = include_str!("../../../../../tests/samples/tokens/confined-job.json");

        let record = Record::parse(stored.as_bytes()).unwrap();
        assert!(record.is_confined);
        assert_eq!(record.encode().unwrap(), stored);
    }

    #[test]
    fn the_stored_format_of_a_job_with_an_author_is_fixed() {
        let stored = include_str!("../../../../../tests/samples/history-1/job.json");

        let record = Record::parse(stored.as_bytes()).unwrap();
        assert_eq!(record.author.as_deref(), Some("user:ana+agent"));
        assert_eq!(record.encode().unwrap(), stored);
    }
}
