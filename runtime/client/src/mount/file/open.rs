//! Opens, creates and releases files.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use alcove_core::fs::mode::is_executable;
use alcove_core::resource::{Kind, Result};
use fuser::{FileHandle, INodeNo};
use futures_util::future::{join_all, try_join};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::read::ReadState;
use super::{Handle, OpenFile};
use crate::mount::Mount;
use crate::mount::attributes::Entry;
use crate::mount::errno::refusal;
use crate::mount::kernel::Invalidation;
use crate::mount::listing::Cache;
use crate::mount::names::Name;
use crate::mount::path_lock::Access;
use crate::mount::stat::Stat;
use crate::mount::tree::Presence;

pub(in crate::mount) struct Opened {
    pub number: FileHandle,
    pub cache: Cache,
    /// Whether the mount must hear of each `close`, to save the file and tell how that went.
    pub is_writer: bool,
}

impl Mount {
    pub async fn open(&self, ino: INodeNo, flags: OFlags) -> Result<Opened> {
        if is_for_writing(flags) {
            self.prepare_to_write(ino).await?;
        } else {
            self.refresh_if_expired(ino).await?;
        }
        self.open_known(ino, flags).await
    }

    /// Creates a file here alone. The host gets it with its content, at the first save.
    pub async fn create(&self, at: Name<'_>, mode: u32, flags: OFlags) -> Result<(Entry, Opened)> {
        at.check_listable()?;
        let locked = self.lock_path(at.into(), Access::Look).await?;
        self.uri_to_change(&locked.path)?;
        let checks = try_join(
            self.find_latest(at, &locked.path),
            self.check_writable_in(at.parent, &locked.path),
        );
        let (existing, ()) = checks.await?;
        drop(locked);

        let ino = match existing {
            Some(_) if flags.contains(OFlags::EXCL) => return Err(refusal(Errno::EXIST)),
            Some(ino) => ino,
            None => self.add_new_file(at, mode)?,
        };
        let opened = self.open_known(ino, flags).await;
        let mut tree = self.tree.lock();
        if opened.is_err() && existing.is_none() {
            tree.unlink(at.parent, at.name);
        }
        let opened = opened?;
        Ok((Entry::hand_out(&mut tree, ino)?, opened))
    }

    /// Ends a handle, once the last descriptor and mapping of it have gone.
    pub async fn release(&self, number: FileHandle) {
        // It stays among the handles meanwhile, so that the mount's end waits for its save.
        if let Ok(handle) = self.handles.get(number) {
            self.close(&handle).await;
        }
        self.handles.remove(number);
    }

    /// Has the kernel hand over what programs have written to their mappings.
    pub async fn collect_mapped_writes(&self) {
        for handle in self.handles.writers() {
            // The kernel writes a changed page back before it drops it.
            self.kernel.invalidate(Invalidation::Content(handle.ino));
        }
        self.kernel.drain().await;
    }

    /// Saves all that is open, or keeps it in the spool.
    pub async fn close_all(&self) {
        let handles = self.handles.close();
        join_all(handles.iter().map(|handle| async {
            let mut state = handle.file.state.lock().await;
            self.save_for_good(handle.ino, &mut state).await;
            state.draft = None;
        }))
        .await;
    }

    pub fn is_open_for_writing(&self, ino: INodeNo) -> bool {
        let file = self.open_file_of(ino);
        file.is_some_and(|file| file.writers.load(Ordering::SeqCst) > 0)
    }

    pub(super) fn open_file_of(&self, ino: INodeNo) -> Option<Arc<OpenFile>> {
        self.tree.lock().node(ino).ok()?.open_file.upgrade()
    }

