//! A store that keeps each object as a plain file under one directory.
//!
//! Several processes may share the directory, so it is guarded by file locks (`flock`) alone. A
//! content is never changed in place: a write fills a draft, and renames that over the object. A
//! reader therefore needs no lock, and a crash leaves either the old version or the new one.
//!
//! # Locks
//!
//! A writer locks its draft when it makes it, and then the object that it replaces. A delete or a
//! change of attributes locks its object. Each holds the object's lock from its check of the
//! version until its change is durable. A move locks both its source and its destination, but never
//! waits for one of them while it holds the other. A batch of writes waits for no lock.
//!
//! Folders have no lock. One is made when an object needs it and removed when it is left empty, so
//! a folder may vanish at any time, and whoever needed it makes it again.

mod attributes;
mod disk_sync;
mod draft;
mod error;
mod folder;
mod group_commit;
mod history;
mod list;
mod object_file;
mod rename;
mod scan;
mod write;
mod writer;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::real_path;
use alcove_core::resource::{
    Attributes, ByteRange, Condition, Error, Kind, PageRequest, Result, Scan,
};
use alcove_core::sync::{ConnectionBudget, blocking};
use async_trait::async_trait;
use bytes::Bytes;

use self::draft::{DRAFTS_FOLDER, remove_if_abandoned};
use self::error::{DiskResult, none_if_missing};
use self::folder::{FOLDER_MODE, check_openable};
use self::group_commit::GroupCommit;
use self::history::{check_origins, link, write_origin};
use self::object_file::{Cached, ObjectFile};
use self::scan::ScannedFolder;
use self::write::WholeWrite;
use self::writer::DirWriter;
use super::objects::{
    Backend, Depth, Listing, ListingPage, NewObject, Object, ObjectInfo, ObjectStream,
    ObjectWriter, check_key, check_size,
};
use crate::file::is_local;

/// Homes in a directory. Each change is atomic, synced, and safe between processes.
#[derive(Clone)]
pub struct DirStore {
    /// It is canonical, since objects are opened without following any symbolic link.
    root: Arc<Path>,
    /// Whether the filesystem is a local one, where a cached read cannot wait for a network.
    is_local: bool,
    /// Whether [`Self::open`] has made sure of the directory, which must then stay.
    must_exist: bool,
    group_commit: Arc<GroupCommit>,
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

        Ok(Self {
            must_exist: true,
            ..Self::at(root)
        })
    }

    /// Fails where [`Self::open`] would, but makes and removes nothing. A store that does not exist
    /// yet reads as empty.
    #[doc(hidden)]
    pub fn inspect(root: &Path) -> Result<Self> {
        let drafts = root.join(DRAFTS_FOLDER);
        check_openable(&drafts).map_err(Error::at(&drafts))?;
        Ok(Self::at(real_path(root)))
    }

    fn at(real_root: PathBuf) -> Self {
        let is_local = File::open(&real_root).is_ok_and(|directory| is_local(&directory));
        let root: Arc<Path> = real_root.into();
        Self {
            group_commit: Arc::new(GroupCommit::new(root.clone())),
            root,
            is_local,
            must_exist: false,
        }
    }

    /// Fails if the directory has gone or been emptied, as when its disk is unmounted. Every Home
    /// would list as empty, and a client that syncs would delete its own copy.
    async fn check_present(&self) -> Result<()> {
        if !self.must_exist || matches!(self.look_up_cached(DRAFTS_FOLDER)?, Cached::Other) {
            return Ok(());
        }
        self.run_blocking("", |_, root| {
            let entries = none_if_missing(fs::read_dir(root))?;
            match entries.and_then(|mut entries| entries.next()) {
                Some(_) => Ok(()),
                None => Err(Error::failed("the store of Homes is gone from its directory").into()),
            }
        })
        .await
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

    /// Checks `key`, and looks it up without blocking.
    fn look_up_cached(&self, key: &str) -> Result<Cached> {
        check_key(key)?;
        if !self.is_local {
            return Ok(Cached::Unknown);
        }
        Ok(ObjectFile::open_cached(&self.root.join(key)))
    }

    /// Opens the file of an object, on a thread only if the kernel's caches do not suffice.
    async fn open_file(&self, key: &str) -> Result<Option<ObjectFile>> {
        match self.look_up_cached(key)? {
            Cached::Object(object) => Ok(Some(object)),
            Cached::Other | Cached::Nothing => Ok(None),
            Cached::Unknown => {
                self.run_blocking(key, |_, path| Ok(ObjectFile::open(&path)?))
                    .await
            }
        }
    }
}

