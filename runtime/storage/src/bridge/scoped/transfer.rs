//! Moves and copies: what is refused, and whether the rest takes one step or a job.
//!
//! A move is one step on a store that can rename, and so is the copy of a single file. Everything
//! else is a job, which the module `plan` prepares.

use alcove_core::resource::{Attributes, Condition, Error, Kind, Reason, Result};

use super::write::{MAX_RACES, is_lost_race, too_many_races};
use super::{Area, Info, MARKER, Parents, ScopedStore, check_path};
use crate::bridge::changes::Event;
use crate::bridge::copying::{MAX_COPY_ATTEMPTS, has_changed, source_changed};
use crate::bridge::jobs::Action;
use crate::bridge::objects::join;
use crate::bridge::team::contains_path;
use crate::bridge::view::Need;

/// A move or a copy between two paths of one Home.
#[derive(Clone)]
pub(super) struct Transfer {
    pub action: Action,
    pub source: String,
    pub destination: String,
    fail_if_exists: bool,
}

/// What is at the two ends of a transfer.
pub(super) struct Ends {
    pub source: Info,
    pub destination: Option<Info>,
}

impl Transfer {
    /// Returns the path that `member`, which is the source or is below it, is taken to.
    pub fn destination_of(&self, member: &str) -> String {
        let relative_path = &member[self.source.len()..];
        format!("{}{relative_path}", self.destination)
    }

    /// Returns the refusal of a transfer that would write into its own source, or replace the top.
    pub fn overlap_error(&self) -> Error {
        Error::invalid(format!(
            "/{} cannot go onto or into itself, or onto the top",
            self.source
        ))
    }
}

/// Returns the refusal to replace what is at `path`, which is an `existing`, with the other kind.
pub(super) fn kind_mismatch_error(path: &str, existing: Kind) -> Error {
    let reason = if existing == Kind::Directory {
        Reason::IsDirectory
    } else {
        Reason::NotDirectory
    };
    let message = format!("/{path}: a file and a directory cannot replace each other");
    Error::denied(message).with_reason(reason)
}

impl ScopedStore {
    /// Copies a file or a tree. A tree is merged into a directory that is at the destination. The
    /// copy goes on even if this future is dropped.
    pub async fn copy(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.check_transfer(Need::Read(source), destination)?;

        let transfer = Transfer {
            action: Action::Copy,
            source: source.to_owned(),
            destination: destination.to_owned(),
            fail_if_exists,
        };
        self.transfer_detached(transfer).await
    }

    /// Moves a file or a tree. A tree can replace only an empty directory. The move goes on even
    /// if this future is dropped.
    pub async fn rename(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.check_transfer(Need::Write(source), destination)?;

        let transfer = Transfer {
            action: Action::Move,
            source: source.to_owned(),
            destination: destination.to_owned(),
            fail_if_exists,
        };
        self.transfer_detached(transfer).await
    }

    /// Refuses a transfer unless both of its ends are allowed. `source` is what it needs of a team.
    fn check_transfer(&self, source: Need, destination: &str) -> Result<()> {
        let source_path = source.path().unwrap_or_default();
        check_path(source_path)?;
        check_path(destination)?;

        if let Some(rules) = &self.view.rules
            && !rules.allow_transfer(source_path, destination)
        {
            return Err(rules.refusal());
        }
        self.view.check_team(source)?;
        self.view.check_team(Need::Write(destination))
    }

    /// Refuses to replace what is at `path` if a policy keeps it from being deleted.
    fn check_replaceable(&self, path: &str) -> Result<()> {
        match &self.view.rules {
            Some(rules) if !rules.allow_removal(path) => Err(rules.refusal()),
            _ => Ok(()),
        }
    }

    async fn transfer_detached(self, transfer: Transfer) -> Result<()> {
        let jobs = self.homes.jobs.clone();
        jobs.run_detached(async move { self.transfer(&transfer).await })
            .await
    }

    async fn transfer(&self, transfer: &Transfer) -> Result<()> {
        let action = transfer.action;
        let source = &transfer.source;
        let destination = &transfer.destination;

        // Such a transfer changes nothing, so it is answered before it can claim a whole Home.
        if destination.is_empty() || contains_path(source, destination) {
            self.find_ends(transfer).await?;
            if action == Action::Move && source == destination {
                return Ok(());
            }
            return Err(transfer.overlap_error());
        }

        if action == Action::Move && self.homes.backend.supports_rename() {
            return self.rename_in_one_step(transfer).await;
        }
        if action == Action::Copy && self.find_existing(source).await?.kind == Kind::File {
            return self.copy_file(transfer).await;
        }

        let member_rules = self.rules_for_members(transfer);
        let mut record = self.new_record(action, source, destination);
        record.is_confined = member_rules.is_some();
        let plan = self.plan_transfer(transfer, member_rules);
        self.run_job(record, plan).await
    }

    /// Looks at both ends. Refuses if the source is missing, or if `fail_if_exists` applies.
    async fn find_ends(&self, transfer: &Transfer) -> Result<Ends> {
        let source = self.find_existing(&transfer.source).await?;
        let destination = self.find(&transfer.destination).await?;
        if transfer.fail_if_exists && destination.is_some() {
            let path = &transfer.destination;
            return Err(Error::exists(format!("/{path} already exists")));
        }
        Ok(Ends {
            source,
            destination,
        })
    }

