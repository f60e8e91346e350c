//! Brings back an old version of a file, or a folder as it was at a time.
//!
//! A restore is made of ordinary writes and deletes, so the history keeps what it replaces, and a
//! restore to the moment before undoes it. It is not atomic. One that fails part way can be sent
//! again.

mod apply;

use std::collections::{HashMap, HashSet};

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_core::units::TimeSpan;
use parking_lot::Mutex;

use super::directory::folder_kept_by;
use super::{Info, ScopedStore, is_valid_path};
use crate::bridge::concurrently::{at_once, process_concurrently};
use crate::bridge::history::{Entry, Moment, Origin};
use crate::bridge::objects::Depth;
use crate::bridge::view::Need;

/// One caller's store, as each kind of call finds it. Any but the first may be refused to them.
#[derive(Clone)]
pub(in crate::bridge) struct Restore {
    pub reader: ScopedStore,
    pub lister: Result<ScopedStore>,
    pub writer: Result<ScopedStore>,
    pub remover: Result<ScopedStore>,
}

/// What is brought back.
pub(in crate::bridge) enum Target {
    /// The version of a file that was the last to end.
    Latest,
    Version(String),
    /// A file or a folder, as it was then.
    At(Moment),
}

/// What a restore did. The counts are of files.
pub(in crate::bridge) struct Restored {
    pub written: usize,
    pub removed: usize,
    /// The files that have changed since, and whose version of that time is not kept.
    pub missing: usize,
    /// A restore to this time undoes it.
    pub began: Moment,
}

/// The changes that a restore makes. Markers count among the files here.
#[derive(Default)]
struct Plan {
    writes: Vec<Entry>,
    /// The paths of what is there now, and was not then.
    removals: Vec<String>,
    /// The paths that are left as they are, since what they held is not known.
    missing: Vec<String>,
}

/// What a path held at some time, going by the first version that it is known to have had since.
enum Then {
    ThatVersion,
    Nothing,
    Unknown,
}

impl Then {
    /// A version with no origin is taken to have always been there, so it is never removed.
    fn of(origin: Option<&Origin>, time: Moment) -> Self {
        match origin {
            Some(origin) if origin.time > time && origin.is_new => Self::Nothing,
            Some(origin) if origin.time > time => Self::Unknown,
            _ => Self::ThatVersion,
        }
    }
}

impl Restore {
    /// Restores what is at `path`. It goes on even if this future is dropped.
    pub async fn run(mut self, path: String, target: Target) -> Result<Restored> {
        for store in [&mut self.writer, &mut self.remover].into_iter().flatten() {
            store.is_restoring = true;
        }
        let jobs = self.reader.homes.jobs.clone();
        jobs.run_detached(async move {
            let reader = &self.reader;
            let requester = reader.requester.to_string();
            let _permit = reader.homes.jobs.job_permit(&requester).await?;

            let plan = self.plan(&path, target).await?;
            let restore = self.clone();
            let plan = blocking(move || restore.check(&plan).map(|()| plan)).await?;
            self.apply(&path, plan).await
        })
        .await
    }

    async fn plan(&self, path: &str, target: Target) -> Result<Plan> {
        let reader = &self.reader;
        reader.check(Need::See(path))?;
        let entry = match target {
            Target::At(time) => return self.plan_tree(path, time).await,
            Target::Version(version) => reader.old_version(path, &version).await?,
            Target::Latest => {
                reader.check(Need::Read(path))?;
                let entries = reader.old_versions(path, Depth::Children).await?;
                let latest = entries.into_iter().max_by_key(|entry| entry.ended_at);
                latest.ok_or_else(|| {
                    Error::not_found(format!(
                        "/{path} has no old version; a folder is restored to a time"
                    ))
                })?
            }
        };
        reader.content_of(&entry).await?;
        Ok(Plan {
            writes: vec![entry],
            ..Plan::default()
        })
    }

