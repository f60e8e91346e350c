//! The job of one file: to copy it, unless the destination has the same already.

use std::path::PathBuf;

use alcove_core::resource::{Attributes, Error, Result, have_same_bytes, to_unix_millis};
use tokio::sync::SemaphorePermit;

use super::report::Step;
use super::{Mode, Tree};
use crate::commands::transfer::entry::{Entry, EntryKind};
use crate::commands::transfer::location::Location;
use crate::remote::{DeleteMode, IfExists, MAX_SMALL_BYTES, Symlinks};

/// The most bytes of content in flight. A file that must pass whole may be larger, and then passes
/// alone.
pub(super) const MEMORY_BYTES: u64 = 8 << 20;

/// What a stream counts as: its chunks, and the buffers of its connection.
const STREAM_BYTES: u64 = 1 << 20;

pub(super) struct FileJob {
    pub path: PathBuf,
    /// The size that the source was listed with.
    size: Option<u64>,
    /// What a copy is given. They are from the listing, so a file that has changed since then gets
    /// an older time than its content's, and is copied again by the next run.
    attributes: Attributes,
    need: Need,
}

enum Need {
    Copy,
    /// A directory is in the way, and may be removed if it is empty.
    ReplaceDirectory,
    /// The content is the same, and only these attributes are not.
    SetAttributes(Attributes),
    /// The listings cannot tell. If the content is the same, only these attributes are set.
    Compare(Attributes),
}

impl FileJob {
    /// Returns what it takes to make `target` like `source`, or `None` if it is so already.
    pub fn plan(
        path: PathBuf,
        source: Entry,
        target: Option<Entry>,
        sets_attributes: bool,
    ) -> Option<Self> {
        let mut attributes = Attributes::new();
        if sets_attributes {
            attributes.modified = source.modified;
            attributes.executable = source.executable;
        }
        let need = match target {
            None => Need::Copy,
            Some(target) if target.kind == EntryKind::Directory => Need::ReplaceDirectory,
            Some(target) => need_of(&source, attributes, &target)?,
        };
        Some(Self {
            path,
            size: source.size,
            attributes,
            need,
        })
    }

    pub fn bytes_to_read(&self) -> u64 {
        match self.need {
            Need::SetAttributes(_) => 0,
            _ => self.size.unwrap_or_default(),
        }
    }
}

/// Returns what the file `target` needs in order to be like `source`, with `wanted`.
fn need_of(source: &Entry, wanted: Attributes, target: &Entry) -> Option<Need> {
    let mut missing = wanted;
    if wanted.modified.map(to_unix_millis) == target.modified.map(to_unix_millis) {
        missing.modified = None;
    }
    if wanted.executable == target.executable {
        missing.executable = None;
    }

    let has_times = wanted.modified.is_some() && target.modified.is_some();
    match source.size.zip(target.size) {
        Some((ours, theirs)) if ours != theirs => Some(Need::Copy),
        _ if has_times && missing.modified.is_some() => Some(Need::Copy),
        Some(_) if has_times && !source.has_made_up_time => {
            (!missing.is_empty()).then_some(Need::SetAttributes(missing))
        }
        _ => Some(Need::Compare(missing)),
    }
}

impl Tree<'_> {
    pub(super) async fn update_file(&self, job: &FileJob) -> Result<()> {
        let from = self.from.join(&job.path);
        let to = self.to.join(&job.path);
        match self.remote() {
            Some(remote) => remote.patiently(|| self.try_update(job, &from, &to)).await,
            None => self.try_update(job, &from, &to).await,
        }
    }

    // The rare steps are boxed, so that the job of a small file stays small.
    async fn try_update(
        &self,
        job: &FileJob,
        from: &Location<'_>,
        to: &Location<'_>,
    ) -> Result<()> {
        match job.need {
            Need::Copy => {}
            Need::ReplaceDirectory => Box::pin(self.remove_empty_directory(job, to)).await?,
            Need::SetAttributes(missing) => {
                return Box::pin(self.set_attributes(job, to, missing)).await;
            }
            Need::Compare(missing) => {
                if Box::pin(self.has_same_content(job, from, to)).await? {
                    return Box::pin(self.set_attributes(job, to, missing)).await;
                }
                self.report.expect_bytes(job.bytes_to_read());
            }
        }

        if !self.is_dry_run() {
            self.copy_file(job, from, to).await?;
        }
        self.report.step(Step::Copy(job.size), &job.path)
    }

    async fn remove_empty_directory(&self, job: &FileJob, to: &Location<'_>) -> Result<()> {
        if !to.list(Symlinks::NoFollow).await?.is_empty() {
            let why = self.in_the_way(&job.path, EntryKind::Directory);
            return Err(Error::denied(why));
        }
        self.delete(&job.path, DeleteMode::NonRecursive).await
    }

    async fn set_attributes(
        &self,
        job: &FileJob,
        to: &Location<'_>,
        missing: Attributes,
    ) -> Result<()> {
        if missing.is_empty() {
            self.report.unchanged();
            return Ok(());
        }
        if !self.is_dry_run() {
            to.set_attributes(missing).await?;
        }
        self.report.step(Step::SetAttributes, &job.path)
    }

    async fn copy_file(&self, job: &FileJob, from: &Location<'_>, to: &Location<'_>) -> Result<()> {
        let _memory = self.reserve(job.size).await?;
        let source = from.open(job.size, self.symlinks()).await?;
        let source = source.counted_in(self.report.progress());

        // A host that names no limit may end the connection of a message that it finds too large.
        // That must not take the other files with it.
        let mut spare = None;
        if let Some(remote) = to.remote()
            && remote.max_resource_bytes().is_none()
            && !remote.is_small(source.size)
        {
            spare = Box::pin(remote.connect_again()).await.ok();
        }
        let to = match (&spare, to) {
            (Some(spare), Location::OnHost(_, uri)) => &Location::OnHost(spare, uri.clone()),
            _ => to,
        };
        match self.mode {
            Mode::Copy(if_exists) => Box::pin(to.write_copy(from, source, if_exists)).await,
            Mode::Sync(_) => to.write(source, IfExists::Replace, job.attributes).await,
        }
    }

    async fn has_same_content(
        &self,
        job: &FileJob,
        from: &Location<'_>,
        to: &Location<'_>,
    ) -> Result<bool> {
        let _memory = self.reserve(job.size).await?;
        // A file that cannot be read there may still be replaced.
        let Ok(theirs) = to.open(job.size, Symlinks::NoFollow).await else {
            return Ok(false);
        };
        let ours = from.open(job.size, Symlinks::NoFollow).await?;
        let ours = ours.counted_in(self.report.progress());
        have_same_bytes(ours.body, theirs.body).await
    }

    /// Waits until there is room in memory for a file of `size` bytes.
    async fn reserve(&self, size: Option<u64>) -> Result<SemaphorePermit<'_>> {
        let can_stream = async { self.from.can_stream().await && self.to.can_stream().await };
        let bytes = match size {
            Some(size) if size <= MAX_SMALL_BYTES => size,
            _ if can_stream.await => STREAM_BYTES,
            _ => size.unwrap_or(MEMORY_BYTES).min(MEMORY_BYTES),
        };
        let acquiring = self.memory.acquire_many(bytes as u32);
        acquiring.await.map_err(Error::from_source)
    }
}
