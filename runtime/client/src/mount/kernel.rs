//! Has the kernel drop from its caches what is no longer true.
//!
//! To drop a name or a page, the kernel waits for the requests that use it. So those messages are
//! sent by a thread of their own, for which no request waits for long.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use fuser::{INodeNo, Notifier};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// The longest wait for the thread, which may itself be waiting for the request that waits.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(200);

/// The offset that stands for none of a file's pages.
const NO_PAGES: i64 = -1;

/// The length that stands for all of a file's pages.
const TO_THE_END: i64 = 0;

pub(super) enum Invalidation {
    /// The name of a directory is to be looked up again.
    DirectoryName(INodeNo, OsString),
    /// Any other name is to be looked up again.
    Name(INodeNo, OsString),
    /// The kernel is to forget what has this name, to free memory.
    Eviction(INodeNo, OsString),
    Attributes(INodeNo),
    /// The attributes and the pages.
    Content(INodeNo),
    /// It is answered once all before it have been sent.
    Marker(oneshot::Sender<()>),
}

/// The way to the kernel's caches. Its clones share the thread.
#[derive(Clone)]
pub(super) struct Kernel {
    /// It needs no bound, since a node is invalidated only once for each time that it is fetched.
    queue: mpsc::Sender<Invalidation>,
    notifier: Arc<OnceLock<Notifier>>,
}

impl Kernel {
    /// Also returns the queue's other end, for [`Self::connect`].
    pub fn new() -> (Self, mpsc::Receiver<Invalidation>) {
        let (queue, invalidations) = mpsc::channel();
        let notifier = Arc::default();
        (Self { queue, notifier }, invalidations)
    }

    /// Starts the thread, once there is a mount.
    pub fn connect(&self, notifier: Notifier, queue: mpsc::Receiver<Invalidation>) -> Result<()> {
        self.notifier.get_or_init(|| notifier.clone());
        let sending = move || {
            for invalidation in queue {
                send(&notifier, invalidation);
            }
        };
        let thread = thread::Builder::new().name("invalidations".to_owned());
        thread.spawn(sending).map(drop).map_err(Error::from_source)
    }

    pub fn invalidate(&self, invalidation: Invalidation) {
        // The thread ends only with the program.
        let _ = self.queue.send(invalidation);
    }

    /// Drops a file's attributes before it returns. For those alone the kernel waits for nothing.
    pub fn invalidate_attributes_now(&self, ino: INodeNo) {
        if let Some(notifier) = self.notifier.get() {
            send(notifier, Invalidation::Attributes(ino));
        }
    }

    /// Waits a little for the invalidations so far to take effect.
    pub async fn catch_up(&self) {
        let _ = timeout(CATCH_UP_TIMEOUT, self.drain()).await;
    }

    /// Waits until they all have. A request must not, since one of them may be waiting for it.
    pub async fn drain(&self) {
        let (marker, reached) = oneshot::channel();
        self.invalidate(Invalidation::Marker(marker));
        let _ = reached.await;
    }
}

fn send(notifier: &Notifier, invalidation: Invalidation) {
    // A message fails only if the kernel has nothing to drop, or the mount has gone.
    let _ = match invalidation {
        // Before Linux 6.2 a name cannot expire, but only be removed. That would break `getcwd` in
        // a directory, whose attributes will show soon enough if it has gone.
        Invalidation::DirectoryName(parent, name) => notifier.expire_entry(parent, &name),
        Invalidation::Name(parent, name) => notifier
            .expire_entry(parent, &name)
            .or_else(|_| notifier.inval_entry(parent, &name)),
        Invalidation::Eviction(parent, name) => notifier.inval_entry(parent, &name),
        Invalidation::Attributes(ino) => notifier.inval_inode(ino, NO_PAGES, TO_THE_END),
        Invalidation::Content(ino) => notifier.inval_inode(ino, 0, TO_THE_END),
        Invalidation::Marker(marker) => {
            let _ = marker.send(());
            Ok(())
        }
    };
}
