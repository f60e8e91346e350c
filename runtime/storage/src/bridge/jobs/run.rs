//! The course of one job, from its claim to the release of its record.
//!
//! This file decides which steps to take and what the caller is told. The module `steps` takes
//! them.

use std::collections::HashMap;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use parking_lot::Mutex;

use super::Jobs;
use super::lease::Lease;
use super::record::{Action, Record, Step};
use super::steps::CopyVersions;
use crate::bridge::concurrently::LargeCopies;
use crate::bridge::history::{Author, Recorder};
use crate::bridge::objects::{ObjectInfo, join};
use crate::bridge::quota::QuotaReservation;
use crate::bridge::scoped::{MARKER, files_root};

/// What a job found once it had claimed its trees.
#[derive(Default)]
pub(in crate::bridge) struct Plan {
    /// The objects of the source, directory markers included.
    pub sources: Vec<ObjectInfo>,
    /// The objects that the destination has already.
    pub existing: Vec<ObjectInfo>,
    /// The room in the quota that a copy needs.
    pub reservation: Option<QuotaReservation>,
}

/// A job that holds its claim.
pub(in crate::bridge) struct Job {
    pub(super) jobs: Arc<Jobs>,
    pub(super) lease: Lease,
    /// The record as it was when this run began its steps. The lease has the current one.
    pub(super) record: Record,
    /// The key of the folder that holds the Home's files.
    pub(super) files_root: String,
    pub(super) source_key: String,
    pub(super) destination_key: String,
    /// The copies that this run has made or verified, by the key of their source.
    pub(super) copies: Mutex<HashMap<String, CopyVersions>>,
    pub(super) large_copies: LargeCopies,
    /// It is `None` where no history is kept. The job's room in it was taken with its plan.
    pub(super) recorder: Option<Recorder>,
}

/// How a job ended. After either, nothing is left to do and its record can go.
///
/// A function that returns `Result<Outcome>` fails only when the store did, with the job neither
/// done nor undone. The record must then stay, so that the job is recovered.
enum Outcome {
    Done,
    /// The job was not begun, was undone, or had to leave some files. The error says which.
    Incomplete(Error),
}

impl Job {
    pub(super) fn new(jobs: Arc<Jobs>, owner: &str, record: Record, lease: Lease) -> Self {
        let files_root = files_root(owner);
        let source_key = join(&files_root, &record.source);
        let destination_key = join(&files_root, &record.destination);
        let author = || Author::parse(record.author.as_deref().unwrap_or_default());
        Self {
            recorder: jobs.history.recorder(owner, author),
            jobs,
            lease,
            record,
            files_root,
            source_key,
            destination_key,
            copies: Mutex::default(),
            large_copies: LargeCopies::default(),
        }
    }

    /// Gives up the claim of a job that has changed nothing. A record that cannot be deleted is
    /// left to recovery.
    pub async fn withdraw(self) {
        if self.lease.release().await.is_err() {
            self.jobs.monitor(self.lease.key());
        }
    }

    /// Runs a new job. Its error says what became of it: undone, done in part, or still running.
    pub async fn run(mut self, plan: Plan) -> Result<()> {
        let outcome = match self.record_first_step(&plan).await {
            Ok(()) => self.take_steps(plan).await,
            Err(error) => {
                let action = self.record.action;
                let error = error.context(format_args!("the {action} was not begun"));
                Ok(Outcome::Incomplete(error))
            }
        };
        self.conclude(outcome).await
    }

    /// Runs what is left of a job that was taken over.
    pub(super) async fn resume(self) -> Result<()> {
        let outcome = self.take_remaining_steps().await;
        self.conclude(outcome).await
    }

    /// Saves the first step that changes files, with what a recovery must know of the plan.
    async fn record_first_step(&mut self, plan: &Plan) -> Result<()> {
        let destination_marker = join(&self.destination_key, MARKER);
        let is_below_source = |object: &ObjectInfo| object.key != self.source_key;
        let is_content = |object: &ObjectInfo| object.key != destination_marker;

        self.record.is_tree = plan.sources.iter().any(is_below_source);
        self.record.merges = plan.existing.iter().any(is_content);
        self.record.step = match self.record.action {
            Action::Move | Action::Copy => Step::Copying,
            Action::Delete => Step::Removing,
        };

        let saving = self.lease.update(|stored| {
            stored.is_tree = self.record.is_tree;
            stored.merges = self.record.merges;
            stored.step = self.record.step;
            stored.source_count = plan.sources.len();
        });
        saving.await
    }

