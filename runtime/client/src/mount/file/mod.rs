//! Open files.
//!
//! All the handles of a file share one [`OpenFile`], so each sees the others' writes. Those go to
//! its [`Draft`], which [`save`] sends to the host. A file with no draft is read from the host.

mod append;
mod conflict;
mod draft;
mod open;
mod read;
mod reader;
mod save;
mod seam;
mod upload;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use alcove_core::resource::Result;
use fuser::{FileHandle, INodeNo};
use rustix::io::Errno;
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::draft::Draft;
pub(super) use self::open::Opened;
use self::read::ReadState;
pub(super) use self::seam::Seam;
pub(super) use self::write::Position;
use super::errno::refusal;

/// What the handles of one file share.
#[derive(Default)]
pub(super) struct OpenFile {
    state: Arc<Mutex<FileState>>,
    /// The number of handles that may write.
    writers: AtomicU32,
}

#[derive(Default)]
pub(super) struct FileState {
    draft: Option<Draft>,
    /// Whether a program here has written it since it was opened.
    has_been_written: bool,
    /// Whether the file has become a conflict copy. Its writers are told so at each save.
    has_conflicted: bool,
    /// Whether the last save failed, so that its program knows and nothing has been written since.
    has_failed: bool,
}

impl FileState {
    /// Notes that a program has removed a file, if it is open. What that holds need not be kept.
    pub fn note_unlinked(state: Option<OwnedMutexGuard<Self>>) {
        if let Some(mut state) = state
            && let Some(draft) = &mut state.draft
        {
            draft.file.mark_saved();
        }
    }
}

/// One `open` of a file.
struct Handle {
    ino: INodeNo,
    file: Arc<OpenFile>,
    is_writer: bool,
    /// The generation of the node that was opened.
    generation: u32,
    reading: Mutex<ReadState>,
}

/// The handles that are open, by the numbers that the kernel has for them.
#[derive(Default)]
pub(super) struct Handles {
    open: parking_lot::Mutex<HashMap<FileHandle, Arc<Handle>>>,
    last_number: AtomicU64,
    /// It is set once the mount is ending, after which no write would be saved.
    is_closed: AtomicBool,
}

impl Handles {
    fn insert(&self, handle: Arc<Handle>) -> FileHandle {
        let number = FileHandle(self.last_number.fetch_add(1, Ordering::Relaxed) + 1);
        self.open.lock().insert(number, handle);
        number
    }

    fn get(&self, number: FileHandle) -> Result<Arc<Handle>> {
        let handle = self.open.lock().get(&number).cloned();
        handle.ok_or_else(|| refusal(Errno::BADF))
    }

    fn remove(&self, number: FileHandle) {
        // Its draft may be large, and is removed from the disk once the lock has gone.
        let handle = self.open.lock().remove(&number);
        drop(handle);
    }

    fn writers(&self) -> Vec<Arc<Handle>> {
        let open = self.open.lock();
        open.values().filter(|it| it.is_writer).cloned().collect()
    }

    /// Refuses further writes, and returns the handles that are open.
    fn close(&self) -> Vec<Arc<Handle>> {
        self.is_closed.store(true, Ordering::SeqCst);
        self.open.lock().values().cloned().collect()
    }

    fn check_not_closed(&self) -> Result<()> {
        if self.is_closed.load(Ordering::SeqCst) {
            return Err(refusal(Errno::NOTCONN));
        }
        Ok(())
    }
}
