//! Makes the changes of many concurrent writers durable together.
//!
//! An `fsync` costs several requests to the disk, and most of the processor time of a small write.
//! So when many writers are at work, they wait for a *round*: one `syncfs`, which writes all their
//! files and folders in a few large requests. A writer only ever joins a round that has not begun,
//! so that the round covers its change. A writer whose round did not succeed syncs by itself.
//!
//! `running` is held for a whole round, and `next_round` is taken briefly, alone or inside it.

use std::fs::{self, File};
use std::io;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::fs::{CWD, OFlags, ResolveFlags, fstatfs, syncfs};

use crate::file::open_cached;

/// With fewer writers than this, their own syncs are quicker than waiting for a round.
const MIN_WRITERS: usize = 8;

/// A round also writes what other programs have left in memory. It is not begun while the machine
/// has more than this to write, so that a small write never waits long for another's data.
const MAX_UNWRITTEN_KIB: u64 = 128 * 1024;

/// The filesystems whose `syncfs` reaches the disk and reports a failed write.
const FILESYSTEMS: [u32; 3] = [
    libc::EXT4_SUPER_MAGIC as u32,
    libc::XFS_SUPER_MAGIC as u32,
    libc::BTRFS_SUPER_MAGIC as u32,
];

/// Whether a round made everything durable. Its first member runs it, and the others wait.
type Round = Arc<OnceLock<bool>>;

/// The rounds of one store.
pub(super) struct GroupCommit {
    writers: AtomicUsize,
    /// The round that has not begun, if anybody waits for one.
    next_round: Mutex<Option<Round>>,
    /// The store's directory, for as long as rounds can be trusted.
    running: Mutex<Option<File>>,
}

// Each field changes in one step, so a panic cannot leave one half updated.
impl RefUnwindSafe for GroupCommit {}

/// Counts as a writer until it is dropped.
pub(super) struct Writer<'a>(&'a GroupCommit);

impl GroupCommit {
    pub fn new(root: &Path) -> Self {
        // `syncfs` reports errors from Linux 5.8 on, and a cached open needs a later one still.
        let directory = open_cached(CWD, root, OFlags::RDONLY, ResolveFlags::empty());
        let directory = directory.filter(|directory| {
            fstatfs(directory).is_ok_and(|found| FILESYSTEMS.contains(&(found.f_type as u32)))
        });
        Self {
            writers: AtomicUsize::new(0),
            next_round: Mutex::default(),
            running: Mutex::new(directory),
        }
    }

    /// Announces a writer that will soon sync.
    pub fn enter(&self) -> Writer<'_> {
        self.writers.fetch_add(1, Relaxed);
        Writer(self)
    }

    /// Makes the caller's changes durable, by a round or else by `sync_alone`. It blocks.
    pub fn sync(&self, sync_alone: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.writers.load(Relaxed) >= MIN_WRITERS && self.join_round(sync_filesystem) {
            return Ok(());
        }
        sync_alone()
    }

    /// Waits for a round that begins after this call does, and returns whether it succeeded.
    fn join_round(&self, run: impl FnOnce(&mut Option<File>) -> bool) -> bool {
        let round = self.next_round.lock().get_or_insert_default().clone();
        *round.get_or_init(|| {
            let mut directory = self.running.lock();
            *self.next_round.lock() = None;
            run(&mut directory)
        })
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.0.writers.fetch_sub(1, Relaxed);
    }
}

/// Runs one round on the filesystem of `directory`, and returns whether all of it is durable.
fn sync_filesystem(directory: &mut Option<File>) -> bool {
    let Some(open) = directory else {
        return false;
    };
    if unwritten_kib().is_none_or(|unwritten| unwritten > MAX_UNWRITTEN_KIB) {
        return false;
    }

    // Without a journal, ext4 writes its last blocks after it has flushed the disk's cache. The
    // second call flushes that again.
    let synced = syncfs(&*open).map_err(io::Error::from);
    let Err(error) = synced.and_then(|()| open.sync_all()) else {
        return true;
    };

    // An error is reported only once, and may be that of a file in any later round.
    tracing::warn!("the disk of Homes failed a sync, so each write syncs by itself: {error}");
    *directory = None;
    false
}

/// Returns how much the kernel has yet to write, to all disks together.
fn unwritten_kib() -> Option<u64> {
    let memory = fs::read_to_string("/proc/meminfo").ok()?;
    let field = |name: &str| -> Option<u64> {
        let value = memory.lines().find_map(|line| line.strip_prefix(name))?;
        value.split_whitespace().next()?.parse().ok()
    };
    Some(field("Dirty:")? + field("Writeback:")?)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;
    use std::thread;

    use super::*;

    #[test]
    fn a_round_covers_the_change_of_each_of_its_members() {
        let group = GroupCommit::new(Path::new("/"));
        let changes = AtomicUsize::new(0);
        let durable = AtomicUsize::new(0);
        let run = |_: &mut Option<File>| {
            let covered = changes.load(SeqCst);
            thread::yield_now();
            durable.store(covered, SeqCst);
            true
        };

        thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    for _ in 0..100 {
                        let change = changes.fetch_add(1, SeqCst) + 1;
                        assert!(group.join_round(run));
                        assert!(durable.load(SeqCst) >= change);
                    }
                });
            }
        });
    }

    #[test]
    fn a_writer_syncs_alone_where_rounds_cannot_be_trusted() {
        let group = GroupCommit::new(Path::new("/proc"));
        let _writers: Vec<Writer> = (0..MIN_WRITERS).map(|_| group.enter()).collect();

        let synced = group.sync(|| Err(io::Error::other("alone")));
        assert_eq!(synced.unwrap_err().to_string(), "alone");
    }
}
