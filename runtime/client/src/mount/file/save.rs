//! Sends a file's draft to the host, and notes what the host then has.

use alcove_core::resource::{Error, ErrorKind, Result};
use fuser::{FileHandle, INodeNo};
use rustix::io::Errno;
use tokio::sync::OwnedMutexGuard;

use super::FileState;
use super::draft::{Draft, DraftKind};
use super::upload::{Base, Outgoing};
use crate::mount::Mount;
use crate::mount::errno::refusal;
use crate::mount::path_lock::{Access, Target};
use crate::mount::stat::Stat;
use crate::mount::tree::Presence;
use crate::output;

impl Mount {
    /// Answers `close`. Before Linux 5.16 it comes for a handle that only reads too.
    pub async fn flush_if_writer(&self, number: FileHandle) -> Result<()> {
        if !self.handles.get(number)?.is_writer {
            return Ok(());
        }
        self.flush(number).await
    }

    /// Answers `fsync`. It succeeds only if the host has all that was written.
    pub async fn flush(&self, number: FileHandle) -> Result<()> {
        let handle = self.handles.get(number)?;
        let mut state = handle.file.state.lock().await;
        let had_conflicted = state.has_conflicted;
        let saved = self.save(handle.ino, &mut state).await;
        let has_conflicted = state.has_conflicted;
        drop(state);

        // The name now leads to the other version, which the program may look at next.
        if has_conflicted && !had_conflicted {
            self.kernel.catch_up().await;
        }
        saved?;
        if has_conflicted && handle.is_writer {
            return Err(refusal(Errno::STALE));
        }
        Ok(())
    }

    /// Saves a file if it is open, and returns the guard that keeps it from being written.
    pub async fn save_and_lock(&self, ino: INodeNo) -> Result<Option<OwnedMutexGuard<FileState>>> {
        let Some(mut state) = self.lock_state(ino).await else {
            return Ok(None);
        };
        let had_conflicted = state.has_conflicted;
        self.save(ino, &mut state).await?;
        // After `ESTALE` the kernel would try again, and so rename the other client's version.
        if state.has_conflicted && !had_conflicted {
            return Err(refusal(Errno::BUSY));
        }
        Ok(Some(state))
    }

    /// Saves a file that will not be written again, as after a `munmap`. What cannot be saved stays
    /// in the spool, and the file shows what the host has again.
    pub(super) async fn save_for_good(&self, ino: INodeNo, state: &mut FileState) {
        // A program that was told of a failure must not find that its write has landed after all.
        if !state.has_failed
            && let Err(error) = self.save(ino, state).await
        {
            output::warning(error);
        }

        let mut tree = self.tree.lock();
        let is_unlinked = tree
            .node(ino)
            .is_ok_and(|it| it.presence == Presence::Unlinked);
        if is_unlinked {
            return;
        }
        if let Some(draft) = state.draft.take_if(|draft| draft.is_unsaved()) {
            tree.abandon_writes(ino);
            drop(tree);
            drop(draft);
        }
        state.has_failed = false;
        state.has_conflicted = false;
    }

    /// Sends what the host lacks of a file. A conflict is no failure here, if both are kept.
    pub(super) async fn save(&self, ino: INodeNo, state: &mut FileState) -> Result<()> {
        let Some(draft) = state.draft.as_mut().filter(|draft| draft.is_unsaved()) else {
            return Ok(());
        };
        if self.tree.lock().node(ino)?.presence == Presence::Unlinked {
            return Ok(());
        }

        let mut saved = self.send(ino, draft, state.has_conflicted).await;
        if saved.as_ref().is_err_and(is_conflict) && draft.kind != DraftKind::Appended {
            saved = self.save_as_conflict_copy(ino, draft).await;
            state.has_conflicted |= saved.is_ok();
        }
        state.has_failed = saved.is_err();
        saved?;

        draft.note_saved();
        state
            .draft
            .take_if(|draft| draft.kind == DraftKind::Appended);
        Ok(())
    }

    /// Saves a draft that holds only what was appended, before the whole content is used. Only the
    /// host can tell where in the file those bytes will be.
    pub(super) async fn save_appended(&self, ino: INodeNo, state: &mut FileState) -> Result<()> {
        match &state.draft {
            Some(draft) if draft.kind == DraftKind::Appended => self.save(ino, state).await,
            _ => Ok(()),
        }
    }

    async fn send(&self, ino: INodeNo, draft: &mut Draft, is_conflict_copy: bool) -> Result<()> {
        let locked = self.lock_path(Target::Node(ino), Access::Change).await?;
        let uri = self.uri_at(&locked.path)?;
        let (base, unsaved) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            let base = match (draft.kind, node.presence) {
                (_, Presence::New) => Base::Nothing,
                (DraftKind::Appended, _) => Base::Version(node.stat.clone()),
                (DraftKind::Whole { generation }, Presence::Present)
                    if generation == node.generation || is_conflict_copy =>
                {
                    Base::Version(node.stat.clone())
                }
                _ => return Err(Error::conflict(format!("{uri} has changed"))),
            };
            (base, node.unsaved_state()?)
        };

        let outgoing = Outgoing {
            uri: &uri,
            base,
            unsaved,
        };
        let stat = outgoing.send(&self.host, draft).await?;
        self.note_saved(ino, stat)
    }

    pub(super) fn note_saved(&self, ino: INodeNo, stat: Stat) -> Result<()> {
        let mut tree = self.tree.lock();
        let node = tree.node_mut(ino)?;
        node.unsaved = None;
        if node.presence == Presence::New {
            node.presence = Presence::Present;
        }
        tree.record_own_change(ino, stat)
    }
}

pub(super) fn is_conflict(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists)
}
