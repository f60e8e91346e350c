//! Writes an object from chunks, and holds a thread only while it has something for the disk.
//!
//! Small chunks are gathered in memory. An object of less than [`CHUNK_BYTES`] therefore does not
//! touch the disk before its commit, which it can then share with others.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use alcove_core::resource::{CHUNK_BYTES, Condition, Error, Result};
use alcove_core::sync::{blocking, drop_on_thread};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::DirStore;
use super::draft::Draft;
use super::error::DiskResult;
use super::write::{WholeWrite, publish};
use crate::bridge::objects::{NewObject, ObjectWriter, Prepared};

/// An object of a [`DirStore`] that is being written.
pub(super) struct DirWriter {
    store: DirStore,
    path: PathBuf,
    object: NewObject,
    /// The bytes that follow those in the draft.
    gathered: Bytes,
    /// It is `None` while all is in memory. A thread shares it during a call, which may outlast
    /// the writer.
    on_disk: Option<Arc<Mutex<Stage>>>,
}

/// How far an object has come on the disk.
enum Stage {
    NotBegun,
    Writing(Draft),
    Sealed {
        draft: Draft,
        version: String,
    },
    /// It was committed, or it failed.
    Ended,
}

impl DirWriter {
    pub fn new(store: DirStore, path: PathBuf, object: NewObject) -> Self {
        Self {
            store,
            path,
            object,
            gathered: Bytes::new(),
            on_disk: None,
        }
    }

    /// On a thread, adds what was gathered to the draft and passes that to `work`, which returns
    /// the next stage. Whoever fails with the draft in hand thereby removes it.
    async fn flush_and(
        &mut self,
        work: impl FnOnce(Draft) -> DiskResult<Stage> + Send + 'static,
    ) -> Result<()> {
        let begin = || Arc::new(Mutex::new(Stage::NotBegun));
        let stage = self.on_disk.get_or_insert_with(begin).clone();
        let gathered = mem::take(&mut self.gathered);
        let root = self.store.root.clone();
        let object = self.object.clone();

        let flush = move || -> DiskResult<()> {
            let mut stage = stage.lock();
            let mut draft = match mem::replace(&mut *stage, Stage::Ended) {
                Stage::NotBegun => Draft::create(&root, &object)?,
                Stage::Writing(draft) => draft,
                Stage::Sealed { .. } | Stage::Ended => return Err(has_ended().into()),
            };
            draft.append(&gathered)?;
            *stage = work(draft)?;
            Ok(())
        };
        blocking(move || Ok(flush()?)).await
    }
}

#[async_trait]
impl ObjectWriter for DirWriter {
    async fn write(&mut self, chunk: Bytes) -> Result<()> {
        if self.gathered.len() + chunk.len() < CHUNK_BYTES {
            let mut gathered = Vec::from(mem::take(&mut self.gathered));
            gathered.extend_from_slice(&chunk);
            self.gathered = gathered.into();
            return Ok(());
        }
        self.flush_and(move |mut draft| {
            draft.append(&chunk)?;
            Ok(Stage::Writing(draft))
        })
        .await
    }

    async fn finish(&mut self) -> Result<()> {
        if self.on_disk.is_none() {
            return Ok(());
        }
        self.flush_and(|draft| {
            let version = draft.seal()?;
            draft.sync()?;
            Ok(Stage::Sealed { draft, version })
        })
        .await
    }
}

#[async_trait]
impl Prepared for DirWriter {
    async fn commit(&mut self, condition: Condition) -> Result<String> {
        let path = self.path.clone();
        let Some(stage) = self.on_disk.clone() else {
            let write = WholeWrite {
                path,
                data: self.gathered.clone(),
                object: self.object.clone(),
                condition,
            };
            return self.store.group_commit.store(write).await;
        };

        blocking(move || {
            let mut stage = stage.lock();
            let Stage::Sealed { draft, version } = &mut *stage else {
                return Err(has_ended());
            };
            publish(draft, &path, &condition)?;
            let version = mem::take(version);
            *stage = Stage::Ended;
            Ok(version)
        })
        .await
    }
}

impl Drop for DirWriter {
    fn drop(&mut self) {
        if let Some(stage) = self.on_disk.take() {
            drop_on_thread(stage);
        }
    }
}

fn has_ended() -> Error {
    Error::failed("the write has ended already")
}
