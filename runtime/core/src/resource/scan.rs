//! How a search reads a tree that lies on the daemon's own disk.
//!
//! A call and a change of thread for each file would cost several times as much as the reading. So
//! [`Verb::Scan`](super::Verb::Scan) lends an open folder to some work for a few milliseconds.
//!
//! A scan gives no errors. Whatever it cannot do at once is left to the ordinary verbs, which wait
//! for locks, word the refusals and record them.

use std::fs::File;
use std::rc::Rc;

use tokio::sync::OwnedRwLockReadGuard;

use super::{Kind, Operation};
use crate::access::Reach;

/// The work of one scan, which returns how many bytes it has read. A store that cannot lend the
/// folder drops the work without running it.
pub type Scan = Box<dyn FnOnce(Box<dyn DiskFolder>) -> usize + Send>;

/// Takes the name and the kind of one entry. It returns `None` to give the listing up.
pub type OnEntry<'a> = &'a mut dyn FnMut(&str, Kind) -> Option<()>;

/// An open folder. Each method blocks, follows no link, and returns `None` if it fails.
pub trait DiskFolder {
    /// Names each regular file and each subfolder. It may be called only once.
    fn list(&self, on_entry: OnEntry) -> Option<()>;

    fn enter(&self, name: &str) -> Option<Box<dyn DiskFolder>>;

    /// Opens a file that [`Self::list`] has named, in this scan or an earlier one.
    fn open(&self, name: &str) -> Option<DiskFile>;
}

/// A regular file that is open to be read.
pub struct DiskFile {
    pub file: File,
    pub size: u64,
    /// It keeps out the daemon's own writers, in a store whose files are changed in place.
    pub guard: Option<OwnedRwLockReadGuard<()>>,
}

/// Says how far an operation reaches on a path below the folder that a scan began in.
type Judge = Rc<dyn Fn(Operation, &str) -> Reach>;

/// Returns `scan`, held to what `judge` lets it list and read.
pub fn confine_scan(scan: Scan, judge: impl Fn(Operation, &str) -> Reach + Send + 'static) -> Scan {
    Box::new(move |folder| {
        scan(Box::new(ConfinedFolder {
            folder,
            path: String::new(),
            judge: Rc::new(judge),
        }))
    })
}

struct ConfinedFolder {
    folder: Box<dyn DiskFolder>,
    /// The path from the first folder, with a `/` after each name.
    path: String,
    judge: Judge,
}

impl ConfinedFolder {
    fn reach(&self, operation: Operation, name: &str) -> Reach {
        (self.judge)(operation, &[&self.path, name].concat())
    }
}

impl DiskFolder for ConfinedFolder {
    fn list(&self, on_entry: OnEntry) -> Option<()> {
        self.folder.list(&mut |name, kind| {
            if self.reach(Operation::List, name).shows(kind) {
                on_entry(name, kind)?;
            }
            Some(())
        })
    }

    fn enter(&self, name: &str) -> Option<Box<dyn DiskFolder>> {
        if self.reach(Operation::List, name) != Reach::Allowed {
            return None;
        }
        Some(Box::new(Self {
            folder: self.folder.enter(name)?,
            path: format!("{}{name}/", self.path),
            judge: self.judge.clone(),
        }))
    }

    fn open(&self, name: &str) -> Option<DiskFile> {
        if self.reach(Operation::Get, name) != Reach::Allowed {
            return None;
        }
        self.folder.open(name)
    }
}
