//! Writes to a file's draft.

use std::time::SystemTime;

use alcove_core::resource::{Attributes, ByteRange, Error, Result};
use fuser::{FileHandle, INodeNo};
use futures_util::TryStreamExt;
use rustix::fs::OFlags;
use rustix::io::Errno;
use tokio::sync::OwnedMutexGuard;

use super::draft::{Draft, DraftKind};
use super::{FileState, Handle};
use crate::mount::Mount;
use crate::mount::errno::refusal;
use crate::mount::path_lock::{Access, Target};
use crate::mount::spool::SpoolFile;
use crate::mount::stat::whole_millis;
use crate::mount::tree::{Presence, Unsaved};
use crate::output;
use crate::remote::{MAX_SMALL_BYTES, Remote};

/// The largest open file that is fetched before its name is removed, so that it stays readable.
const MAX_RESCUED_BYTES: u64 = 64 * 1024 * 1024;

/// Where a write goes.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::mount) enum Position {
    At(u64),
    End,
}

impl Mount {
    pub async fn write(&self, number: FileHandle, position: Position, data: &[u8]) -> Result<()> {
        let handle = self.handles.get(number)?;
        let mut state = handle.file.state.lock().await;
        let draft = match position {
            Position::At(_) => {
                self.whole_draft(&handle, &mut state, ByteRange::ALL)
                    .await?
            }
            Position::End => self.draft_to_append_to(handle.ino, &mut state)?,
        };
        let size = draft.file.size();
        let offset = match position {
            Position::At(offset) => offset,
            Position::End => size,
        };
        self.change(handle.ino, &mut state, offset.min(size), |file| {
            file.write(offset, data)
        })
    }

    /// Sets a file's size, through a handle or by its path.
    pub async fn truncate(
        &self,
        ino: INodeNo,
        number: Option<FileHandle>,
        size: u64,
    ) -> Result<()> {
        if let Some(number) = number {
            return self.resize(&*self.handles.get(number)?, size).await;
        }

        // No `close` will follow, so the file is saved at once.
        self.prepare_to_write(ino).await?;
        let handle = self.new_handle(ino, OFlags::WRONLY)?;
        let saved = async {
            self.resize(&handle, size).await?;
            self.save(ino, &mut *handle.file.state.lock().await).await
        };
        let saved = saved.await;
        self.close(&handle).await;
        saved
    }

    /// Sets a file's attributes. If it has unsaved writes, they go up together.
    pub async fn set_file_attributes(&self, ino: INodeNo, attributes: Attributes) -> Result<()> {
        let mut state = self.lock_state(ino).await;
        let draft = state.as_mut().and_then(|state| state.draft.as_mut());
        let Some(draft) = draft.filter(|draft| draft.is_unsaved()) else {
            // The new time would make another client's recent version pass for this mount's own.
            self.refresh(ino).await?;
            return self.send_attributes(ino, attributes).await;
        };

        draft.attributes.modified = attributes.modified.or(draft.attributes.modified);
        draft.attributes.executable = attributes.executable.or(draft.attributes.executable);
        if let Some(unsaved) = &mut self.tree.lock().node_mut(ino)?.unsaved {
            unsaved.modified = attributes.modified.unwrap_or(unsaved.modified);
            unsaved.executable = attributes.executable.unwrap_or(unsaved.executable);
        }
        Ok(())
    }

    /// Fetches a file that is about to lose its name, if it is open. Programs expect to go on using
    /// it. The guard keeps it from being saved meanwhile.
    pub async fn keep_for_open_handles(&self, ino: INodeNo) -> Option<OwnedMutexGuard<FileState>> {
        let mut state = self.lock_state(ino).await?;
        let (size, generation) = {
            let tree = self.tree.lock();
            let node = tree.node(ino).ok()?;
            (node.size(), node.generation)
        };
        // If this fails, so do the reads that needed it.
        if size <= MAX_RESCUED_BYTES {
            let _ = self
                .make_whole(ino, &mut state, generation, ByteRange::ALL)
                .await;
        }
        Some(state)
    }

    /// Has the spool's notes follow the files in a folder that has been renamed.
    pub fn readdress_drafts(&self) {
        for handle in self.handles.writers() {
            // A file that is busy is most likely being saved, and its note is about to go.
            if let Ok(mut state) = handle.file.state.try_lock()
                && let Some(draft) = &mut state.draft
                && draft.file.is_marked_unsaved()
                && let Err(error) = self.mark_unsaved(handle.ino, draft)
            {
                output::warning(error);
            }
        }
    }

    fn mark_unsaved(&self, ino: INodeNo, draft: &mut Draft) -> Result<()> {
        let path = self.tree.lock().last_path(ino);
        let is_append = draft.kind == DraftKind::Appended;
        draft.file.mark_unsaved(self.uri_at(&path)?, is_append)
    }

    /// Locks the state of a file, if it is open.
    pub(super) async fn lock_state(&self, ino: INodeNo) -> Option<OwnedMutexGuard<FileState>> {
        let state = self.open_file_of(ino)?.state.clone();
        Some(state.lock_owned().await)
    }

