//! Writes an object from chunks, and holds a thread only while it has something for the disk.
//!
//! Small chunks are gathered in memory. An object of less than [`CHUNK_BYTES`] therefore does not
//! touch the disk before its commit, which then takes a single hop to a thread.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use alcove_core::resource::{Attributes, CHUNK_BYTES, Condition, Error, Result};
use alcove_core::sync::blocking;
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::draft::Draft;
use super::error::DiskResult;
use super::{DirStore, drop_on_thread};
use crate::bridge::objects::ObjectWriter;

/// An object of a [`DirStore`] that is being written.
pub(super) struct DirWriter {
    /// The bytes that follow those in the draft.
    gathered: Vec<u8>,
    /// A thread shares it during a call, which may outlast the writer. It is `None` only in `drop`.
    target: Option<Arc<Mutex<Target>>>,
    /// Whether there may be a draft, which takes a thread to remove.
    has_draft: bool,
}

/// The part of a writer that blocks.
struct Target {
    store: DirStore,
    path: PathBuf,
    attributes: Attributes,
    stage: Stage,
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
    pub fn new(store: DirStore, path: PathBuf, attributes: Attributes) -> Self {
        let target = Target {
            store,
            path,
            attributes,
            stage: Stage::NotBegun,
        };
        Self {
            gathered: Vec::new(),
            target: Some(Arc::new(Mutex::new(target))),
            has_draft: false,
        }
    }

    /// On a thread, adds what was gathered to the draft and then runs `work`.
    async fn flush_and<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Target) -> DiskResult<T> + Send + 'static,
    ) -> Result<T> {
        let target = self.target.clone().ok_or_else(has_ended)?;
        let gathered = mem::take(&mut self.gathered);
        self.has_draft = true;

        blocking(move || {
            let mut target = target.lock();
            if !gathered.is_empty() {
                target.append(&gathered)?;
            }
            Ok(work(&mut target)?)
        })
        .await
    }
}

#[async_trait]
impl ObjectWriter for DirWriter {
    async fn write(&mut self, chunk: Bytes) -> Result<()> {
        if self.gathered.len() + chunk.len() < CHUNK_BYTES {
            self.gathered.extend_from_slice(&chunk);
            return Ok(());
        }
        self.flush_and(move |target| target.append(&chunk)).await
    }

    async fn finish(&mut self) -> Result<()> {
        if !self.has_draft {
            return Ok(());
        }
        self.flush_and(Target::seal).await
    }

    async fn commit(&mut self, condition: Condition) -> Result<String> {
        let committing = self.flush_and(move |target| target.commit(&condition));
        let version = committing.await?;
        self.has_draft = false;
        Ok(version)
    }
}

impl Drop for DirWriter {
    fn drop(&mut self) {
        if self.has_draft {
            drop_on_thread(self.target.take());
        }
    }
}

impl Target {
    /// Takes the draft that is being written. Whoever fails with it in hand thereby removes it.
    fn take_draft(&mut self) -> DiskResult<Draft> {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::NotBegun => Ok(Draft::create(&self.store.root, self.attributes)?),
            Stage::Writing(draft) => Ok(draft),
            Stage::Sealed { .. } | Stage::Ended => Err(has_ended().into()),
        }
    }

    fn append(&mut self, data: &[u8]) -> DiskResult<()> {
        let mut draft = self.take_draft()?;
        draft.append(data)?;
        self.stage = Stage::Writing(draft);
        Ok(())
    }

    fn seal(&mut self) -> DiskResult<()> {
        if !matches!(self.stage, Stage::Sealed { .. }) {
            let draft = self.take_draft()?;
            let version = draft.seal(&self.store.group_commit)?;
            self.stage = Stage::Sealed { draft, version };
        }
        Ok(())
    }

    fn commit(&mut self, condition: &Condition) -> DiskResult<String> {
        let group_commit = self.store.group_commit.clone();
        let _writer = group_commit.enter();
        self.seal()?;

        let Stage::Sealed { draft, version } = &mut self.stage else {
            return Err(has_ended().into());
        };
        self.store.publish(draft, &self.path, condition)?;
        let version = mem::take(version);
        self.stage = Stage::Ended;
        Ok(version)
    }
}

fn has_ended() -> Error {
    Error::failed("the write has ended already")
}
