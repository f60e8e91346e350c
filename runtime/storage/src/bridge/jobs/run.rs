//! The steps of a job, each of which can be taken again after a crash.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::Jobs;
use super::lease::Lease;
use super::record::{Action, Record, Step};
use crate::bridge::changes::Event;
use crate::bridge::objects::{Objects, Stored, join};
use crate::bridge::quota::{MAX_NAMES, Room};
use crate::bridge::scoped::{MARKER, files_of, keep_parent};
use alcove_core::resource::{Condition, Error, ErrorKind, Result};

/// Objects are handled this many at a time, as long as all are small.
const AT_ONCE: usize = 16;
const SMALL: u64 = 1 << 20;

/// What a job found once it had claimed its trees.
#[derive(Default)]
pub(in crate::bridge) struct Plan {
    /// The objects of the source, directory markers included.
    pub parts: Vec<Stored>,
    /// The objects of the destination.
    pub existing: Vec<Stored>,
    /// What a copy adds to the quota.
    pub room: Option<Room>,
}

/// The versions on both sides of one object's copy.
struct Copied {
    source: String,
    copy: String,
}

/// A job that holds its claim.
pub(in crate::bridge) struct Job {
    jobs: Arc<Jobs>,
    lease: Lease,
    record: Record,
    /// The folder of the store that holds the Home's files.
    files: String,
    source_key: String,
    destination_key: String,
    /// By the key of the source.
    copied: Mutex<HashMap<String, Copied>>,
}

impl Job {
    pub(super) fn new(jobs: Arc<Jobs>, owner: &str, record: Record, lease: Lease) -> Self {
        let files = files_of(owner);
        let source_key = join(&files, &record.source);
        let destination_key = join(&files, &record.destination);
        Self {
            jobs,
            lease,
            record,
            files,
            source_key,
            destination_key,
            copied: Mutex::default(),
        }
    }

    fn objects(&self) -> &dyn Objects {
        &*self.jobs.objects
    }

    /// Gives up the claim of a job that has changed nothing.
    pub async fn withdraw(self) {
        if self.lease.release().await.is_err() {
            self.jobs.follow(self.lease.key());
        }
    }

    /// Runs a new job. Its error says what became of it: undone, done in part, or still running.
    pub async fn run(mut self, plan: Plan) -> Result<()> {
        let top_marker = join(&self.destination_key, MARKER);
        self.record.is_tree = plan.parts.iter().any(|part| part.key != self.source_key);
        self.record.merges = plan.existing.iter().any(|object| object.key != top_marker);
        self.record.step = if self.record.action == Action::Delete {
            Step::Removing
        } else {
            Step::Copying
        };
        let started = self.lease.update(|stored| {
            stored.is_tree = self.record.is_tree;
            stored.merges = self.record.merges;
            stored.step = self.record.step;
            stored.parts = plan.parts.len();
        });
        let outcome = match started.await {
            Ok(()) => self.take_steps(plan).await,
            Err(error) => Ok(Err(
                error.context(format_args!("the {} was not begun", self.record.action))
            )),
        };
        self.conclude(outcome).await
    }

    /// Runs what is left of a job that was taken over.
    pub(super) async fn resume(self) -> Result<()> {
        let resume = async {
            if self.record.step == Step::Checking {
                return Ok(Ok(()));
            }
            let mut plan = Plan {
                parts: self.objects_at(&self.source_key).await?,
                ..Plan::default()
            };
            if self.record.merges {
                plan.existing = self.objects_at(&self.destination_key).await?;
            }
            if self.record.action == Action::Copy && plan.parts.len() < self.record.parts {
                self.undo(&plan).await?;
                return Ok(Err(Error::conflict(
                    "the copy was undone, since its source has lost files; copies of those stay, as they may be the last",
                )));
            }
            self.take_steps(plan).await
        };
        let outcome = resume.await;
        self.conclude(outcome).await
    }

