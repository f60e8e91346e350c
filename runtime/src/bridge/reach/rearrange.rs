//! Making, removing, copying and moving, for which a store has no call of its own.

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Info, MARKER, Reach, missing};
use crate::bridge::objects::{Stored, ancestors, join};
use crate::bridge::team::{Need, holds};
use crate::resource::{Condition, Error, ErrorKind, Kind, Result};

/// Objects are handled this many at a time, as long as all are small.
const AT_ONCE: usize = 16;
const SMALL: u64 = 1 << 20;

/// A key, and the version of it that was read or written.
type Version = (String, Option<String>);

impl Reach {
    pub async fn mkdir(&self, path: &str) -> Result<()> {
        self.allow(Need::Write(path))?;
        let marker = join(path, MARKER);
        self.require_no_file_above(&marker).await?;
        if path.is_empty() {
            return Ok(());
        }
        match self.store(&self.key(&marker), Vec::new(), Condition::Absent, None, false).await {
            Err(error) if error.is(ErrorKind::Exists) => Ok(()),
            made => made.map(|_| self.changed(path)),
        }
    }

    /// So that a directory outlasts its last file. It takes no room that the removal does not free.
    async fn keep_parent(&self, path: &str) -> Result<()> {
        let Some(marker) = ancestors(path).next_back().map(|parent| self.key(&join(parent, MARKER))) else {
            return Ok(());
        };
        // Neither a full store nor a marker whose key is too long may keep a file from being deleted.
        if matches!(self.homes.objects.head(&marker).await, Ok(None))
            && let Err(error) = self.homes.objects.put(&marker, Vec::new(), Condition::Any).await
        {
            tracing::debug!("cannot keep a directory: {error}");
        }
        Ok(())
    }

    /// The objects that make up a file or a directory, markers included.
    async fn parts(&self, found: &Info) -> Result<Vec<Stored>> {
        let (key, limit) = (self.key(&found.path), self.homes.limits.entries);
        if found.kind == Kind::File {
            return Ok(vec![Stored { key, size: found.size, version: found.version.clone(), modified_ns: None }]);
        }
        let parts = self.homes.objects.list(&key, true, limit.saturating_add(1)).await?.objects;
        if parts.len() > limit {
            return Err(Error::failed(format!("/{} holds more than {limit} files (limits.entries)", found.path)));
        }
        Ok(parts)
    }

    async fn remove_all(&self, versions: Vec<Version>) -> Result<()> {
        let remove = |(key, version): Version| async move { self.homes.objects.delete(&key, version.as_deref()).await };
        let removed = stream::iter(versions).map(remove).buffer_unordered(AT_ONCE).try_collect().await;
        self.homes.quotas.note_freed(&self.cap(false));
        removed
    }

    /// Runs to its end, or to the end of its undoing, even if the caller's deadline passes first.
    async fn long_job<F>(self, job: impl FnOnce(Self) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (turn, job) = (self.homes.quotas.turn_for_long_job(&self.cap(false)).await?, job(self));
        let running = tokio::spawn(async move {
            let _turn = turn;
            job.await
        });
        running.await.map_err(Error::failed)?
    }

    pub async fn delete(self, path: &str, condition: Condition, recursive: bool) -> Result<()> {
        self.allow(Need::Write(path))?;
        let found = self.look(path).await?.ok_or_else(|| missing(path))?;
        match found.kind {
            Kind::File => self.require_version(&condition)?,
            _ if path.is_empty() => return Err(Error::denied("the top of a Home cannot be deleted")),
            _ if !recursive => return Err(Error::denied(format!("/{path} is a directory"))),
            _ => {}
        }
        condition.check(format_args!("/{path}"), Some(found.version.as_deref().unwrap_or_default()))?;
        let guarded = self.team.is_some() || condition != Condition::Any;
        let versions =
            self.parts(&found).await?.into_iter().map(|part| (part.key, part.version.filter(|_| guarded))).collect();
        if found.kind == Kind::File {
            return self.take_away(path, versions).await;
        }
        self.long_job(async move |reach| reach.take_away(&found.path, versions).await).await
    }

    async fn take_away(&self, path: &str, versions: Vec<Version>) -> Result<()> {
        self.keep_parent(path).await?;
        let removed = self.remove_all(versions).await;
        self.changed(path);
        removed
    }

