//! Stores the small objects of many concurrent writers together.
//!
//! A write by itself takes a thread and two syncs, one for its content and one for its name. Those
//! cost far more than a small object's bytes. So when many writers are at work, they join a queue.
//! One thread takes a *batch* from it, writes all the drafts, syncs the filesystem, renames all
//! the drafts, and syncs again. Only then is any of them answered.
//!
//! A batch never waits for a lock, since it holds those of its other objects. A write that it
//! cannot finish at once is handed back, and its writer then stores it alone.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::disk_sync::DiskSync;
use super::draft::Draft;
use super::error::{DiskError, DiskResult};
use super::object_file::ObjectFile;
use super::write::{Renamed, WholeWrite, rename_into_place};

/// With fewer writers than this, their own syncs are quicker than a batch.
const MIN_WRITERS: usize = 8;

/// The largest object in a batch. Its writer would gain little, and keep the others waiting.
const MAX_OBJECT_BYTES: usize = 256 * 1024;

/// The most writes in a batch. Each keeps up to two files open.
const MAX_BATCH: usize = 128;

/// The most writes in the queue. Any other goes alone, so nobody waits for many batches.
const MAX_WAITING: usize = 2 * MAX_BATCH;

/// The small writes of one store.
pub(super) struct GroupCommit {
    root: Arc<Path>,
    /// It is `None` on a filesystem where every write must sync by itself.
    disk: Option<DiskSync>,
    /// Whether a sync has failed. The next could then succeed although a file was not written.
    has_failed: AtomicBool,
    /// The number of writes under way, in a batch or alone.
    writers: AtomicUsize,
    queue: Mutex<Queue>,
}

// Each field changes in one step, so a panic cannot leave one half updated.
impl RefUnwindSafe for GroupCommit {}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Member>,
    /// Whether a thread is taking batches, and so will find whatever is added.
    is_served: bool,
}

/// A write that has joined the queue.
struct Member {
    write: Arc<WholeWrite>,
    /// It gets the new version. To drop it hands the write back.
    answer: oneshot::Sender<Result<String>>,
}

/// A member whose draft has been written.
struct Drafted {
    member: Member,
    draft: Draft,
    version: String,
}

/// Counts as a writer until it is dropped.
struct Writer<'a>(&'a AtomicUsize);

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl GroupCommit {
    pub fn new(root: Arc<Path>) -> Self {
        Self {
            disk: DiskSync::open(&root),
            root,
            has_failed: AtomicBool::new(false),
            writers: AtomicUsize::new(0),
            queue: Mutex::default(),
        }
    }

    /// Durably stores an object, in a batch or else alone, and returns its new version.
    pub async fn store(self: &Arc<Self>, write: WholeWrite) -> Result<String> {
        self.writers.fetch_add(1, Relaxed);
        let _writer = Writer(&self.writers);

        let write = Arc::new(write);
        if let Some(answer) = self.join(&write)
            && let Ok(outcome) = answer.await
        {
            return outcome;
        }
        let root = self.root.clone();
        blocking(move || Ok(write.store_alone(&root)?)).await
    }

    /// Adds a write to the queue, unless it is better off alone.
    fn join(
        self: &Arc<Self>,
        write: &Arc<WholeWrite>,
    ) -> Option<oneshot::Receiver<Result<String>>> {
        if self.trusted_disk().is_none() || write.data.len() > MAX_OBJECT_BYTES {
            return None;
        }
        let mut queue = self.queue.lock();
        let is_crowded = queue.is_served || self.writers.load(Relaxed) >= MIN_WRITERS;
        if !is_crowded || queue.waiting.len() >= MAX_WAITING {
            return None;
        }

        let (answer, receiver) = oneshot::channel();
        let write = write.clone();
        queue.waiting.push_back(Member { write, answer });
        if !queue.is_served {
            queue.is_served = true;
            let this = self.clone();
            tokio::task::spawn_blocking(move || this.serve());
        }
        Some(receiver)
    }

    fn trusted_disk(&self) -> Option<&DiskSync> {
        self.disk
            .as_ref()
            .filter(|_| !self.has_failed.load(Relaxed))
    }

    /// Commits batches until the queue is empty.
    fn serve(&self) {
        loop {
            let mut queue = self.queue.lock();
            let count = queue.waiting.len().min(MAX_BATCH);
            if count == 0 {
                queue.is_served = false;
                return;
            }
            let batch = queue.waiting.drain(..count).collect();
            drop(queue);

            if let Some(disk) = self.trusted_disk()
                && disk.would_be_quick()
            {
                self.commit(disk, batch);
            }
        }
    }

    fn commit(&self, disk: &DiskSync, batch: Vec<Member>) {
        let drafted: Vec<Drafted> = batch
            .into_iter()
            .filter_map(|member| self.write_draft(member))
            .collect();
        if drafted.is_empty() || !self.sync(disk) {
            return;
        }

        let renamed: Vec<(Drafted, Renamed)> = drafted.into_iter().filter_map(rename).collect();
        let is_synced = self.sync(disk);
        for (drafted, renamed) in renamed {
            // These writes can be seen already, so they cannot be handed back.
            let synced = if is_synced { Ok(()) } else { renamed.sync() };
            drop(renamed);
            drop(drafted.draft);

            let outcome = synced.map_err(|error| Error::from(DiskError::Io(error)));
            let _ = drafted
                .member
                .answer
                .send(outcome.map(|()| drafted.version));
        }
    }

    fn write_draft(&self, member: Member) -> Option<Drafted> {
        match member.write.write_draft(&self.root) {
            Ok((draft, version)) => Some(Drafted {
                member,
                draft,
                version,
            }),
            Err(error) => member.fail(error),
        }
    }

    /// Returns whether all changes so far are durable.
    fn sync(&self, disk: &DiskSync) -> bool {
        let Err(error) = disk.sync() else {
            return true;
        };
        tracing::warn!("the disk of Homes failed a sync, so each write syncs by itself: {error}");
        self.has_failed.store(true, Relaxed);
        false
    }
}

