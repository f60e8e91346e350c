//! Watches on single files. A write through another hard link is told only to the directory of
//! that link, and to whoever watches the file itself.

use std::collections::HashMap;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;
use tokio_util::task::AbortOnDropHandle;

use super::kernel::{FsEvent, Listener, Seen};

/// One inotify instance for all such watches, which lives only while there are any.
#[derive(Default)]
pub(super) struct InodeWatcher(Mutex<Weak<Instance>>);

struct Instance {
    shared: Arc<Shared>,
    _reader: AbortOnDropHandle<()>,
}

struct Shared {
    /// It is no pipe, but it is waited for and read as one is.
    inotify: Receiver,
    /// By the kernel's number for the watch, which is the same for every name of one file.
    listeners: Mutex<HashMap<i32, Vec<(Listener, PathBuf)>>>,
}

/// It ends when this is dropped.
pub(super) struct InodeWatch {
    instance: Arc<Instance>,
    number: i32,
    listener: Listener,
}

impl InodeWatcher {
    /// Tells `listener` that `path` was touched whenever `file` is written.
    pub fn watch(
        &self,
        file: &File,
        path: PathBuf,
        listener: Listener,
    ) -> std::io::Result<InodeWatch> {
        let instance = self.instance()?;
        let mut listeners = instance.shared.listeners.lock();
        let same_file = format!("/proc/self/fd/{}", file.as_raw_fd());
        let number = inotify::add_watch(&instance.shared.inotify, same_file, WatchFlags::MODIFY)?;
        listeners
            .entry(number)
            .or_default()
            .push((listener.clone(), path));
        drop(listeners);
        Ok(InodeWatch {
            instance,
            number,
            listener,
        })
    }

    fn instance(&self) -> std::io::Result<Arc<Instance>> {
        let mut current = self.0.lock();
        if let Some(instance) = current.upgrade() {
            return Ok(instance);
        }
        let inotify = Receiver::from_owned_fd_unchecked(inotify::init(
            CreateFlags::CLOEXEC | CreateFlags::NONBLOCK,
        )?)?;
        let shared = Arc::new(Shared {
            inotify,
            listeners: Mutex::default(),
        });
        let reader = AbortOnDropHandle::new(tokio::spawn(shared.clone().deliver_events()));
        let instance = Arc::new(Instance {
            shared,
            _reader: reader,
        });
        *current = Arc::downgrade(&instance);
        Ok(instance)
    }
}

impl Shared {
    async fn deliver_events(self: Arc<Self>) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while self.inotify.readable().await.is_ok() {
            tokio::task::consume_budget().await;
            let Ok((number, what)) = self
                .inotify
                .try_io(|| Ok(events.next().map(|event| (event.wd(), event.events()))?))
            else {
                continue;
            };
            let listeners = self.listeners.lock();
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                listeners.values().flatten().for_each(touch);
            } else if what.contains(ReadFlags::MODIFY) {
                listeners.get(&number).into_iter().flatten().for_each(touch);
            }
        }
    }
}

fn touch((listener, path): &(Listener, PathBuf)) {
    listener.push(
        FsEvent {
            path: path.clone(),
            what: Seen::Touched,
        },
        path.as_os_str().len(),
    );
}

impl Drop for InodeWatch {
    fn drop(&mut self) {
        let shared = &self.instance.shared;
        let mut all = shared.listeners.lock();
        let Some(listeners) = all.get_mut(&self.number) else {
            return;
        };
        listeners.retain(|(other, _)| !Arc::ptr_eq(other, &self.listener));
        if listeners.is_empty() {
            all.remove(&self.number);
            // The kernel has already dropped its watch on a file that is gone.
            let _ = inotify::remove_watch(&shared.inotify, self.number);
        }
    }
}
