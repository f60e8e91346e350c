//! Keeps what is overwritten or deleted in a Home, for a time.
//!
//! **Origins.** Each write marks its object with an [`Origin`]: when, by whom, and whether the file
//! is new. So a new file costs the history nothing.
//!
//! **Entries.** Just before a version is replaced or deleted, it is kept as the object
//! `alcove-history/<owner>/<path>/<name>`. The name has all that is known of it ([`Entry`]), so a
//! listing is enough to tell what a folder held at any time. The change then depends on the very
//! version that was kept. If it fails, the entry is removed. After a crash it stays, so a version
//! may have two entries, or have one and still be current.
//!
//! **Moves.** A move destroys nothing at its source, so that entry only says where the version
//! went, and which origin it got there.
//!
//! No entry goes before its time, but by the operator's purge. So a change that finds the history
//! full is refused (`cap`).

mod cap;
mod entry;
pub(super) mod fuzz;
mod keep;
mod look_up;
mod origin;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use alcove_core::text::printable;
use parking_lot::Mutex;

use self::cap::Account;
pub(super) use self::cap::{Meter, Standing};
pub(super) use self::entry::{End, Entry};
pub(super) use self::keep::{Kept, Recorder, has_changed_nothing};
pub(super) use self::origin::{Author, Moment, Origin};
use super::concurrently::{at_once, process_concurrently};
use super::objects::{Backend, Depth, join};

/// The folder, at the top of the store, that holds every owner's history.
const HISTORY_FOLDER: &str = "alcove-history";

/// A listing of entries stops after this many. It is well above what the cap lets in.
const MAX_LISTED: usize = 5_000_000;

/// The history is pruned this many times in the time that it is kept for, within these bounds.
const PRUNES_PER_RETENTION: u32 = 10;
const MIN_PRUNE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PRUNE_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// The history of every Home in one store.
pub(super) struct History {
    backend: Arc<dyn Backend>,
    /// How long an entry is kept. While it is not set, none is made.
    retention: OnceLock<Duration>,
    /// How full each owner's history is. It is locked alone.
    accounts: Mutex<HashMap<String, Arc<Account>>>,
}

impl History {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            backend,
            retention: OnceLock::new(),
            accounts: Mutex::default(),
        })
    }

    /// Turns the history on, and starts to prune it.
    pub async fn start(self: &Arc<Self>, retention: Duration) -> Result<()> {
        self.backend.check_origins().await?;
        if self.retention.set(retention).is_err() {
            return Err(Error::invalid("the history is on already"));
        }

        let interval = retention / PRUNES_PER_RETENTION;
        let interval = interval.clamp(MIN_PRUNE_INTERVAL, MAX_PRUNE_INTERVAL);
        tokio::spawn(prune_periodically(Arc::downgrade(self), interval));
        Ok(())
    }

    pub fn retention(&self) -> Option<Duration> {
        self.retention.get().copied()
    }

    /// Returns the time at or before which an entry has expired.
    pub fn horizon(&self) -> Moment {
        Moment::now().before(self.retention().unwrap_or(Duration::MAX))
    }

    /// Whether the store holds any entry of `owner`.
    pub async fn has_any_of(&self, owner: &str) -> Result<bool> {
        let root = root_of(owner);
        Ok(self.backend.list(&root, Depth::Recursive, 1).await?.len() > 0)
    }

    /// Returns the entries of the file at `path`, and with `Recursive` those below it too. They are
    /// in no order, and some may have expired.
    pub async fn entries(&self, owner: &str, path: &str, depth: Depth) -> Result<Vec<Entry>> {
        let root = root_of(owner);
        let folder = entry::folder_of(&root, path);
        let listing = match self.backend.list(&folder, depth, MAX_LISTED).await {
            // Nothing can have been kept of such a path.
            Err(error) if error.reason() == Some(Reason::NameTooLong) => return Ok(Vec::new()),
            listing => listing?,
        };

        blocking(move || {
            let objects = listing.objects.into_iter();
            Ok(objects.filter_map(|it| Entry::parse(&root, it)).collect())
        })
        .await
    }

    /// Removes entries of `owner` for good.
    pub async fn purge(&self, owner: &str, entries: &[Entry]) -> Result<()> {
        let removed = self.remove(entries).await;
        self.account(owner).note_freed();
        removed
    }

    async fn remove(&self, entries: &[Entry]) -> Result<()> {
        let backend = &*self.backend;
        let remove = async |entry: &Entry| backend.delete(entry.key(), None).await;
        process_concurrently(entries, at_once(backend), remove).await
    }

    async fn prune(self: &Arc<Self>) -> Result<()> {
        let listing = self
            .backend
            .list(HISTORY_FOLDER, Depth::Children, MAX_LISTED);
        let mut outcome = Ok(());
        for folder in listing.await?.folders {
            if let Some((_, owner)) = folder.split_once('/') {
                // A fault in one owner's history must not keep the others' from being pruned.
                outcome = outcome.and(self.prune_owner(owner).await);
            }
        }
        outcome
    }

    async fn prune_owner(self: &Arc<Self>, owner: &str) -> Result<()> {
        let expired = self.account(owner).count_now(self, owner).await?;
        self.remove(&expired).await
    }

    fn account(&self, owner: &str) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        accounts.entry(owner.to_owned()).or_default().clone()
    }
}

/// Removes the entries that have expired, from now until the history is dropped.
async fn prune_periodically(history: Weak<History>, interval: Duration) {
    while let Some(history) = history.upgrade() {
        if let Err(error) = history.prune().await {
            let cause = error.to_string();
            tracing::warn!("cannot prune the history: {}", printable(&cause));
        }
        drop(history);
        tokio::time::sleep(interval).await;
    }
}

pub(super) fn is_in_history(key: &str) -> bool {
    key.split('/').next() == Some(HISTORY_FOLDER)
}

/// Returns the key of the folder that holds the history of `owner`.
fn root_of(owner: &str) -> String {
    join(HISTORY_FOLDER, owner)
}