fn rename(mut drafted: Drafted) -> Option<(Drafted, Renamed)> {
    let WholeWrite {
        path, condition, ..
    } = &*drafted.member.write;
    let outcome: DiskResult<Renamed> = rename_into_place(
        &mut drafted.draft,
        path,
        condition,
        ObjectFile::try_open_locked,
    );

    match outcome {
        Ok(renamed) => Some((drafted, renamed)),
        Err(DiskError::Io(error)) if error.kind() == ErrorKind::WouldBlock => None,
        Err(error) => {
            // The draft is removed before its writer hears of the failure.
            drop(drafted.draft);
            drafted.member.fail(error)
        }
    }
}

impl Member {
    /// Answers with `error`, and returns `None` since the member leaves its batch.
    fn fail<T>(self, error: DiskError) -> Option<T> {
        let _ = self.answer.send(Err(error.into()));
        None
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use alcove_core::resource::{Condition, ErrorKind};
    use futures_util::future::join_all;
    use tempfile::TempDir;

    use super::*;
    use crate::bridge::DirStore;
    use crate::bridge::objects::NewObject;

    const WRITERS: usize = 3 * MAX_BATCH;

    fn new_store() -> (TempDir, DirStore) {
        let directory = tempfile::tempdir().unwrap();
        let store = DirStore::open(directory.path()).unwrap();
        (directory, store)
    }

    fn write_of(store: &DirStore, key: &str, text: &str, condition: Condition) -> WholeWrite {
        WholeWrite {
            path: store.root.join(key),
            data: text.to_owned().into(),
            object: NewObject::default(),
            condition,
        }
    }

    fn draft_count(store: &DirStore) -> usize {
        fs::read_dir(store.root.join(".drafts")).unwrap().count()
    }

    #[tokio::test]
    async fn each_of_many_writers_gets_its_own_object_and_version() {
        let (_directory, store) = new_store();
        let key = |index: usize| format!("folder-{}/{index}", index % 7);
        let writes = (0..WRITERS).map(|index| {
            let write = write_of(&store, &key(index), &index.to_string(), Condition::Absent);
            store.group_commit.store(write)
        });

        for (index, version) in join_all(writes).await.into_iter().enumerate() {
            let stored = ObjectFile::open(&store.root.join(key(index)));
            let stored = stored.unwrap().unwrap().read().unwrap();
            assert_eq!(stored.data, index.to_string().as_bytes());
            assert_eq!(stored.version, version.unwrap());
        }
        assert_eq!(draft_count(&store), 0);
    }

    #[tokio::test]
    async fn of_many_writers_who_create_one_object_one_wins() {
        let (_directory, store) = new_store();
        let writes = (0..WRITERS).map(|index| {
            let write = write_of(&store, "a", &index.to_string(), Condition::Absent);
            store.group_commit.store(write)
        });

        let outcomes = join_all(writes).await;
        let winner = fs::read_to_string(store.root.join("a")).unwrap();
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let expected = (index.to_string() != winner).then_some(ErrorKind::Exists);
            assert_eq!(outcome.err().map(|error| error.kind()), expected);
        }
        assert_eq!(draft_count(&store), 0);
    }

    #[tokio::test]
    async fn an_object_that_another_daemon_has_locked_holds_up_no_other() {
        let (_directory, store) = new_store();
        let locked = File::create(store.root.join("locked")).unwrap();
        locked.lock().unwrap();

        let store_at = |key: String| {
            let write = write_of(&store, &key, "new", Condition::Any);
            store.group_commit.store(write)
        };
        let early = join_all((0..MIN_WRITERS).map(|index| store_at(format!("early-{index}"))));
        let blocked = store_at("locked".to_owned());
        let late = async {
            let late = (0..MIN_WRITERS).map(|index| store_at(format!("late-{index}")));
            assert!(join_all(late).await.iter().all(Result::is_ok));
            assert_eq!(fs::read(store.root.join("locked")).unwrap(), b"");
            locked.unlock().unwrap();
        };

        let (_, blocked, ()) = tokio::join!(early, blocked, late);
        blocked.unwrap();
        assert_eq!(fs::read(store.root.join("locked")).unwrap(), b"new");
    }
}
