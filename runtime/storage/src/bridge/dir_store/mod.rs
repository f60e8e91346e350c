//! A store that keeps each object as a plain file under one directory.
//!
//! Several processes may share the directory, so it is guarded by file locks (`flock`) alone. An
//! object is never changed in place: a write fills a draft, and renames that over the object. A
//! reader therefore needs no lock, and a crash leaves either the old version or the new one.
//!
//! # Locks
//!
//! A writer locks its draft when it makes it, and then the object that it replaces. A delete locks
//! its object. Either holds the object's lock from its check of the version until its change is
//! durable. A move locks both its source and its destination, but never waits for one of them while
//! it holds the other.
//!
//! Folders have no lock. One is made when an object needs it and removed when it is left empty, so
//! a folder may vanish at any time, and whoever needed it makes it again.

mod error;
mod folder;
mod list;
mod object_file;
mod rename;
mod write;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::{Condition, Error, Kind, Result};
use alcove_core::sync::blocking;
use async_trait::async_trait;
use bytes::Bytes;

use self::error::DiskResult;
use self::folder::FOLDER_MODE;
use self::list::Depth;
use self::object_file::{ObjectFile, describe, read_if_cached};
use self::write::{DRAFTS_FOLDER, remove_if_abandoned};
use super::objects::{Found, Object, Objects, Stored, check_key, check_size};
use crate::file::is_local;

/// Homes in a directory. Each change is atomic, synced, and safe between processes.
#[derive(Clone)]
pub struct DirStore {
    /// It is canonical, since objects are opened without following any symbolic link.
    root: Arc<Path>,
    /// Whether the filesystem is a local one, where a cached read cannot wait for a network.
    is_local: bool,
}

impl DirStore {
    /// Opens the directory, or makes it for its owner alone. It blocks briefly.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let drafts = root.join(DRAFTS_FOLDER);
        DirBuilder::new()
            .recursive(true)
            .mode(FOLDER_MODE)
            .create(&drafts)
            .map_err(Error::at(&drafts))?;
        let root = fs::canonicalize(root).map_err(Error::at(root))?;

        let entries = fs::read_dir(root.join(DRAFTS_FOLDER)).map_err(Error::at(&drafts))?;
        for draft in entries.flatten() {
            remove_if_abandoned(&draft.path());
        }

        let is_local = File::open(&root).is_ok_and(|directory| is_local(&directory));
        Ok(Self {
            root: root.into(),
            is_local,
        })
    }

    /// Checks `key`, and runs `work` with its path on a thread that may block.
    async fn run_blocking<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Self, PathBuf) -> DiskResult<T> + Send + 'static,
    ) -> Result<T> {
        check_key(key)?;
        let store = self.clone();
        let path = self.root.join(key);
        blocking(move || work(&store, path).map_err(Error::from)).await
    }
}

#[async_trait]
impl Objects for DirStore {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        if self.is_local
            && let Some(object) = read_if_cached(&self.root.join(key), max_size)
        {
            return Ok(Some(object));
        }

        self.run_blocking(key, move |_, path| {
            let Some(object) = ObjectFile::open(&path)? else {
                return Ok(None);
            };
            check_size(object.size(), max_size)?;
            Ok(Some(object.read()?))
        })
        .await
    }

    async fn head(&self, key: &str) -> Result<Option<Stored>> {
        let owned_key = key.to_owned();
        self.run_blocking(key, move |_, path| {
            let object = ObjectFile::open(&path)?;
            Ok(object.map(|object| describe(owned_key, &object.metadata)))
        })
        .await
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.run_blocking(key, move |store, path| {
            store.write_object(&path, &data, &condition)
        })
        .await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let condition = match version {
            Some(version) => Condition::Matches(version.to_owned()),
            None => Condition::Any,
        };
        self.run_blocking(key, move |store, path| {
            store.remove_object(&path, &condition)
        })
        .await
    }

    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found> {
        let top = folder.to_owned();
        let depth = if recursive {
            Depth::Recursive
        } else {
            Depth::Children
        };
        self.run_blocking(folder, move |store, _| Ok(store.walk(top, depth, enough)?))
            .await
    }

    fn renames(&self) -> bool {
        true
    }

    async fn rename(&self, from: &str, to: &str, kind: Kind, fail_if_exists: bool) -> Result<()> {
        check_key(to)?;
        let source = from.to_owned();
        let destination = to.to_owned();
        self.run_blocking(from, move |store, _| {
            store.rename_key(&source, &destination, kind, fail_if_exists)
        })
        .await
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.root)
    }
}