    /// Does what [`Self::find_ends`] does, and also refuses a destination that cannot take the
    /// source.
    pub(super) async fn check_ends(&self, transfer: &Transfer) -> Result<Ends> {
        let ends = self.find_ends(transfer).await?;
        let path = &transfer.destination;
        let Some(existing) = &ends.destination else {
            self.require_no_file_above(path).await?;
            self.check_new_parent(path, Parents::Make).await?;
            return Ok(ends);
        };

        if existing.kind != ends.source.kind {
            return Err(kind_mismatch_error(path, existing.kind));
        }
        let replaces_directory =
            transfer.action == Action::Move && existing.kind == Kind::Directory;
        if replaces_directory || existing.kind == Kind::File {
            self.check_replaceable(path)?;
        }
        if replaces_directory && !self.is_empty_directory(path).await? {
            let message = format!("/{path} is a directory that is not empty");
            return Err(Error::denied(message).with_reason(Reason::NotEmpty));
        }
        Ok(ends)
    }

    /// Moves a file or a tree with the store's own rename, which needs no job record.
    async fn rename_in_one_step(&self, transfer: &Transfer) -> Result<()> {
        let requester = self.requester.to_string();
        let _permit = self.homes.jobs.rename_permit(&requester).await?;
        let paths = [transfer.source.as_str(), &transfer.destination];
        let _guard = self.lock_for_change(&paths).await?;

        for _ in 0..MAX_RACES {
            let ends = self.check_ends(transfer).await?;
            match self.try_rename(transfer, ends).await {
                Err(error) if is_lost_race(&error) => {}
                outcome => return outcome,
            }
        }
        Err(too_many_races(&transfer.destination))
    }

    async fn try_rename(&self, transfer: &Transfer, ends: Ends) -> Result<()> {
        let source = &transfer.source;
        let destination = &transfer.destination;
        if ends.source.kind == Kind::Directory
            && let Some(rules) = self.rules_for_members(transfer)
        {
            self.plan_within(rules, transfer, &ends).await?;
        }

        self.keep_parent(source).await;
        let renaming = self.rename_in_store(transfer, &ends);
        self.record_rename(transfer, &ends, renaming).await?;
        self.note_freed(Area::Files);

        let moved = Info {
            path: destination.clone(),
            ..ends.source
        };
        self.publish_moved(&moved).await;
        self.homes.changes.publish(Event::Removed {
            key: self.key(source),
        });
        self.notify_team(destination);
        self.notify_team(source);
        Ok(())
    }

    /// Asks the store to rename. It replaces no folder that holds a marker, so the marker of an
    /// empty destination is deleted first, and put back if the rename fails.
    async fn rename_in_store(&self, transfer: &Transfer, ends: &Ends) -> Result<()> {
        let backend = &*self.homes.backend;
        let kind = ends.source.kind;

        let mut deleted_marker = None;
        if kind == Kind::Directory && ends.destination.is_some() {
            let marker = join(&transfer.destination, MARKER);
            backend.delete(&self.key(&marker), None).await?;
            deleted_marker = Some(marker);
        }

        let from = self.key(&transfer.source);
        let to = self.key(&transfer.destination);
        // The history must have the very version that is replaced.
        let is_kept = kind == Kind::File && self.recorder().is_some();
        let condition = match &ends.destination {
            Some(old) if is_kept => Condition::Matches(old.version_or_empty().into()),
            None if is_kept || transfer.fail_if_exists => Condition::Absent,
            _ => Condition::Any,
        };
        let renamed = backend.rename(&from, &to, kind, condition).await;
        if renamed.is_err()
            && let Some(marker) = deleted_marker
        {
            self.keep_parent(&marker).await;
        }
        renamed.map_err(|error| error.context(format_args!("/{}", transfer.source)))
    }

    /// Tells the watches of each object that a rename brought to `moved`.
    ///
    /// A rename does not say which files it took along, so a watched tree is listed. If that fails,
    /// the watches learn of them at their next poll.
    async fn publish_moved(&self, moved: &Info) {
        let key = self.key(&moved.path);
        if !self.homes.changes.is_watched(&key) {
            return;
        }
        let Ok(objects) = self.objects_of(moved).await else {
            return;
        };

        let events = objects.into_iter().map(|object| Event::Stored {
            key: object.key,
            version: object.version,
        });
        self.homes.changes.publish_all(&key, events.collect());
    }

    /// Copies one file. An object is written whole or not at all, so this needs no job record. It
    /// takes a job's permit all the same, because the store's writer may hold some parts in memory.
    async fn copy_file(&self, transfer: &Transfer) -> Result<()> {
        let requester = self.requester.to_string();
        let _permit = self.homes.jobs.job_permit(&requester).await?;
        let may_replace = self.check_replaceable(&transfer.destination).is_ok();
        let condition = if transfer.fail_if_exists || !may_replace {
            Condition::Absent
        } else {
            Condition::Any
        };

        for _ in 0..MAX_COPY_ATTEMPTS {
            let source = self.check_ends(transfer).await?.source;
            if source.kind != Kind::File {
                break;
            }
            let source = self.object_of(&source);
            let attributes = Attributes::new().executable(source.executable);
            let path = &transfer.destination;
            match self
                .store_copy(&source, path, attributes, condition.clone())
                .await
            {
                Err(_) if has_changed(&*self.homes.backend, &source).await => {}
                outcome => return outcome,
            }
        }
        Err(source_changed())
    }
}