    /// Finds the very latest version of a file, on which writes will build, and checks that the
    /// host would take them.
    pub(super) async fn prepare_to_write(&self, ino: INodeNo) -> Result<()> {
        let (parent, path) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            if node.unsaved.is_some() || !node.has_name() {
                return Ok(());
            }
            (node.parent, tree.path(ino)?)
        };
        try_join(self.refresh(ino), self.check_writable_in(parent, &path)).await?;
        Ok(())
    }

    /// Returns a handle that the kernel does not know of yet. It must be [closed](Self::close).
    pub(super) fn new_handle(&self, ino: INodeNo, flags: OFlags) -> Result<Arc<Handle>> {
        let mut tree = self.tree.lock();
        let node = tree.node_mut(ino)?;
        if node.presence == Presence::Vanished || node.stat.kind != Kind::File {
            return Err(refusal(Errno::STALE));
        }
        let file = node.open_file.upgrade().unwrap_or_default();
        node.open_file = Arc::downgrade(&file);

        let is_writer = is_for_writing(flags) || node.presence == Presence::New;
        file.writers.fetch_add(is_writer.into(), Ordering::SeqCst);
        Ok(Arc::new(Handle {
            ino,
            file,
            is_writer,
            generation: node.generation,
            reading: ReadState::new(node.seam).into(),
        }))
    }

    pub(super) async fn close(&self, handle: &Handle) {
        if !handle.is_writer {
            return;
        }
        let mut state = handle.file.state.lock().await;
        if handle.file.writers.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.save_for_good(handle.ino, &mut state).await;
        }
    }

    /// Returns what is at a name that the kernel takes to be free. Somebody may have made it a
    /// moment ago, before a watch could tell.
    async fn find_latest(&self, at: Name<'_>, path: &Path) -> Result<Option<INodeNo>> {
        if self.tree.lock().is_just_found_missing(at.parent, at.name) {
            return Ok(None);
        }
        let (found, question) = self.fetch_stat(path).await?;
        self.tree.lock().record(at.parent, at.name, found, question)
    }

    fn add_new_file(&self, at: Name<'_>, mode: u32) -> Result<INodeNo> {
        let mut stat = Stat::of_kind(Kind::File);
        stat.size = Some(0);
        stat.executable = is_executable(mode);

        let mut tree = self.tree.lock();
        let ino = tree.add(at.parent, at.name, stat)?;
        tree.node_mut(ino)?.presence = Presence::New;
        Ok(ino)
    }

    async fn open_known(&self, ino: INodeNo, flags: OFlags) -> Result<Opened> {
        let handle = self.new_handle(ino, flags)?;
        let prepared = if handle.is_writer {
            self.begin_writing(&handle, flags).await
        } else {
            Ok(())
        };
        let cache = match prepared {
            Ok(()) => self.choose_cache(&handle).await,
            Err(error) => Err(error),
        };
        match cache {
            Ok(cache) => Ok(Opened {
                cache,
                is_writer: handle.is_writer,
                number: self.handles.insert(handle),
            }),
            Err(error) => {
                self.close(&handle).await;
                Err(error)
            }
        }
    }

    async fn choose_cache(&self, handle: &Handle) -> Result<Cache> {
        let cache = {
            let mut tree = self.tree.lock();
            let node = tree.node_mut(handle.ino)?;
            if node.unsaved.is_none() && !node.stat.is_cacheable() {
                Cache::Bypass
            } else if std::mem::replace(&mut node.is_cached, true) {
                Cache::Keep
            } else {
                Cache::Drop
            }
        };
        if cache == Cache::Bypass && !handle.is_writer {
            self.measure(handle).await?;
        }
        // The kernel reads up to the size that it has, which may be that of the version before.
        if cache == Cache::Bypass || (cache == Cache::Drop && handle.generation > 0) {
            self.kernel.invalidate_attributes_now(handle.ino);
        }
        Ok(cache)
    }

    /// Checks a write at `path`, whose directory is `parent`. Unless rules by path could tell its
    /// files apart, one answer serves for all of them.
    async fn check_writable_in(&self, parent: INodeNo, path: &Path) -> Result<()> {
        if self.tree.lock().directory(parent)?.is_known_writable {
            return Ok(());
        }
        self.check_writable(path).await?;
        let has_rules = self
            .host
            .remote()
            .await?
            .has_path_rules(&self.uri_at(path)?);
        self.tree.lock().directory_mut(parent)?.is_known_writable = !has_rules;
        Ok(())
    }
}

fn is_for_writing(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}
