//! Moving and copying: what is refused, and whether it takes one step or a job.

use std::collections::{HashMap, HashSet};

use super::{Info, MARKER, ScopedStore, keep_parent, missing};
use crate::bridge::changes::Event;
use crate::bridge::jobs::{Action, Plan};
use crate::bridge::objects::{Stored, add_ancestors, ancestors, check_size, join};
use crate::bridge::quota::Amount;
use crate::bridge::team::{Need, holds};
use alcove_core::resource::{Condition, Error, Kind, Result};
use alcove_core::sync::blocking;

#[derive(Clone)]
struct Transfer {
    action: Action,
    source: String,
    destination: String,
    fail_if_exists: bool,
}

/// What is at the two ends of a transfer that may go ahead.
struct Ends {
    source: Info,
    destination: Option<Info>,
}

impl Transfer {
    fn nested_error(&self) -> Error {
        Error::invalid(format!(
            "/{} cannot go onto or into itself, or onto the top",
            self.source
        ))
    }
}

fn other_kind(path: &str) -> Error {
    Error::denied(format!(
        "/{path}: a file and a directory cannot replace each other"
    ))
}

impl ScopedStore {
    pub async fn copy(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.allow(Need::Read(source))?;
        self.start(Action::Copy, source, destination, fail_if_exists)
            .await
    }

    pub async fn rename(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.allow(Need::Write(source))?;
        self.start(Action::Move, source, destination, fail_if_exists)
            .await
    }

    async fn start(
        self,
        action: Action,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        self.allow(Need::Write(destination))?;
        let transfer = Transfer {
            action,
            source: source.to_owned(),
            destination: destination.to_owned(),
            fail_if_exists,
        };
        let jobs = self.homes.jobs.clone();
        jobs.detach(async move { self.transfer(transfer).await })
            .await
    }

    async fn transfer(&self, transfer: Transfer) -> Result<()> {
        let Transfer {
            action,
            source,
            destination,
            ..
        } = &transfer;
        // These change nothing, and must not first claim a whole Home.
        if destination.is_empty() || holds(source, destination) {
            self.find_ends(&transfer).await?;
            return if *action == Action::Move && source == destination {
                Ok(())
            } else {
                Err(transfer.nested_error())
            };
        }
        if *action == Action::Move && self.homes.objects.renames() {
            return self.rename_in_one_step(&transfer).await;
        }
        if *action == Action::Copy
            && self
                .look(source)
                .await?
                .ok_or_else(|| missing(source))?
                .kind
                == Kind::File
        {
            return self.copy_file(&transfer).await;
        }
        self.run_job(*action, source, destination, self.plan(&transfer))
            .await
    }

    async fn find_ends(&self, transfer: &Transfer) -> Result<Ends> {
        let source = self
            .look(&transfer.source)
            .await?
            .ok_or_else(|| missing(&transfer.source))?;
        let destination = self.look(&transfer.destination).await?;
        if transfer.fail_if_exists && destination.is_some() {
            return Err(Error::exists(format!(
                "/{} already exists",
                transfer.destination
            )));
        }
        Ok(Ends {
            source,
            destination,
        })
    }

    async fn check_ends(&self, transfer: &Transfer) -> Result<Ends> {
        let ends = self.find_ends(transfer).await?;
        let destination = &transfer.destination;
        match &ends.destination {
            None => self.require_no_file_above(destination).await?,
            Some(old) if old.kind != ends.source.kind => return Err(other_kind(destination)),
            Some(old) if old.kind == Kind::Directory && transfer.action == Action::Move => {
                if !self.is_empty_directory(destination).await? {
                    return Err(Error::denied(format!(
                        "/{destination} is a directory that is not empty"
                    )));
                }
            }
            Some(_) => {}
        }
        Ok(ends)
    }

