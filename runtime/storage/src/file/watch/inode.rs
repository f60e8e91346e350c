//! Watches on single files.
//!
//! A write through another hard link is reported only to the directory of that link, and to whoever
//! watches the file itself. So a watch whose root is a file needs a kernel watch on its inode.
//!
//! # Why this does not use `notify`
//!
//! The watch must be on the very file that was opened and checked, and inotify takes only paths. So
//! it is added by the path `/proc/self/fd/N`, and the descriptor is closed straight afterwards.
//!
//! `notify` 9 knows a watch only by the path that it was added with, and adding that path again
//! moves the watch to whatever file the path then names. The kernel reuses the number of a closed
//! descriptor, so the next file to be opened as `N` would silently end the earlier watch. To
//! prevent that, each watch would have to keep its descriptor open. That costs a descriptor for
//! each watched file, and keeps its filesystem from being unmounted. Here a watch is known by the
//! kernel's own watch descriptor instead, which does neither.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;
use tokio_util::task::AbortOnDropHandle;

use super::event::{FsEventKind, Listener, send_event};

/// The size of the buffer that one system call fills with events.
const EVENT_BUFFER_BYTES: usize = 4096;

/// The kernel's number for a watch, which is the same for every name of one file.
type WatchDescriptor = i32;

/// Makes watches on single files. They share one inotify instance, which lives only while there
/// are any.
#[derive(Default)]
pub(super) struct InodeWatcher {
    instance: Mutex<Weak<Instance>>,
}

/// An inotify instance and the task that reads it.
struct Instance {
    shared: Arc<Shared>,
    _reader: AbortOnDropHandle<()>,
}

/// What the watches of an instance share with its reader.
struct Shared {
    /// This is no pipe, but Tokio can wait for it as it does for one.
    inotify: Receiver,
    /// The lock is held while a kernel watch is added or removed. Otherwise the last subscriber of
    /// a file could remove the watch that a new one has just been given.
    subscribers: Mutex<HashMap<WatchDescriptor, Vec<Subscriber>>>,
}

/// A listener, and the path by which it knows the watched file.
struct Subscriber {
    listener: Listener,
    path: PathBuf,
}

/// One listener's watch on one file, which ends when this is dropped.
pub(super) struct InodeWatch {
    instance: Arc<Instance>,
    descriptor: WatchDescriptor,
    listener: Listener,
}

impl InodeWatcher {
    /// Tells `listener` that `path` was modified whenever `file` is written.
    pub fn watch(&self, file: &File, path: PathBuf, listener: Listener) -> io::Result<InodeWatch> {
        let instance = self.instance()?;
        let subscriber = Subscriber {
            listener: listener.clone(),
            path,
        };
        let descriptor = instance.shared.subscribe(file, subscriber)?;

        Ok(InodeWatch {
            instance,
            descriptor,
            listener,
        })
    }

    /// Returns the running instance, or starts one.
    fn instance(&self) -> io::Result<Arc<Instance>> {
        let mut current = self.instance.lock();
        if let Some(instance) = current.upgrade() {
            return Ok(instance);
        }

        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let shared = Arc::new(Shared {
            inotify: Receiver::from_owned_fd_unchecked(inotify)?,
            subscribers: Mutex::default(),
        });
        let reader = tokio::spawn(shared.clone().read_events());

        let instance = Arc::new(Instance {
            shared,
            _reader: AbortOnDropHandle::new(reader),
        });
        *current = Arc::downgrade(&instance);
        Ok(instance)
    }
}

impl Shared {
    fn subscribe(&self, file: &File, subscriber: Subscriber) -> io::Result<WatchDescriptor> {
        let mut subscribers = self.subscribers.lock();
        let proc_path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let descriptor = inotify::add_watch(&self.inotify, proc_path, WatchFlags::MODIFY)?;

        subscribers.entry(descriptor).or_default().push(subscriber);
        Ok(descriptor)
    }

    /// Removes a subscriber. The kernel's watch ends with the last one.
    fn unsubscribe(&self, descriptor: WatchDescriptor, listener: &Listener) {
        let mut subscribers = self.subscribers.lock();
        let Some(of_file) = subscribers.get_mut(&descriptor) else {
            return;
        };

        of_file.retain(|subscriber| !Arc::ptr_eq(&subscriber.listener, listener));
        if of_file.is_empty() {
            subscribers.remove(&descriptor);
            // This fails if the file is gone, since the kernel has then dropped the watch itself.
            let _ = inotify::remove_watch(&self.inotify, descriptor);
        }
    }

    /// Delivers the kernel's events until the task is aborted.
    async fn read_events(self: Arc<Self>) {
        let mut buffer = [MaybeUninit::uninit(); EVENT_BUFFER_BYTES];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);

        while self.inotify.readable().await.is_ok() {
            // A steady stream of events must not keep other tasks from running.
            tokio::task::consume_budget().await;

            let next = self.inotify.try_io(|| {
                let event = events.next()?;
                Ok((event.wd(), event.events()))
            });
            if let Ok((descriptor, flags)) = next {
                self.deliver(descriptor, flags);
            }
        }
    }

    fn deliver(&self, descriptor: WatchDescriptor, flags: ReadFlags) {
        let subscribers = self.subscribers.lock();

        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            // The kernel has dropped events, so any of the files may have been written.
            for subscriber in subscribers.values().flatten() {
                subscriber.report_write();
            }
        } else if flags.contains(ReadFlags::MODIFY)
            && let Some(of_file) = subscribers.get(&descriptor)
        {
            for subscriber in of_file {
                subscriber.report_write();
            }
        }
    }
}

impl Subscriber {
    fn report_write(&self) {
        send_event(&self.listener, &self.path, FsEventKind::Modified);
    }
}

impl Drop for InodeWatch {
    fn drop(&mut self) {
        let shared = &self.instance.shared;
        shared.unsubscribe(self.descriptor, &self.listener);
    }
}