    /// The outer error of `outcome` means that the store failed with the job neither done nor undone.
    async fn conclude(self, outcome: Result<Result<()>>) -> Result<()> {
        let released = match outcome {
            Ok(outcome) => self.lease.release().await.map(|()| outcome),
            Err(error) => Err(error),
        };
        released.unwrap_or_else(|error| {
            self.jobs.follow(self.lease.key());
            Err(Error::failed(format!(
                "the {} is still running, and will be finished or undone once the store allows: {error}",
                self.record.action
            )))
        })
    }

    async fn take_steps(&self, plan: Plan) -> Result<Result<()>> {
        let action = self.record.action;
        if self.record.step == Step::Copying {
            if let Err(error) = self.copy_all(&plan).await {
                self.undo(&plan).await?;
                let but = if self.record.merges {
                    ", but for any file that it had replaced"
                } else {
                    ""
                };
                return Ok(Err(
                    error.context(format_args!("the {action} was undone{but}"))
                ));
            }
            if action == Action::Copy {
                return Ok(Ok(()));
            }
            self.lease
                .update(|stored| stored.step = Step::Removing)
                .await?;
        }
        Ok(match self.remove_all(&plan.parts).await? {
            0 => Ok(()),
            left => Err(Error::conflict(format!(
                "the {action} is done but for {left} files that changed meanwhile, which stay in /{}",
                self.record.source
            ))),
        })
    }

    async fn objects_at(&self, key: &str) -> Result<Vec<Stored>> {
        if self.record.is_tree {
            Ok(self
                .objects()
                .list(key, true, MAX_NAMES as usize)
                .await?
                .objects)
        } else {
            Ok(self.objects().head(key).await?.into_iter().collect())
        }
    }

    fn copy_of(&self, source: &str) -> String {
        format!(
            "{}{}",
            self.destination_key,
            &source[self.source_key.len()..]
        )
    }

    fn source_of(&self, copy: &str) -> String {
        format!("{}{}", self.source_key, &copy[self.destination_key.len()..])
    }

    async fn copy_all(&self, plan: &Plan) -> Result<()> {
        let existing: HashMap<&str, &Stored> = plan
            .existing
            .iter()
            .map(|old| (old.key.as_str(), old))
            .collect();
        let existing = &existing;
        self.for_each(&plan.parts, |part| async move {
            let old = existing.get(self.copy_of(&part.key).as_str()).copied();
            self.copy_one(&part.key, old).await?;
            if let Some(room) = &plan.room {
                room.spend(part.size.saturating_sub(old.map_or(0, |old| old.size)));
            }
            Ok(())
        })
        .await
    }

    async fn copy_one(&self, source: &str, old: Option<&Stored>) -> Result<()> {
        let key = self.copy_of(source);
        let object = self.objects().get(source, self.record.largest).await?;
        let object =
            object.ok_or_else(|| Error::conflict("the source changed while it was copied"))?;
        let condition = match old {
            Some(old) => old
                .version
                .clone()
                .map_or(Condition::Any, Condition::Matches),
            None => Condition::Absent,
        };
        self.lease.confirm().await?;
        let copied = match self
            .objects()
            .put(&key, object.data.into(), condition)
            .await
        {
            Ok(copy) => Copied {
                source: object.version,
                copy,
            },
            // An interrupted run may have made it.
            Err(error) if error.is(ErrorKind::Exists) => {
                let same = self.compare(source).await?;
                same.ok_or_else(|| {
                    Error::conflict("the destination changed while it was copied to")
                })?
            }
            Err(error) => return Err(error),
        };
        self.jobs.changes.publish(Event::Stored {
            key,
            version: Some(copied.copy.clone()),
        });
        self.copied.lock().insert(source.to_owned(), copied);
        Ok(())
    }

