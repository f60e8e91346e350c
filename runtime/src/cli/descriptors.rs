//! Makes room for the daemon's file descriptors before it serves.

use std::io::stderr;

use alcove_core::fs::raise_open_file_limit;
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, getrlimit};

/// The size that the kernel's table of descriptors is given. It holds the default of
/// `limits.connections` with a file open on each, and takes 128 KiB.
const TABLE_SIZE: u64 = 16_384;

/// Raises the limit on descriptors, and grows their table. Call it before any thread is started.
///
/// The kernel doubles the table whenever it is full. In a process with several threads, each such
/// step stops all that open anything for tens of milliseconds, and in one with a single thread it
/// does not.
pub(super) fn make_room() {
    raise_open_file_limit();

    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let highest = TABLE_SIZE.min(limit).saturating_sub(1);
    // The table keeps its size once the copy is closed. If this fails, it grows as it is needed.
    let _ = fcntl_dupfd_cloexec(stderr(), highest as i32);
}
