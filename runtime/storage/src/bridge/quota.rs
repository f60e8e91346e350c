//! Keeps a folder of the store, such as a Home, within its quota.
//!
//! Counting a folder means listing all of it, which is too slow to do for each write. Its usage is
//! therefore estimated as the last count, plus what was written since, plus what is reserved for
//! writes under way. A failed write is added like any other and a delete subtracts nothing, so this
//! daemon's own changes only ever make the estimate too high. Before a write is refused on an
//! estimate that may be out of date, the folder is counted again.
//!
//! # Locks
//!
//! The map of accounts is locked alone. An account's `count_lock` is held for the whole of a count,
//! and its `usage` is taken briefly inside that. A [`Room`] locks its `unspent` and then the
//! account's `usage`. Only `count_lock` is held across an await.

use std::collections::{HashMap, HashSet};
use std::ops::{Add, AddAssign, SubAssign};
use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;

use super::objects::{Objects, Stored, add_ancestors};

/// The most files and folders under one quota. Empty ones take room too, and a count lists them
/// all.
pub(super) const MAX_NAMES: u64 = 1_000_000;

/// How long a count is trusted although other daemons may write. After that, the next write starts
/// a new one in the background.
const MAX_COUNT_AGE: Duration = Duration::from_secs(60);

/// How long a count is good enough to refuse a write, unless this daemon may have freed something.
/// It keeps a caller who retries from causing one count after another.
const MAX_COUNT_AGE_TO_REFUSE: Duration = Duration::from_secs(2);

/// The quota of one folder.
#[derive(Clone)]
pub(super) struct Cap {
    /// Everything in this folder of the store counts.
    pub folder: String,
    pub limit: Size,
    /// The config key that sets the limit, which a refusal names.
    pub key: &'static str,
}

/// An amount of the two things that a quota limits.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub bytes: u64,
    /// The number of files and folders.
    pub names: u64,
}

impl Amount {
    const MAX: Self = Self {
        bytes: u64::MAX,
        names: u64::MAX,
    };

    /// Returns what `objects` and the folders above them take up.
    fn of_objects(objects: &[Stored]) -> Self {
        let mut folders = HashSet::new();
        let mut bytes = 0;
        for object in objects {
            add_ancestors(&mut folders, &object.key);
            bytes += object.size;
        }
        Self {
            bytes,
            names: (objects.len() + folders.len()) as u64,
        }
    }

    /// Returns this amount with each of its parts cut down to that of `limit`.
    fn at_most(self, limit: Self) -> Self {
        Self {
            bytes: self.bytes.min(limit.bytes),
            names: self.names.min(limit.names),
        }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.names += other.names;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.bytes -= other.bytes;
        self.names -= other.names;
    }
}

/// The usage of every folder that this daemon has changed.
#[derive(Default)]
pub(super) struct Quotas {
    /// The key is [`Cap::folder`].
    accounts: Mutex<HashMap<String, Arc<Account>>>,
}

impl Quotas {
    /// Records that something in the folder was removed, so that it is counted before a refusal.
    pub fn note_freed(&self, cap: &Cap) {
        self.account(cap).usage.lock().may_have_shrunk = true;
    }

    /// Reserves room for the folder to grow by `growth`, or refuses.
    ///
    /// A write that adds nothing passes even over the limit.
    pub async fn reserve(
        &self,
        objects: &Arc<dyn Objects>,
        cap: &Cap,
        growth: Amount,
    ) -> Result<Room> {
        let account = self.account(cap);
        if growth.bytes > 0 || growth.names > 0 {
            account.reserve(objects, cap, growth).await?;
        }
        Ok(Room {
            account,
            unspent: Mutex::new(growth),
        })
    }

    fn account(&self, cap: &Cap) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        accounts.entry(cap.folder.clone()).or_default().clone()
    }
}

/// The room that is reserved for writes under way.
///
/// Dropping it counts all that is left as written, whether or not the writes were stored.
pub(super) struct Room {
    account: Arc<Account>,
    unspent: Mutex<Amount>,
}

impl Room {
    /// Counts one of many files as written.
    ///
    /// A count during a long copy would otherwise find the file both in the store and reserved.
    pub fn spend(&self, bytes: u64) {
        self.mark_written(Amount { bytes, names: 1 });
    }