    /// None unless the source and its copy are both there, with the same bytes.
    async fn compare(&self, source: &str) -> Result<Option<Copied>> {
        let Some(original) = self.objects().get(source, self.record.largest).await? else {
            return Ok(None);
        };
        let Some(copy) = self
            .objects()
            .get(&self.copy_of(source), self.record.largest)
            .await?
        else {
            return Ok(None);
        };
        Ok((original.data == copy.data).then_some(Copied {
            source: original.version,
            copy: copy.version,
        }))
    }

    /// Removes the new copies, and nothing that somebody else has put at the destination.
    async fn undo(&self, plan: &Plan) -> Result<()> {
        let existing: HashSet<&str> = plan.existing.iter().map(|old| old.key.as_str()).collect();
        let mut made = self.objects_at(&self.destination_key).await?;
        made.retain(|object| !existing.contains(object.key.as_str()));
        self.for_each(&made, |object| async move {
            let source = self.source_of(&object.key);
            let known = self.copied.lock().remove(&source);
            // A write that seemed to fail may have landed, and an earlier run's are not known at all.
            let copied = if known.is_some() {
                known
            } else {
                self.compare(&source).await?
            };
            match copied {
                Some(copied) => self.remove(&object.key, Some(&copied.copy)).await.map(drop),
                None => Ok(()),
            }
        })
        .await?;
        self.publish_if_gone(&self.destination_key).await;
        Ok(())
    }

    /// Gives how many objects had to stay.
    async fn remove_all(&self, parts: &[Stored]) -> Result<usize> {
        keep_parent(self.objects(), &self.files, &self.record.source).await;
        let left = &Mutex::new(0);
        self.for_each(parts, |part| async move {
            if !self.remove_source(part).await? {
                *left.lock() += 1;
            }
            Ok(())
        })
        .await?;
        self.publish_if_gone(&self.source_key).await;
        Ok(*left.lock())
    }

    /// False if it has to stay.
    async fn remove_source(&self, part: &Stored) -> Result<bool> {
        if self.record.action == Action::Delete {
            return self.remove(&part.key, part.version.as_deref()).await;
        }
        let known = self.copied.lock().remove(&part.key);
        let confirmed = match known {
            Some(copied) => {
                let now = self.objects().head(&self.copy_of(&part.key)).await?;
                now.is_some_and(|now| now.version.as_ref() == Some(&copied.copy))
                    .then_some(copied)
            }
            None => self.compare(&part.key).await?,
        };
        match confirmed {
            Some(copied) => self.remove(&part.key, Some(&copied.source)).await,
            None => Ok(false),
        }
    }

    /// False if another version is there.
    async fn remove(&self, key: &str, version: Option<&str>) -> Result<bool> {
        self.lease.confirm().await?;
        match self.objects().delete(key, version).await {
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(false),
            removed => removed?,
        }
        self.jobs.changes.publish(Event::Gone {
            key: key.to_owned(),
        });
        Ok(true)
    }

    /// No object stands for a directory, so its end is told apart. A poll finds it if this look fails.
    async fn publish_if_gone(&self, key: &str) {
        if self.record.is_tree
            && self
                .objects()
                .list(key, true, 1)
                .await
                .is_ok_and(|found| found.len() == 0)
        {
            self.jobs.changes.publish(Event::Gone {
                key: key.to_owned(),
            });
        }
    }

    /// After a failure no more are begun. Those under way are left to finish, so that none lands
    /// after the job has been undone.
    async fn for_each<'a, F>(
        &self,
        objects: &'a [Stored],
        act: impl Fn(&'a Stored) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let at_once = if objects.iter().all(|object| object.size <= SMALL) {
            AT_ONCE
        } else {
            1
        };
        let failure = OnceLock::new();
        let attempt = |index: usize| {
            let acting = failure.get().is_none().then(|| act(&objects[index]));
            let failure = &failure;
            async move {
                if let Some(acting) = acting
                    && let Err(error) = acting.await
                {
                    let _ = failure.set(error);
                }
            }
        };
        stream::iter(0..objects.len())
            .for_each_concurrent(at_once, attempt)
            .await;
        failure.into_inner().map_or(Ok(()), Err)
    }
}
