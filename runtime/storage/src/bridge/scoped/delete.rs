//! Deletes a file or an empty directory in one step, and a tree by a job.

use alcove_core::resource::{Condition, Error, Kind, Reason, Result};

use super::{Area, MARKER, ScopedStore, keep_parent, not_found};
use crate::bridge::changes::Event;
use crate::bridge::jobs::{Action, Plan};
use crate::bridge::objects::join;
use crate::bridge::team::TeamAccess;

impl ScopedStore {
    /// Deletes what is at `path`. A directory that is not empty needs `recursive`, and is removed
    /// by a job, which goes on even if this future is dropped.
    pub async fn delete(self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        self.check_access(TeamAccess::Write(path))?;
        if path.is_empty() {
            return Err(Error::denied("the top of a Home cannot be deleted"));
        }

        let guard = self.lock_for_change(&[path]).await?;
        let found = self.find_existing(path).await?;
        if found.kind == Kind::File {
            self.require_version(&condition)?;
        }
        condition.check(format_args!("/{path}"), Some(found.version_or_empty()))?;

        if found.kind == Kind::File {
            let version = match condition {
                Condition::Any => None,
                _ => found.version.as_deref(),
            };
            return self.delete_object(path, &self.key(path), version).await;
        }
        if self.is_empty_directory(path).await? {
            let marker = self.key(&join(path, MARKER));
            return self.delete_object(path, &marker, None).await;
        }
        if !recursive {
            let message = format!("/{path} is not empty; deleting it needs recursive");
            return Err(Error::denied(message).with_reason(Reason::NotEmpty));
        }

        // The job takes the same lock to claim the tree.
        drop(guard);
        let jobs = self.homes.jobs.clone();
        jobs.run_detached(async move { self.delete_tree(&found.path).await })
            .await
    }

    /// Deletes the one object, at `key`, that makes up the file or empty directory at `path`.
    async fn delete_object(&self, path: &str, key: &str, version: Option<&str>) -> Result<()> {
        let backend = &*self.homes.backend;
        keep_parent(backend, &self.files_root, path).await;

        // A delete that seems to fail may have landed, so the quota is told either way.
        let deleted = backend.delete(key, version).await;
        self.note_freed(Area::Files);
        deleted?;

        self.homes.changes.publish(Event::Removed {
            key: self.key(path),
        });
        self.notify_team(path);
        Ok(())
    }

    async fn delete_tree(&self, path: &str) -> Result<()> {
        let plan = self.plan_delete(path);
        self.run_job(Action::Delete, path, "", plan).await
    }

    /// Lists the tree at `path`, which may have gone or become a file before the job claimed it.
    async fn plan_delete(&self, path: &str) -> Result<Plan> {
        let directory = match self.find(path).await? {
            Some(found) if found.kind == Kind::Directory => found,
            _ => return Err(not_found(path)),
        };
        Ok(Plan {
            sources: self.objects_of(&directory).await?,
            ..Plan::default()
        })
    }
}