    /// Moves `amount`, or as much of it as is left, from reserved to written.
    fn mark_written(&self, amount: Amount) {
        let mut unspent = self.unspent.lock();
        let spent = amount.at_most(*unspent);
        *unspent -= spent;

        let mut usage = self.account.usage.lock();
        usage.reserved -= spent;
        usage.written += spent;
        // The write may have failed, or have replaced something larger.
        usage.may_have_shrunk = true;
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.mark_written(Amount::MAX);
    }
}

/// What this daemon knows of one folder.
#[derive(Default)]
struct Account {
    usage: Mutex<Usage>,
    /// It lets only one count run at a time.
    count_lock: Arc<tokio::sync::Mutex<()>>,
}

/// The parts of the estimate of a folder's usage.
#[derive(Default)]
struct Usage {
    /// What the last count found.
    counted: Amount,
    /// When the last count ended, if there has been one.
    counted_at: Option<Instant>,
    /// What has been written since the last count began.
    written: Amount,
    /// What the open [`Room`]s have yet to spend.
    reserved: Amount,
    /// Whether a change since the last count began may have left the estimate too high.
    may_have_shrunk: bool,
}

impl Account {
    /// Adds `growth` to what is reserved. It waits for a count only where the estimate cannot
    /// admit the write.
    async fn reserve(
        self: &Arc<Self>,
        objects: &Arc<dyn Objects>,
        cap: &Cap,
        growth: Amount,
    ) -> Result<()> {
        if let Some(age) = self.count_age()
            && self.try_reserve(cap, growth).is_ok()
        {
            if age > MAX_COUNT_AGE
                && let Ok(guard) = self.count_lock.clone().try_lock_owned()
            {
                self.spawn_count(guard, objects, cap);
            }
            return Ok(());
        }

        // Another count may end during the wait for the lock, so the estimate is tried again.
        let guard = self.count_lock.clone().lock_owned().await;
        if let Some(age) = self.count_age() {
            let Err(refusal) = self.try_reserve(cap, growth) else {
                return Ok(());
            };
            let is_outdated = age > MAX_COUNT_AGE_TO_REFUSE || self.usage.lock().may_have_shrunk;
            if !is_outdated {
                return Err(refusal);
            }
        }

        let count = self.spawn_count(guard, objects, cap);
        count.await.map_err(Error::from_source)??;
        self.try_reserve(cap, growth)
    }

    /// Adds `growth` to what is reserved if the estimate has room for it.
    fn try_reserve(&self, cap: &Cap, growth: Amount) -> Result<()> {
        let mut usage = self.usage.lock();
        let total = usage.counted + usage.written + usage.reserved + growth;
        if total.bytes > cap.limit.0 || total.names > MAX_NAMES {
            let message = format!(
                "there is no room: the quota is {} ({}) and {MAX_NAMES} files and folders",
                cap.limit, cap.key
            );
            return Err(Error::failed(message).with_reason(Reason::OverQuota));
        }

        usage.reserved += growth;
        Ok(())
    }

    /// Returns the time since the last count, or `None` if there has been none.
    fn count_age(&self) -> Option<Duration> {
        let counted_at = self.usage.lock().counted_at?;
        Some(counted_at.elapsed())
    }

    /// Counts the folder, and holds `guard` of `count_lock` until that is done.
    ///
    /// It runs in a task of its own, since a large Home takes longer to count than a guest's call
    /// may last.
    fn spawn_count(
        self: &Arc<Self>,
        guard: OwnedMutexGuard<()>,
        objects: &Arc<dyn Objects>,
        cap: &Cap,
    ) -> JoinHandle<Result<()>> {
        let account = self.clone();
        let objects = objects.clone();
        let folder = cap.folder.clone();
        tokio::spawn(async move {
            let _guard = guard;
            account.count(&*objects, &folder).await
        })
    }

    async fn count(&self, objects: &dyn Objects, folder: &str) -> Result<()> {
        let written_before = {
            let mut usage = self.usage.lock();
            usage.may_have_shrunk = false;
            usage.written
        };

        let recursive = true;
        let listing = objects.list(folder, recursive, MAX_NAMES as usize).await?;
        let counted = blocking(move || Ok(Amount::of_objects(&listing.objects))).await?;

        let mut usage = self.usage.lock();
        usage.counted = counted;
        usage.counted_at = Some(Instant::now());
        // What was written during the listing may be missing from it, so that part is kept.
        usage.written -= written_before;
        Ok(())
    }
}