    /// Does what the flags of an `open` for writing ask.
    pub(super) async fn begin_writing(&self, handle: &Handle, flags: OFlags) -> Result<()> {
        let (is_new, size) = {
            let tree = self.tree.lock();
            let node = tree.node(handle.ino)?;
            let is_new = node.presence == Presence::New && node.unsaved.is_none();
            (is_new, node.stat.size)
        };
        let is_append = flags.contains(OFlags::APPEND);
        if flags.contains(OFlags::TRUNC) || (is_new && !is_append) {
            return self.resize(handle, 0).await;
        }

        let mut state = handle.file.state.lock().await;
        if is_new {
            self.draft_to_append_to(handle.ino, &mut state)?;
            return self.change(handle.ino, &mut state, 0, |_| Ok(()));
        }
        // A conflict copy can build on the version that was opened only if that is fetched now. A
        // large file waits for the first write, since many programs that could write only read.
        if !is_append && size.is_none_or(|size| size <= MAX_SMALL_BYTES) {
            self.whole_draft(handle, &mut state, ByteRange::ALL).await?;
        }
        Ok(())
    }

    async fn resize(&self, handle: &Handle, size: u64) -> Result<()> {
        let mut state = handle.file.state.lock().await;
        let draft = self
            .whole_draft(handle, &mut state, ByteRange::new(0, size))
            .await?;
        let offset = size.min(draft.file.size());
        let resized = self.change(handle.ino, &mut state, offset, |file| file.set_size(size));

        // The draft may hold only the part that was to stay.
        if resized.is_err() {
            state.draft.take_if(|draft| !draft.is_unsaved());
        }
        resized
    }

    /// Changes the draft from `offset` on.
    fn change(
        &self,
        ino: INodeNo,
        state: &mut FileState,
        offset: u64,
        change: impl FnOnce(&mut SpoolFile) -> Result<()>,
    ) -> Result<()> {
        self.handles.check_not_closed()?;
        let draft = state.draft.as_mut().ok_or_else(|| refusal(Errno::BADF))?;
        change(&mut draft.file)?;
        draft.note_change_at(offset);
        draft.attributes.modified = None;
        state.has_failed = false;
        state.has_been_written = true;

        let mut tree = self.tree.lock();
        let node = tree.node_mut(ino)?;
        let size_on_host = match draft.kind {
            DraftKind::Appended => node.stat.size.unwrap_or(0),
            DraftKind::Whole { .. } => 0,
        };
        node.unsaved = Some(Box::new(Unsaved {
            size: size_on_host.saturating_add(draft.file.size()),
            modified: whole_millis(SystemTime::now()),
            executable: node.is_executable(),
        }));

        let is_to_be_saved = node.presence != Presence::Unlinked && draft.file.size() > 0;
        drop(tree);
        if is_to_be_saved && !draft.file.is_marked_unsaved() {
            self.mark_unsaved(ino, draft)?;
        }
        Ok(())
    }

    /// Returns a draft of all the content. Of a file that has none, only `needed` is fetched.
    async fn whole_draft<'a>(
        &self,
        handle: &Handle,
        state: &'a mut FileState,
        needed: ByteRange,
    ) -> Result<&'a mut Draft> {
        let draft = self
            .make_whole(handle.ino, state, handle.generation, needed)
            .await?;
        // The program knows nothing of a version that came after it opened the file.
        if let DraftKind::Whole { generation } = &mut draft.kind {
            *generation = handle.generation.min(*generation);
        }
        Ok(draft)
    }

    async fn make_whole<'a>(
        &self,
        ino: INodeNo,
        state: &'a mut FileState,
        generation: u32,
        needed: ByteRange,
    ) -> Result<&'a mut Draft> {
        self.save_appended(ino, state).await?;
        let draft = match state.draft.take() {
            Some(draft) if draft.is_content_of(generation) => draft,
            _ => Draft::new(
                self.fetch(ino, needed).await?,
                DraftKind::Whole { generation },
            ),
        };
        Ok(state.draft.insert(draft))
    }

    fn draft_to_append_to<'a>(
        &self,
        ino: INodeNo,
        state: &'a mut FileState,
    ) -> Result<&'a mut Draft> {
        let is_unlinked = self.tree.lock().node(ino)?.presence == Presence::Unlinked;
        let draft = match state.draft.take() {
            Some(draft) if draft.is_unsaved() || is_unlinked => draft,
            _ => Draft::new(self.spool.create()?, DraftKind::Appended),
        };
        Ok(state.draft.insert(draft))
    }

    /// Returns a file of the spool that holds `range` of what the host has.
    async fn fetch(&self, ino: INodeNo, range: ByteRange) -> Result<SpoolFile> {
        let (presence, size) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            (node.presence, node.stat.size)
        };
        if presence == Presence::New || range.length == Some(0) {
            return self.spool.create();
        }
        if presence != Presence::Present {
            check_nothing_is_lost(size)?;
            return self.spool.create();
        }

        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        let uri = &self.uri_at(&locked.path)?;
        let fetching = self
            .host
            .long_call(|remote, _| self.fetch_from(remote, uri, range, size));
        fetching.await
    }

    async fn fetch_from(
        &self,
        remote: Remote,
        uri: &str,
        range: ByteRange,
        size: Option<u64>,
    ) -> Result<SpoolFile> {
        let mut file = self.spool.create()?;
        let download = match range {
            ByteRange::ALL => remote.fetch(uri, size).await,
            _ => Box::pin(remote.download(uri, range)).await,
        };
        let Some(mut download) = Error::optional(download)? else {
            check_nothing_is_lost(size)?;
            return Ok(file);
        };
        while let Some(chunk) = download.body.try_next().await? {
            file.write(file.size(), &chunk)?;
        }
        Ok(file)
    }
}

/// Fails if a file that has gone had content. A draft of it would have zeros in place of that.
fn check_nothing_is_lost(size: Option<u64>) -> Result<()> {
    if size.is_some_and(|size| size > 0) {
        return Err(refusal(Errno::STALE));
    }
    Ok(())
}