#[async_trait]
impl Backend for DirStore {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        if let Cached::Object(file) = self.look_up_cached(key)?
            && file.size() <= max_size
            && let Some(object) = file.read_cached()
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

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let owned_key = key.to_owned();
        match self.look_up_cached(key)? {
            Cached::Object(object) => Ok(Some(object.describe(owned_key))),
            Cached::Other | Cached::Nothing => Ok(None),
            // The file is closed on the thread too, since that can wait for a network.
            Cached::Unknown => {
                self.run_blocking(key, move |_, path| {
                    let object = ObjectFile::open(&path)?;
                    Ok(object.map(|object| object.describe(owned_key)))
                })
                .await
            }
        }
    }

    fn is_worth_creating_blindly(&self, key: &str) -> bool {
        matches!(
            self.look_up_cached(key),
            Ok(Cached::Nothing | Cached::Unknown)
        )
    }

    async fn open(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>> {
        let object = self.open_file(key).await?;
        Ok(object.map(|object| object.into_stream(key.to_owned(), range, self.is_local)))
    }

    async fn put_object(
        &self,
        key: &str,
        data: Bytes,
        object: NewObject,
        condition: Condition,
    ) -> Result<String> {
        check_key(key)?;
        let write = WholeWrite {
            path: self.root.join(key),
            data,
            object,
            condition,
        };
        self.group_commit.store(write).await
    }

    async fn create(
        &self,
        key: &str,
        object: NewObject,
        _budget: Option<&ConnectionBudget>,
    ) -> Result<Box<dyn ObjectWriter>> {
        check_key(key)?;
        let writer = DirWriter::new(self.clone(), self.root.join(key), object);
        Ok(Box::new(writer))
    }

    async fn duplicate(&self, source: &ObjectInfo, key: &str) -> Result<bool> {
        let source_path = self.root.join(&source.key);
        let condition = Condition::Matches(source.version.clone().unwrap_or_default());
        self.run_blocking(key, move |_, path| link(&source_path, &condition, &path))
            .await
    }

    async fn set_origin(&self, object: &ObjectInfo, origin: &str) -> Result<()> {
        let origin = origin.to_owned();
        let version = object.version.clone();
        self.run_blocking(&object.key, move |_, path| match ObjectFile::open(&path)? {
            Some(found) if Some(found.version()) == version => {
                Ok(write_origin(&found.file, &origin)?)
            }
            _ => Ok(()),
        })
        .await
    }

    async fn check_origins(&self) -> Result<()> {
        self.run_blocking("", |_, root| check_origins(&root)).await
    }

    async fn set_attributes(
        &self,
        key: &str,
        version: &str,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        let condition = Condition::Matches(version.to_owned());
        self.run_blocking(key, move |store, path| {
            let version = store.change_attributes(&path, &condition, attributes)?;
            Ok(Some(version))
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

    async fn list(&self, folder: &str, depth: Depth, enough: usize) -> Result<Listing> {
        // Every change looks for a folder of job records, which is seldom there.
        let listing = if let Cached::Nothing = self.look_up_cached(folder)? {
            Listing::default()
        } else {
            let top = folder.to_owned();
            self.run_blocking(folder, move |store, _| Ok(store.walk(top, depth, enough)?))
                .await?
        };

        if listing.len() == 0 {
            self.check_present().await?;
        }
        Ok(listing)
    }

    async fn list_page(&self, folder: &str, page: PageRequest) -> Result<ListingPage> {
        let key = folder.to_owned();
        let reading = self.run_blocking(folder, move |store, _| store.read_page(&key, page));
        let page = reading.await?;

        if page.listing.len() == 0 {
            self.check_present().await?;
        }
        Ok(page)
    }

    async fn scan(&self, folder: &str, scan: Scan) -> Result<usize> {
        let key = folder.to_owned();
        self.run_blocking(folder, move |store, _| {
            let opened = store.open_folder(&key)?;
            Ok(opened.map_or(0, |folder| scan(Box::new(ScannedFolder(folder)))))
        })
        .await
    }

    fn supports_rename(&self) -> bool {
        true
    }

    async fn rename(&self, from: &str, to: &str, kind: Kind, condition: Condition) -> Result<()> {
        check_key(to)?;
        let source = from.to_owned();
        let destination = to.to_owned();
        self.run_blocking(from, move |store, _| {
            store.rename_key(&source, &destination, kind, &condition)
        })
        .await
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.root)
    }
}