    async fn rename_in_one_step(&self, transfer: &Transfer) -> Result<()> {
        let Transfer {
            source,
            destination,
            fail_if_exists,
            ..
        } = transfer;
        let objects = &*self.homes.objects;
        let _turn = self.homes.jobs.rename_turn(&self.asker.to_string()).await?;
        let _guard = self.enter(&[source, destination]).await?;
        let ends = self.check_ends(transfer).await?;
        let kind = ends.source.kind;
        keep_parent(objects, &self.files, source).await;
        // A rename replaces no folder that holds a marker.
        let marker = (kind == Kind::Directory && ends.destination.is_some())
            .then(|| join(destination, MARKER));
        if let Some(marker) = &marker {
            objects.delete(&self.key(marker), None).await?;
        }
        let renamed = objects
            .rename(
                &self.key(source),
                &self.key(destination),
                kind,
                *fail_if_exists,
            )
            .await;
        if let Some(marker) = marker.filter(|_| renamed.is_err()) {
            keep_parent(objects, &self.files, &marker).await;
        }
        renamed.map_err(|error| error.context(format_args!("/{source}")))?;
        self.homes.quotas.note_freed(&self.cap(false));
        self.publish_arrival(Info {
            path: destination.clone(),
            ..ends.source
        })
        .await;
        self.homes.changes.publish(Event::Gone {
            key: self.key(source),
        });
        self.changed(destination);
        self.changed(source);
        Ok(())
    }

    /// A rename names no file that it took along, so a watched tree is listed. A poll makes up for a failure.
    async fn publish_arrival(&self, arrived: Info) {
        let key = self.key(&arrived.path);
        if self.homes.changes.is_watched(&key)
            && let Ok(parts) = self.parts(&arrived).await
        {
            let events = parts.into_iter().map(|part| Event::Stored {
                key: part.key,
                version: part.version,
            });
            self.homes.changes.publish_all(&key, events.collect());
        }
    }

    /// One object is written whole or not at all, so this needs no record.
    async fn copy_file(&self, transfer: &Transfer) -> Result<()> {
        let _turn = self.homes.jobs.job_turn(&self.asker.to_string()).await?;
        let _guard = self.enter(&[&transfer.destination]).await?;
        let old = self.check_ends(transfer).await?.destination;
        let data = self.read(&transfer.source).await?.data;
        let condition = old
            .as_ref()
            .and_then(|old| old.version.clone())
            .map_or(Condition::Absent, Condition::Matches);
        self.store_file(
            &transfer.destination,
            data.into(),
            condition,
            old.map(|old| old.size),
        )
        .await
        .map(drop)
    }

    /// Finds every reason to refuse before anything is changed.
    async fn plan(&self, transfer: &Transfer) -> Result<Plan> {
        let ends = self.check_ends(transfer).await?;
        let parts = self.parts(&ends.source).await?;
        let existing = match &ends.destination {
            Some(old) => self.parts(old).await?,
            None => Vec::new(),
        };
        let reach = self.clone();
        let checked = transfer.clone();
        let (growth, mut plan) = blocking(move || {
            let growth = reach.check_parts(&checked, &parts, &existing)?;
            Ok((
                growth,
                Plan {
                    parts,
                    existing,
                    room: None,
                },
            ))
        })
        .await?;
        // A move holds both copies for a while, but ends up taking no more room.
        if transfer.action == Action::Copy {
            plan.room = Some(
                self.homes
                    .quotas
                    .reserve(&self.homes.objects, &self.cap(false), growth)
                    .await?,
            );
        }
        Ok(plan)
    }

    /// Gives what the copies will add to the Home.
    fn check_parts(
        &self,
        transfer: &Transfer,
        parts: &[Stored],
        existing: &[Stored],
    ) -> Result<Amount> {
        let top = self.files.len() + 1;
        let old_sizes: HashMap<&str, u64> = existing
            .iter()
            .map(|old| (&old.key[top..], old.size))
            .collect();
        let mut old_folders = HashSet::new();
        for path in old_sizes.keys() {
            add_ancestors(&mut old_folders, path);
        }
        let mut folders = HashSet::new();
        let mut growth = Amount::default();
        for part in parts {
            let source = &part.key[top..];
            let path = format!(
                "{}{}",
                transfer.destination,
                &source[transfer.source.len()..]
            );
            if holds(&transfer.source, &path) {
                return Err(transfer.nested_error());
            }
            if old_folders.contains(path.as_str())
                || ancestors(&path).any(|folder| old_sizes.contains_key(folder))
            {
                return Err(other_kind(&path));
            }
            check_size(part.size, self.homes.limits.resource.0)
                .map_err(|error| error.context(format!("/{source}")))?;
            let old_size = old_sizes.get(path.as_str());
            growth.bytes += part.size.saturating_sub(old_size.copied().unwrap_or(0));
            if old_size.is_none() {
                growth.names += 1;
                add_ancestors(&mut folders, source);
            }
        }
        growth.names += folders.len() as u64;
        Ok(growth)
    }
}
