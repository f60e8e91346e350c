//! A job as it is stored: `alcove-jobs/<owner>/<id>`, in JSON.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::bridge::team::holds;

pub(super) const FOLDER: &str = "alcove-jobs";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::bridge) enum Action {
    Move,
    Copy,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Step {
    /// Nothing has changed yet, so an interrupted job is simply forgotten.
    Checking,
    /// The source is whole, so the job can still be undone.
    Copying,
    /// The job can only be finished.
    Removing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::bridge) struct Record {
    version: u32,
    pub(super) action: Action,
    /// A path from the top of the Home.
    pub(super) source: String,
    /// A path too, which is empty for a delete.
    pub(super) destination: String,
    pub(super) step: Step,
    pub(super) is_tree: bool,
    /// Whether the destination had files of its own, which undoing must leave.
    pub(super) merges: bool,
    /// How many objects the source had. A copy does not claim it, so they may be gone after a crash.
    #[serde(default)]
    pub(super) parts: usize,
    /// The size of the largest file that the job may hold in memory.
    pub(super) largest: u64,
    /// Names one daemon's run of the job. A daemon that takes the job over replaces it.
    pub(super) holder: String,
    /// Counts the saves, because S3 would give the same bytes the same version.
    pub(super) serial: u64,
}

impl Record {
    pub fn new(action: Action, source: &str, destination: &str, largest: u64) -> Self {
        Self {
            version: VERSION,
            action,
            source: source.to_owned(),
            destination: destination.to_owned(),
            step: Step::Checking,
            is_tree: false,
            merges: false,
            parts: 0,
            largest,
            holder: String::new(),
            serial: 0,
        }
    }

    /// None for what is no record of this version.
    pub(super) fn parse(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(stored)
            .ok()
            .filter(|record| record.version == VERSION)
    }

    /// The trees that nobody else may change while the job runs. A copy does not claim its source,
    /// or a member who may only read a folder could keep its writers out.
    pub(super) fn claims(&self) -> Vec<&str> {
        match self.action {
            Action::Move => vec![&self.source, &self.destination],
            Action::Copy => vec![&self.destination],
            Action::Delete => vec![&self.source],
        }
    }

    /// The trees that no other job may be changing when this one starts.
    pub(super) fn needs(&self) -> Vec<&str> {
        match self.action {
            Action::Move | Action::Copy => vec![&self.source, &self.destination],
            Action::Delete => vec![&self.source],
        }
    }

    pub(super) fn is_in_the_way_of(&self, path: &str) -> bool {
        self.claims()
            .into_iter()
            .any(|claim| holds(claim, path) || holds(path, claim))
    }

    pub(super) fn is_same_job(&self, other: &Self) -> bool {
        self.action == other.action
            && self.source == other.source
            && self.destination == other.destination
    }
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
