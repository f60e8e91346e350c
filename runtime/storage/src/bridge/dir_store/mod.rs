//! Objects as plain files. Each is replaced by a rename, under a lock on that one file.

mod rename;

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::num::NonZero;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{Advice, CWD, Mode, OFlags, ResolveFlags, fadvise, openat2};
use tempfile::NamedTempFile;

use super::objects::{Found, Object, Objects, Stored, check_key, check_size, join};
use crate::file::{is_local, open_cached, read_cached};
use alcove_core::resource::{Condition, Error, Kind, Result};
use alcove_core::sync::blocking;

/// Its writer holds a lock on each draft, so one with no lock was left by a process that died.
const DRAFTS: &str = ".drafts";
const LARGE: usize = 4 << 20;

/// Homes in a directory: atomic, synced, and safe between processes.
#[derive(Clone)]
pub struct DirStore {
    root: Arc<Path>,
    is_local: bool,
}

impl DirStore {
    /// Opens the directory, or makes it for its owner alone. Blocks briefly.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let drafts = root.as_ref().join(DRAFTS);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&drafts)
            .map_err(Error::at(&drafts))?;
        let root = fs::canonicalize(&root).map_err(Error::at(root.as_ref()))?;
        for draft in fs::read_dir(root.join(DRAFTS))
            .map_err(Error::at(&drafts))?
            .flatten()
        {
            if let Ok(Some((file, _))) = open(&draft.path())
                && file.try_lock().is_ok()
            {
                let _ = fs::remove_file(draft.path());
            }
        }
        Ok(Self {
            is_local: File::open(&root).is_ok_and(|directory| is_local(&directory)),
            root: root.into(),
        })
    }

    /// Errors leave out the path, since they reach guests and clients.
    async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Self, PathBuf) -> io::Result<Result<T>> + Send + 'static,
    ) -> Result<T> {
        check_key(key)?;
        let (store, path) = (self.clone(), self.root.join(key));
        blocking(move || {
            work(&store, path)
                .map_err(|error| Error::failed(format!("the store of Homes failed: {error}")))?
        })
        .await
    }

    fn new_draft(&self) -> io::Result<NamedTempFile> {
        // `NamedTempFile::new_in` would put the path in its error.
        let create = |path: &Path| {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)
        };
        loop {
            let draft = tempfile::Builder::new().make_in(self.root.join(DRAFTS), create)?;
            draft.as_file().lock()?;
            // A daemon that started just before the lock may have taken it for abandoned.
            if draft.as_file().metadata()?.nlink() > 0 {
                return Ok(draft);
            }
        }
    }

    fn replace(
        &self,
        path: &Path,
        data: &[u8],
        condition: &Condition,
    ) -> io::Result<Result<String>> {
        let mut draft = self.new_draft()?;
        write_behind(draft.as_file(), data)?;
        // The kernel's own times are too coarse to tell two versions apart.
        draft.as_file().set_modified(SystemTime::now())?;
        draft.as_file().sync_all()?;
        let new_version = version(&draft.as_file().metadata()?);
        loop {
            let old = lock(path)?;
            if let Err(refusal) = condition.check(
                "it",
                old.as_ref().map(|(_, found)| version(found)).as_deref(),
            ) {
                return Ok(Err(refusal));
            }
            let parent = path.parent().unwrap_or(path);
            let lost = match if old.is_some() {
                draft.persist(path)
            } else {
                draft.persist_noclobber(path)
            } {
                Ok(_) => {
                    File::open(parent)
                        .and_then(|parent| parent.sync_all())
                        .or_else(gone)?;
                    // Closing it frees its blocks, which the caller need not wait for.
                    if old
                        .as_ref()
                        .is_some_and(|(_, found)| found.len() > LARGE as u64)
                    {
                        tokio::task::spawn_blocking(move || drop(old));
                    }
                    return Ok(Ok(new_version));
                }
                Err(lost) => lost,
            };
            draft = lost.file;
            match lost.error.kind() {
                ErrorKind::NotFound if draft.path().exists() => {
                    make_folder(parent).or_else(gone)?
                }
                // Another writer came first, or a crash left an empty folder.
                ErrorKind::AlreadyExists
                    if open(path)?.is_some() || fs::remove_dir(path).is_ok() || !path.exists() => {}
                ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                    return Ok(Err(Error::denied(
                        "a file and a directory cannot have one name",
                    )));
                }
                _ => return Err(lost.error),
            }
        }
    }

    fn remove(&self, path: &Path, condition: &Condition) -> io::Result<Result<()>> {
        let Some((_lock, found)) = lock(path)? else {
            return Ok(Ok(()));
        };
        if let Err(refusal) = condition.check("it", Some(&version(&found))) {
            return Ok(Err(refusal));
        }
        fs::remove_file(path)?;
        self.prune_above(path).map(Ok)
    }

    /// Removes the folders that the going of `path` has left empty, and makes that durable.
    fn prune_above(&self, path: &Path) -> io::Result<()> {
        let remaining = path
            .ancestors()
            .skip(1)
            .find(|folder| **folder == *self.root || fs::remove_dir(folder).is_err());
        remaining
            .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
            .or_else(gone)
    }

    fn walk(&self, top: String, recursive: bool, enough: usize) -> io::Result<Found> {
        let (mut found, mut waiting) = (Found::default(), vec![top]);
        while let Some(folder) = waiting.pop() {
            for entry in fs::read_dir(self.root.join(&folder))
                .map(Some)
                .or_else(gone)?
                .into_iter()
                .flatten()
            {
                let entry = entry?;
                let Some(key) = entry
                    .file_name()
                    .to_str()
                    .map(|name| join(&folder, name))
                    .filter(|key| key != DRAFTS)
                else {
                    continue;
                };
                match entry.metadata().map(Some).or_else(gone)? {
                    Some(file) if file.is_file() => found.objects.push(stored(key, &file)),
                    Some(file) if file.is_dir() && recursive => waiting.push(key),
                    // A crash may leave a folder with no object in it.
                    Some(file) if file.is_dir() && self.walk(key.clone(), true, 1)?.len() > 0 => {
                        found.folders.push(key)
                    }
                    _ => {}
                }
                if found.len() >= enough {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }
}

/// Another process may remove anything at any time.
fn gone<T: Default>(error: io::Error) -> io::Result<T> {
    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
        Ok(T::default())
    } else {
        Err(error)
    }
}

/// The advice has the disk start on each piece while the next is copied.
fn write_behind(mut file: &File, data: &[u8]) -> io::Result<()> {
    for (index, piece) in data.chunks(LARGE).enumerate() {
        file.write_all(piece)?;
        if piece.len() == LARGE {
            let _ = fadvise(
                file,
                (index * LARGE) as u64,
                NonZero::new(LARGE as u64),
                Advice::DontNeed,
            );
        }
    }
    Ok(())
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    if !parent.exists() {
        make_folder(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .map(File::from)
        .map_err(io::Error::from);
    let Some(file) = opened.map(Some).or_else(gone)? else {
        return Ok(None);
    };
    let found = file.metadata()?;
    Ok(found.is_file().then_some((file, found)))
}

/// The object at `path`, which nobody else can replace or remove while it is held.
fn lock(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    while let Some((file, found)) = open(path)? {
        file.lock()?;
        if fs::metadata(path).is_ok_and(|now| now.ino() == found.ino()) {
            return Ok(Some((file, found)));
        }
    }
    Ok(None)
}

fn version(file: &Metadata) -> String {
    format!(
        "{:x}.{:x}-{:x}-{:x}",
        file.mtime(),
        file.mtime_nsec(),
        file.ino(),
        file.len()
    )
}

fn stored(key: String, file: &Metadata) -> Stored {
    let modified_ns = file
        .modified()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map(|since| since.as_nanos() as u64);
    Stored {
        key,
        size: file.len(),
        version: Some(version(file)),
        modified_ns,
    }
}

#[async_trait]
impl Objects for DirStore {
    async fn get(&self, key: &str, largest: u64) -> Result<Option<Object>> {
        if self.is_local
            && let Some(file) = open_cached(
                CWD,
                &self.root.join(key),
                OFlags::RDONLY | OFlags::NONBLOCK,
                ResolveFlags::NO_SYMLINKS,
            )
            && let Some(found) = file
                .metadata()
                .ok()
                .filter(|found| found.is_file() && found.len() <= largest)
            && let Some(data) = read_cached(&file, found.len())
        {
            return Ok(Some(Object {
                data,
                version: version(&found),
            }));
        }
        self.at(key, move |_, path| {
            let Some((file, found)) = open(&path)? else {
                return Ok(Ok(None));
            };
            if let Err(refusal) = check_size(found.len(), largest) {
                return Ok(Err(refusal));
            }
            let mut data = Vec::with_capacity(found.len() as usize);
            file.take(found.len()).read_to_end(&mut data)?;
            Ok(Ok(Some(Object {
                data,
                version: version(&found),
            })))
        })
        .await
    }

    async fn head(&self, key: &str) -> Result<Option<Stored>> {
        let name = key.to_owned();
        self.at(key, move |_, path| {
            Ok(Ok(open(&path)?.map(|(_, found)| stored(name, &found))))
        })
        .await
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.at(key, move |store, path| {
            store.replace(&path, &data, &condition)
        })
        .await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let condition = version.map_or(Condition::Any, |version| {
            Condition::Matches(version.to_owned())
        });
        self.at(key, move |store, path| store.remove(&path, &condition))
            .await
    }

    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found> {
        let top = folder.to_owned();
        self.at(folder, move |store, _| {
            store.walk(top, recursive, enough).map(Ok)
        })
        .await
    }

    fn renames(&self) -> bool {
        true
    }

    async fn rename(&self, from: &str, to: &str, kind: Kind, fail_if_exists: bool) -> Result<()> {
        check_key(to)?;
        let source = from.to_owned();
        let destination = to.to_owned();
        self.at(from, move |store, _| {
            store.rename_now(&source, &destination, kind, fail_if_exists)
        })
        .await
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.root)
    }
}
