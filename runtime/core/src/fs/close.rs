//! Closes a file without waiting for its disk.

use std::borrow::Borrow;
use std::fs::File;

use crate::sync::drop_on_thread;

/// The largest file that is closed on the caller's thread. The last close of a file that has been
/// deleted or replaced frees its blocks, which takes longer the more there are.
const MAX_INLINE_CLOSE: u64 = 4 << 20;

/// Drops `file`, on another thread if it is large. On a network filesystem, this may still block.
pub fn close_by_size(file: impl Borrow<File> + Send + 'static) {
    let size = file.borrow().metadata().map(|metadata| metadata.len());
    if !size.is_ok_and(|size| size <= MAX_INLINE_CLOSE) {
        drop_on_thread(file);
    }
}