    pub async fn copy(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.allow(Need::Read(source))?;
        self.allow(Need::Write(destination))?;
        let (source, destination) = (source.to_owned(), destination.to_owned());
        self.long_job(async move |mut reach| {
            reach.duplicate(&source, &destination, fail_if_exists, true).await.map(drop)
        })
        .await
    }

    /// Removes only what was copied, as it was copied, and only once all of it has been.
    pub async fn rename(self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.allow(Need::Write(source))?;
        self.allow(Need::Write(destination))?;
        let (source, destination) = (source.to_owned(), destination.to_owned());
        self.long_job(async move |mut reach| {
            let copied = reach.duplicate(&source, &destination, fail_if_exists, false).await?;
            reach.take_away(&source, copied).await
        })
        .await
    }

    /// Gives the versions that were read. After a failure it takes back the objects that it made.
    async fn duplicate(
        &mut self,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
        is_copy: bool,
    ) -> Result<Vec<Version>> {
        let found = self.look(source).await?.ok_or_else(|| missing(source))?;
        let old = self.look(destination).await?;
        if fail_if_exists && old.is_some() {
            return Err(Error::exists(format!("/{destination} already exists")));
        }
        if source == destination && !is_copy {
            return Ok(Vec::new());
        }
        let into_itself = || Error::invalid(format!("/{source} cannot go onto or into itself, or onto the top"));
        if destination.is_empty() || holds(source, destination) {
            return Err(into_itself());
        }
        match &old {
            None => self.require_no_file_above(destination).await?,
            Some(old) if old.kind != found.kind => {
                return Err(Error::denied("a file and a directory cannot replace each other"));
            }
            Some(old)
                if old.kind == Kind::Directory && !is_copy && !self.list(destination, false).await?.is_empty() =>
            {
                return Err(Error::denied(format!("/{destination} is a directory that is not empty")));
            }
            Some(_) => {}
        }
        let parts = self.parts(&found).await?;
        let start = self.key(source).len();
        if parts.iter().any(|part| holds(source, &format!("{destination}{}", &part.key[start..]))) {
            return Err(into_itself());
        }
        self.lent = if is_copy { 0 } else { parts.iter().map(|part| part.size).sum() };
        self.copy_parts(parts, source, destination, old.is_none()).await
    }

    async fn copy_parts(
        &self,
        parts: Vec<Stored>,
        source: &str,
        destination: &str,
        is_new: bool,
    ) -> Result<Vec<Version>> {
        let at_once = if parts.iter().all(|part| part.size <= SMALL) { AT_ONCE } else { 1 };
        let (start, made, failed) = (self.key(source).len(), Mutex::new(Vec::new()), std::sync::OnceLock::new());
        let copy = |part: Stored| {
            let path = format!("{destination}{}", &part.key[start..]);
            let (made, failed) = (&made, &failed);
            // Those under way are left to finish, so that all that was made is known.
            async move {
                failed
                    .get()
                    .is_none()
                    .then_some(self.copy_part(part.key, &path, is_new, made))?
                    .await
                    .map_err(|error| failed.set(error))
                    .ok()
            }
        };
        let read: Vec<_> = stream::iter(parts).map(copy).buffer_unordered(at_once).collect().await;
        self.changed(destination);
        match failed.into_inner() {
            Some(error) => {
                let _ = self.remove_all(made.into_inner()).await;
                Err(error)
            }
            None => Ok(read.into_iter().flatten().collect()),
        }
    }

    async fn copy_part(&self, from: String, path: &str, is_new: bool, made: &Mutex<Vec<Version>>) -> Result<Version> {
        let object = self.homes.objects.get(&from, self.homes.limits.resource.0).await?;
        let object = object.ok_or_else(|| Error::conflict("the source changed while it was copied"))?;
        let old = if is_new { None } else { self.look(path).await? };
        if !is_new
            && (old.as_ref().is_some_and(|old| old.kind == Kind::Directory)
                || self.require_no_file_above(path).await.is_err())
        {
            return Err(Error::denied(format!("/{path}: a file and a directory cannot replace each other")));
        }
        let condition = old.as_ref().and_then(|old| old.version.clone()).map_or(Condition::Absent, Condition::Matches);
        let version =
            self.store(&self.key(path), object.data, condition, old.as_ref().map(|old| old.size), false).await?;
        made.lock().extend(old.is_none().then(|| (self.key(path), Some(version))));
        Ok((from, Some(object.version)))
    }
}
