//! A host's resources as a folder, through FUSE.
//!
//! The kernel's requests arrive in [`fuse`], which only translates them. A [`Mount`] answers them
//! from its [`Tree`] of what it knows, and asks the [`Host`] for the rest. [`watch`] tells the tree
//! what has changed elsewhere, and the tree has the [`Kernel`] drop that from its own caches.
//! What a program writes is in a [`Spool`] on the local disk until the host has it.
//!
//! # Locks
//!
//! A call takes these in this order:
//!
//! 1. The state of an open file, for as long as it reads or changes that file's draft.
//! 2. Its paths, while it waits for the host, so that no rename changes what its URIs name. It
//!    takes them all at once, and never while it holds others.
//! 3. The tree, which is never held across a wait.

mod attributes;
mod errno;
mod file;
mod fuse;
mod host;
mod kernel;
mod layout;
mod listing;
mod lookup;
mod mount_point;
mod names;
mod path_lock;
mod spool;
mod stat;
mod tree;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::{TreeLocks, blocking};
use alcove_core::units::Size;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use self::file::Handles;
use self::fuse::Fuse;
pub(crate) use self::host::Host;
use self::kernel::Kernel;
use self::layout::Layout;
pub(crate) use self::mount_point::MountPoint;
use self::spool::Spool;
use self::tree::Tree;
use self::watch::Watches;

/// How often the tree is checked for having grown too large.
const TRIM_PERIOD: Duration = Duration::from_secs(10);

/// What to mount, and how.
pub(crate) struct Options<'a> {
    /// The folder to mount, or `None` for all that the caller reaches.
    pub uri: Option<&'a str>,
    pub is_read_only: bool,
    pub spool_directory: &'a Path,
    pub spool_limit: Size,
}

/// The state of a mount, which all of the kernel's requests share.
struct Mount {
    host: Host,
    layout: Layout,
    is_read_only: bool,
    tree: Arc<Mutex<Tree>>,
    paths: TreeLocks,
    watches: Watches,
    handles: Handles,
    spool: Arc<Spool>,
    kernel: Kernel,
}

/// A mount that is serving.
pub(crate) struct Mounted {
    mount: Arc<Mount>,
    unmounter: fuser::SessionUnmounter,
    /// It ends once the kernel has let go of the mount.
    session: JoinHandle<std::io::Result<()>>,
}

impl Mounted {
    /// Mounts on `point`. The folder can be used as soon as this returns.
    pub async fn start(host: Host, point: MountPoint, options: Options<'_>) -> Result<Self> {
        let layout = Layout::find(&host, options.uri, point.path()).await?;
        point.check_outside(options.spool_directory)?;
        let spool = Spool::open(options.spool_directory, options.spool_limit, host.origin())?;

        let (kernel, invalidations) = Kernel::new();
        let tree = Arc::new(Mutex::new(Tree::new(kernel.clone())));
        let mount = Arc::new(Mount {
            watches: Watches::new(host.clone(), layout.clone(), tree.clone()),
            host,
            layout,
            is_read_only: options.is_read_only,
            tree,
            paths: TreeLocks::default(),
            handles: Handles::default(),
            spool: Arc::new(spool),
            kernel,
        });
        mount.watches.open_first().await;

        let fuse = Fuse::new(mount.clone());
        let config = mount_point::config(options.uri, options.is_read_only);
        let mut session = blocking(move || point.mount(fuse, &config)).await?;
        mount.kernel.connect(session.notifier(), invalidations)?;
        tokio::spawn(trim_regularly(mount.tree.clone()));

        Ok(Self {
            mount,
            unmounter: session.unmount_callable(),
            session: tokio::task::spawn_blocking(move || session.run()),
        })
    }

    /// Waits until somebody else has unmounted the folder.
    pub async fn unmounted(&mut self) -> Result<()> {
        let outcome = (&mut self.session).await.map_err(Error::from_source)?;
        outcome.map_err(|error| Error::io("the mount has failed", error))
    }

    /// Unmounts the folder, and saves the files that are still open. It fails if any of those
    /// had to be kept in the spool.
    pub async fn stop(self) -> Result<()> {
        self.mount.collect_mapped_writes().await;

        let mut unmounter = self.unmounter;
        let unmounted = blocking(move || {
            let result = unmounter.unmount();
            result.map_err(|error| Error::io("cannot unmount", error))
        });
        let unmounted = unmounted.await;

        let kept_before = self.mount.spool.kept_count();
        self.mount.close_all().await;
        unmounted?;
        if self.mount.spool.kept_count() > kept_before {
            return Err(Error::failed("not all that was open could be saved"));
        }
        Ok(())
    }
}

async fn trim_regularly(tree: Arc<Mutex<Tree>>) {
    loop {
        tokio::time::sleep(TRIM_PERIOD).await;
        tree.lock().trim();
    }
}