    /// Plans the changes at and below `top`, but for those of what the caller cannot see.
    async fn plan_tree(&self, top: &str, time: Moment) -> Result<Plan> {
        let reader = &self.reader;
        let entries = reader.old_versions(top, Depth::Recursive).await?;
        self.check_time(time)?;
        let current = self.current_paths(top).await?;

        let restore = self.clone();
        let owned_top = top.to_owned();
        let (plan, undecided) =
            blocking(move || restore.plan_from_entries(&owned_top, time, entries, current)).await?;

        // What has no later entry is the first version since then itself.
        let backend = &*reader.homes.backend;
        let plan = Mutex::new(plan);
        process_concurrently(&undecided, at_once(backend), |path| async {
            let object = backend.head(&reader.key(path)).await?;
            match Then::of(object.as_ref().and_then(Origin::of).as_ref(), time) {
                Then::ThatVersion => {}
                Then::Nothing => plan.lock().removals.push(path.clone()),
                Then::Unknown => plan.lock().missing.push(path.clone()),
            }
            Ok(())
        })
        .await?;
        Ok(plan.into_inner())
    }

    /// Returns the plan for the paths that have an entry after `time`, and the other current paths.
    fn plan_from_entries(
        &self,
        top: &str,
        time: Moment,
        mut entries: Vec<Entry>,
        mut current: HashSet<String>,
    ) -> Result<(Plan, Vec<String>)> {
        entries.retain(|entry| self.is_visible(top, entry.path()));
        current.retain(|path| self.is_visible(top, path));
        if entries.is_empty() && current.is_empty() && !self.reader.always_exists(top) {
            self.lister.clone()?;
            return Err(Error::not_found(format!(
                "/{top} is not there, and the history has nothing of it"
            )));
        }

        entries.retain(|entry| entry.ended_at > time);
        entries.sort_unstable_by_key(|entry| entry.ended_at);
        let mut first_since = HashMap::new();
        for entry in entries {
            first_since.entry(entry.path().to_owned()).or_insert(entry);
        }

        let mut plan = Plan::default();
        for (path, entry) in first_since {
            let is_there = current.remove(&path);
            match Then::of(entry.origin.as_ref(), time) {
                Then::ThatVersion => plan.writes.push(entry),
                Then::Nothing if is_there => plan.removals.push(path),
                Then::Nothing => {}
                Then::Unknown => plan.missing.push(path),
            }
        }
        Ok((plan, current.into_iter().collect()))
    }

    fn check_time(&self, time: Moment) -> Result<()> {
        let history = &self.reader.homes.history;
        if time < history.horizon() {
            let retention = TimeSpan(history.retention().unwrap_or_default());
            return Err(Error::invalid(format!(
                "that time is too long ago: the history is kept for {retention}"
            )));
        }
        if time > Moment::now() {
            return Err(Error::invalid("that time is still to come"));
        }
        Ok(())
    }

    async fn current_paths(&self, top: &str) -> Result<HashSet<String>> {
        let reader = &self.reader;
        let found = reader.find(top).await?;
        let objects = reader
            .objects_of(&found.unwrap_or(Info::directory(top)))
            .await?;

        let offset = reader.path_offset();
        let stored = objects.into_iter().filter(|object| !object.is_stand_in());
        Ok(stored
            .map(|mut object| object.key.split_off(offset))
            .collect())
    }

    /// Whether the caller may read what is at `path`, and would find it from `top`.
    fn is_visible(&self, top: &str, path: &str) -> bool {
        let member = folder_kept_by(path).unwrap_or(path);
        let may_read = |store: &ScopedStore| store.view.allows(Need::Read(member));
        is_valid_path(member)
            && may_read(&self.reader)
            && (path == top || self.lister.as_ref().is_ok_and(may_read))
    }

    /// Refuses a plan unless the caller may make every change of it.
    fn check(&self, plan: &Plan) -> Result<()> {
        let check = |store: &Result<ScopedStore>, path: &str| {
            let store = store.as_ref().map_err(Clone::clone)?;
            store.check(Need::Write(folder_kept_by(path).unwrap_or(path)))
        };
        for entry in &plan.writes {
            check(&self.writer, entry.path())?;
        }
        for path in &plan.removals {
            check(&self.remover, path)?;
        }
        Ok(())
    }
}
