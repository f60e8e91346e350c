//! Tells the downloads of a file that this daemon is about to overwrite it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::file::path::FileId;

/// The files that are being downloaded. Both methods need the lock on the file's content.
#[derive(Default)]
pub(in crate::file) struct Overwrites {
    flags: Mutex<HashMap<FileId, Arc<OverwriteFlag>>>,
}

/// What the downloads of one version of a file share.
#[derive(Default)]
pub(super) struct OverwriteFlag(AtomicBool);

impl OverwriteFlag {
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl Overwrites {
    /// Returns a flag that the next overwrite of `file` raises.
    pub(super) fn subscribe(&self, file: FileId) -> Arc<OverwriteFlag> {
        let mut flags = self.flags.lock();

        // Flags that no download holds are dropped when the map would grow. Room is then made for
        // as many again as are left, so that a nearly full map is not scanned at every call.
        if flags.len() == flags.capacity() {
            flags.retain(|_, flag| Arc::strong_count(flag) > 1);
            let in_use = flags.len();
            flags.reserve(in_use);
        }
        flags.entry(file).or_default().clone()
    }

    /// Fails the downloads of `file` that are open.
    pub fn announce(&self, file: FileId) {
        if let Some(flag) = self.flags.lock().remove(&file) {
            flag.0.store(true, Ordering::SeqCst);
        }
    }
}
