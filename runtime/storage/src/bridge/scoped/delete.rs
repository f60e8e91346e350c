//! Deletes a file or an empty directory in one step, and a tree by a job.

use alcove_core::resource::{Condition, Error, Kind, Reason, Result};

use super::{Area, Info, MARKER, ScopedStore, not_found};
use crate::bridge::changes::Event;
use crate::bridge::jobs::{Action, Plan};
use crate::bridge::objects::{ObjectInfo, join};
use crate::bridge::view::Need;

impl ScopedStore {
    /// Deletes what is at `path`. A directory that is not empty needs `recursive`, and is removed
    /// by a job, which goes on even if this future is dropped.
    pub async fn delete(self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        self.check(Need::Write(path))?;
        if path.is_empty() && self.is_clearable && recursive {
            condition.check("/", Some(""))?;
            let jobs = self.homes.jobs.clone();
            return jobs.run_detached(async move { self.clear().await }).await;
        }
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
            self.keep_parent(path).await;
            return self.delete_object(path, &self.key(path), &condition).await;
        }
        if self.is_empty_directory(path).await? {
            self.keep_parent(path).await;
            self.homes
                .backend
                .delete_placeholder(&self.key(path))
                .await?;
            let marker = self.key(&join(path, MARKER));
            return self.delete_object(path, &marker, &Condition::Any).await;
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
    /// The caller must have [locked](Self::lock_for_change) `path`.
    pub(super) async fn delete_object(
        &self,
        path: &str,
        key: &str,
        condition: &Condition,
    ) -> Result<()> {
        // A delete that seems to fail may have landed, so the quota is told either way.
        let deleted = self.keep_and_delete(key, condition).await;
        self.note_freed(Area::Files);
        deleted?;

        self.homes.changes.publish(Event::Removed {
            key: self.key(path),
        });
        self.notify_team(path);
        Ok(())
    }

    /// Deletes all that the owner has. The index goes first, since it can hold the files' text.
    async fn clear(&self) -> Result<()> {
        self.clear_index().await?;
        self.delete_tree("").await
    }

    async fn delete_tree(&self, path: &str) -> Result<()> {
        let mut record = self.new_record(Action::Delete, path, "");
        record.is_confined = self.view.may_hide_below(path);
        self.run_job(record, self.plan_delete(path)).await
    }

    /// Lists the tree at `path`, which may have gone or become a file before the job claimed it.
    async fn plan_delete(&self, path: &str) -> Result<Plan> {
        let directory = match self.find(path).await? {
            Some(found) if found.kind == Kind::Directory => found,
            _ => return Err(not_found(path)),
        };
        Ok(Plan {
            sources: self.objects_to_delete(&directory).await?,
            ..Plan::default()
        })
    }

    async fn objects_to_delete(&self, directory: &Info) -> Result<Vec<ObjectInfo>> {
        let path = &directory.path;
        match &self.view.rules {
            Some(rules) if !rules.allow_tree(path) => {
                self.removable_objects(rules.clone(), directory).await
            }
            _ => self.objects_of(directory).await,
        }
    }
}
