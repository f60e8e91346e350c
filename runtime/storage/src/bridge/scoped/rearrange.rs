//! Making and removing directories and files.

use super::{Info, MARKER, ScopedStore, missing};
use crate::bridge::changes::Event;
use crate::bridge::jobs::{Action, Plan, Record};
use crate::bridge::objects::{Objects, Stored, ancestors, join};
use crate::bridge::team::Need;
use alcove_core::resource::{Condition, Error, ErrorKind, Kind, Result};

/// Lets the directory that holds `path` outlast its last file. That takes no room which the removal
/// does not free. `files` is the folder of the store that `path` starts from.
pub(in crate::bridge) async fn keep_parent(objects: &dyn Objects, files: &str, path: &str) {
    let Some(parent) = ancestors(path).next_back() else {
        return;
    };
    let marker = join(files, &join(parent, MARKER));
    // Neither a full store nor a marker whose key is too long may keep a file from being deleted.
    if matches!(objects.head(&marker).await, Ok(None))
        && let Err(error) = objects
            .put(&marker, Default::default(), Condition::Any)
            .await
    {
        tracing::debug!("cannot keep a directory: {error}");
    }
}

impl ScopedStore {
    pub async fn mkdir(&self, path: &str) -> Result<()> {
        self.allow(Need::Write(path))?;
        if path.is_empty() {
            return Ok(());
        }
        let marker = join(path, MARKER);
        let _guard = self.enter(&[&marker]).await?;
        self.require_no_file_above(&marker).await?;
        match self
            .store(
                &self.key(&marker),
                Default::default(),
                Condition::Absent,
                None,
                false,
            )
            .await
        {
            Err(error) if error.is(ErrorKind::Exists) => return Ok(()),
            made => made?,
        };
        self.homes.changes.publish(Event::Directory {
            key: self.key(path),
        });
        self.changed(path);
        Ok(())
    }

    /// The objects that make up a file or a directory, markers included.
    pub(super) async fn parts(&self, found: &Info) -> Result<Vec<Stored>> {
        let key = self.key(&found.path);
        if found.kind == Kind::File {
            return Ok(vec![Stored {
                key,
                size: found.size,
                version: found.version.clone(),
                modified_ns: None,
            }]);
        }
        let limit = self.homes.limits.entries;
        let parts = self
            .homes
            .objects
            .list(&key, true, limit.saturating_add(1))
            .await?
            .objects;
        if parts.len() > limit {
            return Err(Error::failed(format!(
                "/{} holds more than {limit} files (limits.entries)",
                found.path
            )));
        }
        Ok(parts)
    }

    pub(super) async fn is_empty_directory(&self, path: &str) -> Result<bool> {
        let marker = self.key(&join(path, MARKER));
        let found = self.homes.objects.list(&self.key(path), true, 2).await?;
        Ok(found.objects.iter().all(|object| object.key == marker))
    }

    /// A directory that is not empty takes `recursive`, and is removed by a job.
    pub async fn delete(self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        self.allow(Need::Write(path))?;
        if path.is_empty() {
            return Err(Error::denied("the top of a Home cannot be deleted"));
        }
        let guard = self.enter(&[path]).await?;
        let found = self.look(path).await?.ok_or_else(|| missing(path))?;
        if found.kind == Kind::File {
            self.require_version(&condition)?;
        }
        condition.check(
            format_args!("/{path}"),
            Some(found.version.as_deref().unwrap_or_default()),
        )?;
        if found.kind == Kind::File {
            let version = found.version.filter(|_| condition != Condition::Any);
            return self.remove(path, &self.key(path), version.as_deref()).await;
        }
        if self.is_empty_directory(path).await? {
            return self
                .remove(path, &self.key(&join(path, MARKER)), None)
                .await;
        }
        if !recursive {
            return Err(Error::denied(format!(
                "/{path} is not empty; deleting it needs recursive"
            )));
        }
        drop(guard);
        let jobs = self.homes.jobs.clone();
        jobs.detach(async move { self.delete_tree(&found.path).await })
            .await
    }

    /// Removes the one object at `key` that makes up `path`.
    async fn remove(&self, path: &str, key: &str, version: Option<&str>) -> Result<()> {
        keep_parent(&*self.homes.objects, &self.files, path).await;
        let removed = self.homes.objects.delete(key, version).await;
        self.homes.quotas.note_freed(&self.cap(false));
        removed?;
        self.homes.changes.publish(Event::Gone {
            key: self.key(path),
        });
        self.changed(path);
        Ok(())
    }

    async fn delete_tree(&self, path: &str) -> Result<()> {
        let plan = async {
            let found = self
                .look(path)
                .await?
                .filter(|found| found.kind == Kind::Directory);
            let parts = self.parts(&found.ok_or_else(|| missing(path))?).await?;
            Ok(Plan {
                parts,
                ..Plan::default()
            })
        };
        self.run_job(Action::Delete, path, "", plan).await
    }

    /// `plan` is awaited once the trees are claimed, so that what it finds stays true.
    pub(super) async fn run_job(
        &self,
        action: Action,
        source: &str,
        destination: &str,
        plan: impl Future<Output = Result<Plan>>,
    ) -> Result<()> {
        let jobs = &self.homes.jobs;
        let _turn = jobs.job_turn(&self.asker.to_string()).await?;
        let record = Record::new(action, source, destination, self.homes.limits.resource.0);
        let job = jobs.claim(&self.owner.to_string(), record).await?;
        let plan = match plan.await {
            Ok(plan) => plan,
            Err(refusal) => {
                job.withdraw().await;
                return Err(refusal);
            }
        };
        let outcome = job.run(plan).await;
        self.homes.quotas.note_freed(&self.cap(false));
        if action != Action::Delete {
            self.changed(destination);
        }
        if action != Action::Copy {
            self.changed(source);
        }
        outcome
    }
}
