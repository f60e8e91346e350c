//! Shows, opens and purges old versions, as far as the caller may read their paths today.

use std::cmp::Reverse;
use std::collections::HashSet;

use alcove_core::resource::{ByteRange, Error, Result};
use alcove_core::sync::blocking;
use parking_lot::Mutex;

use super::{Info, OpenFile, ScopedStore, check_path, is_valid_path};
use crate::bridge::concurrently::{at_once, process_concurrently};
use crate::bridge::copying::MAX_COPY_ATTEMPTS;
use crate::bridge::history::{End, Entry, Moment, Origin};
use crate::bridge::objects::{Depth, Object, ObjectInfo};
use crate::bridge::view::Need;

/// A version of a file.
pub(in crate::bridge) enum Version {
    Current(Info, Option<Origin>),
    Old(Entry),
}

/// Which of the old versions at or below a path are purged.
#[derive(Clone, Copy)]
pub(in crate::bridge) enum Selection {
    All,
    /// The one of the file itself that ended then.
    One(Moment),
    WrittenAfter(Moment),
}

impl ScopedStore {
    /// Returns the versions of the file at `path`, newest first. With a `lister`, which is this
    /// caller's store for listing, it adds the old versions of the files below `path`.
    pub(in crate::bridge) async fn versions(
        &self,
        path: &str,
        lister: Option<Self>,
        max_count: usize,
    ) -> Result<Vec<Version>> {
        self.check(Need::See(path))?;
        let depth = Depth::from_recursive(lister.is_some());
        let mut entries = self.old_versions(path, depth).await?;

        let reader = self.clone();
        let top = path.to_owned();
        let entries = blocking(move || {
            let is_listed = |path: &str| {
                lister
                    .as_ref()
                    .is_some_and(|it| it.view.allows(Need::Read(path)))
            };
            entries.retain(|entry| {
                let path = entry.path();
                is_valid_path(path)
                    && reader.view.allows(Need::Read(path))
                    && (path == top || is_listed(path))
            });
            entries.sort_unstable_by_key(|entry| Reverse(entry.ended_at));
            entries.truncate(max_count);
            Ok(entries)
        });
        let mut versions: Vec<Version> = entries.await?.into_iter().map(Version::Old).collect();

        if !path.is_empty()
            && self.view.allows(Need::Read(path))
            && let Some(object) = self.homes.backend.head(&self.key(path)).await?
        {
            let current = Version::Current(Info::file(path, &object), Origin::of(&object));
            versions.insert(0, current);
        }
        versions.truncate(max_count);
        Ok(versions)
    }

    /// Returns the content of an old version of the file at `path`.
    pub async fn read_version(&self, path: &str, version: &str) -> Result<Object> {
        let max_size = self.homes.limits.resource.0;
        let backend = &self.homes.backend;
        let entry = self.old_version(path, version).await?;
        for _ in 0..MAX_COPY_ATTEMPTS {
            let content = self.content_of(&entry).await?;
            let object = backend.get(&content.key, max_size).await?;
            // A version that was moved may be a current file, and so be replaced at any moment.
            if let Some(object) = object.filter(|it| Some(&it.version) == content.version.as_ref())
            {
                return Ok(object);
            }
        }
        Err(no_such_version(path))
    }

    /// Opens a range of an old version of the file at `path`.
    pub async fn open_version(
        &self,
        path: &str,
        version: &str,
        range: ByteRange,
    ) -> Result<OpenFile> {
        let entry = self.old_version(path, version).await?;
        for _ in 0..MAX_COPY_ATTEMPTS {
            let content = self.content_of(&entry).await?;
            let opened = self.homes.backend.open(&content.key, range).await?;
            if let Some(opened) = opened.filter(|it| it.info.version == content.version) {
                return Ok(OpenFile {
                    info: Info::file(path, &opened.info),
                    body: opened.body,
                });
            }
        }
        Err(no_such_version(path))
    }

    /// Removes old versions for good, and returns how many. It checks no access, and works with the
    /// history off too.
    pub(in crate::bridge) async fn purge(&self, path: &str, selection: Selection) -> Result<usize> {
        check_path(path)?;
        let history = &self.homes.history;
        let owner = self.owner.to_string();

        let mut entries = history.entries(&owner, path, Depth::Recursive).await?;
        entries.retain(|entry| match selection {
            Selection::All => true,
            Selection::One(time) => entry.ended_at == time && entry.path() == path,
            Selection::WrittenAfter(time) => entry.was_written_after(time),
        });
        if let Selection::WrittenAfter(time) = selection {
            let needed = self.keys_of_moved_since(time).await?;
            entries.retain(|entry| !needed.contains(entry.key()));
        }
        if entries.is_empty() && matches!(selection, Selection::One(_)) {
            return Err(no_such_version(path));
        }
        history.purge(&owner, &entries).await?;
        Ok(entries.len())
    }

    /// Returns the keys of the entries that hold what was there at `time`, and was moved later. A
    /// move gives a version a new origin, so those would pass for later ones.
    async fn keys_of_moved_since(&self, time: Moment) -> Result<HashSet<String>> {
        let history = &self.homes.history;
        let owner = self.owner.to_string();
        let mut moves = history.entries(&owner, "", Depth::Recursive).await?;
        moves
            .retain(|it| it.end == End::Moved && it.ended_at > time && !it.was_written_after(time));

        let keys = Mutex::new(HashSet::new());
        process_concurrently(&moves, at_once(&*self.homes.backend), |entry| async {
            let needed = history.keys_needed_by(&owner, entry).await?;
            keys.lock().extend(needed);
            Ok(())
        })
        .await?;
        Ok(keys.into_inner())
    }

    /// Returns the entries at `path` that have not expired, whoever may read them.
    pub(super) async fn old_versions(&self, path: &str, depth: Depth) -> Result<Vec<Entry>> {
        let history = &self.homes.history;
        if history.retention().is_none() {
            return Err(Error::unsupported(
                "this host keeps no history: its operator can set `history` under [homes]",
            ));
        }
        let mut entries = history
            .entries(&self.owner.to_string(), path, depth)
            .await?;
        let horizon = history.horizon();
        entries.retain(|entry| entry.ended_at > horizon);
        Ok(entries)
    }

    /// Returns the entry of the file at `path` that `version` names.
    pub(super) async fn old_version(&self, path: &str, version: &str) -> Result<Entry> {
        self.check(Need::Read(path))?;
        let ended_at = Moment::parse(version);

        let mut entries = self.old_versions(path, Depth::Children).await?.into_iter();
        let found = entries.find(|entry| Some(entry.ended_at) == ended_at);
        found.ok_or_else(|| no_such_version(path))
    }

    /// Returns the object that has the content of `entry`.
    pub(super) async fn content_of(&self, entry: &Entry) -> Result<ObjectInfo> {
        let owner = self.owner.to_string();
        let content = self.homes.history.content_of(&owner, entry).await?;
        content.ok_or_else(|| no_such_version(entry.path()))
    }
}

fn no_such_version(path: &str) -> Error {
    Error::not_found(format!("the history has no such version of /{path}"))
}