    /// Makes a new plan from what the trees hold after an interruption, and carries it out.
    async fn take_remaining_steps(&self) -> Result<Outcome> {
        if self.record.step == Step::Checking {
            return Ok(Outcome::Done);
        }

        if self.is_confined_delete() {
            return Ok(Outcome::Incomplete(Error::conflict(
                "the delete was stopped part way, since its caller's rules are not known here",
            )));
        }

        let mut plan = Plan {
            sources: self.objects_at(&self.source_key).await?,
            ..Plan::default()
        };
        // Unless the job merges, whatever is at the destination may be its own earlier work.
        if self.record.merges {
            plan.existing = self.objects_at(&self.destination_key).await?;
        }

        // A confined move that is removing can be finished, since only what it copied is removed.
        if self.record.is_confined && self.record.step == Step::Copying {
            self.undo_copies(&plan).await?;
            let cause = Error::conflict("its caller's rules are not known here");
            return Ok(Outcome::Incomplete(self.undone_error(cause)));
        }

        let has_lost_sources = plan.sources.len() < self.record.source_count;
        if self.record.action == Action::Copy && has_lost_sources {
            self.undo_copies(&plan).await?;
            return Ok(Outcome::Incomplete(Error::conflict(
                "the copy was undone, since its source has lost files; \
                 copies of those stay, as they may be the last",
            )));
        }
        self.take_steps(plan).await
    }

    /// Takes the recorded step and any that follows it.
    async fn take_steps(&self, plan: Plan) -> Result<Outcome> {
        let action = self.record.action;

        if self.record.step == Step::Copying {
            if let Err(error) = self.copy_sources(&plan).await {
                self.undo_copies(&plan).await?;
                return Ok(Outcome::Incomplete(self.undone_error(error)));
            }
            if action == Action::Copy {
                return Ok(Outcome::Done);
            }
            // This must be saved before any source goes, or a recovery might undo the only copies.
            self.lease
                .update(|stored| stored.step = Step::Removing)
                .await?;
        }

        let left = self.remove_sources(&plan.sources).await?;
        let count = left.count;
        let source = &self.record.source;
        Ok(match left.refusal {
            _ if count == 0 => Outcome::Done,
            Some(refusal) => Outcome::Incomplete(refusal.after_partial_change(format_args!(
                "the {action} is done but for {count} files, which stay in /{source}"
            ))),
            None => Outcome::Incomplete(Error::conflict(format!(
                "the {action} is done but for {count} files that changed meanwhile, \
                 which stay in /{source}"
            ))),
        })
    }

    /// Whether this is a job that a recovery can neither finish nor undo.
    fn is_confined_delete(&self) -> bool {
        self.record.is_confined && self.record.action == Action::Delete
    }

    /// Adds to `cause` that the job was undone, and how far.
    fn undone_error(&self, cause: Error) -> Error {
        let action = self.record.action;
        let exception = if self.record.merges {
            ", but for any file that it had replaced"
        } else {
            ""
        };
        cause.context(format_args!("the {action} was undone{exception}"))
    }

    /// Releases the record of a job that has ended, and returns what its caller is told.
    async fn conclude(self, outcome: Result<Outcome>) -> Result<()> {
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => return Err(self.leave_to_recovery(error)),
        };
        if let Err(error) = self.lease.release().await {
            return Err(self.leave_to_recovery(error));
        }

        match outcome {
            Outcome::Done => Ok(()),
            Outcome::Incomplete(error) => Err(error),
        }
    }

    /// Drops the lease and monitors the record, so that this daemon takes the job up again unless
    /// another does. Returns the error for the caller.
    fn leave_to_recovery(self, cause: Error) -> Error {
        self.jobs.monitor(self.lease.key());

        if self.is_confined_delete() {
            return cause.after_partial_change("the delete was stopped part way; send it again");
        }
        let action = self.record.action;
        cause.after_partial_change(format_args!(
            "the {action} is still running, and will be finished or undone once the store allows"
        ))
    }
}
