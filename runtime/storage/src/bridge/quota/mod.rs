//! Keeps a folder of the store, such as a Home, within its quota.
//!
//! Counting a folder means listing all of it, which is too slow to do for each write. Its usage is
//! therefore estimated as the last count, plus what was written since, plus what is reserved for
//! writes under way. A failed write is added like any other and a delete subtracts nothing, so this
//! daemon's own changes only ever make the estimate too high. Before a write is refused on an
//! estimate that may be out of date, the folder is counted again.
//!
//! An upload that replaces a file reserves only the difference in size. The rest is its *overlap*,
//! which the store holds twice until the commit. The overlaps together have the same limit again.
//!
//! # Locks
//!
//! The map of accounts is locked alone. An account's `count_lock` is held for the whole of a count,
//! and its `usage` is taken briefly inside that. A [`QuotaReservation`] locks its `unspent` and
//! then the account's `usage`. Only `count_lock` is held across an await.

mod account;

use std::collections::{HashMap, HashSet};
use std::mem;
use std::ops::{Add, AddAssign, SubAssign};
use std::sync::Arc;

use alcove_core::resource::{CHUNK_BYTES, Result, Space};
use alcove_core::units::Size;
use parking_lot::Mutex;

use self::account::{Account, Admission};
use super::objects::{Backend, ObjectInfo, add_ancestors};

/// The most files and folders under one quota. Empty ones take room too, and a count lists them
/// all.
pub(super) const MAX_NAMES: u64 = 1_000_000;

/// The quota of one folder.
#[derive(Clone)]
pub(super) struct Quota {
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
    fn of_objects(objects: &[ObjectInfo]) -> Self {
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
        // An upload may announce any size.
        self.bytes = self.bytes.saturating_add(other.bytes);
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
    /// The key is [`Quota::folder`].
    accounts: Mutex<HashMap<String, Arc<Account>>>,
}

impl Quotas {
    /// Records that something in the folder was removed, so that it is counted before a refusal.
    pub fn note_freed(&self, quota: &Quota) {
        self.account(quota).note_freed();
    }

    /// Reserves room for the folder to grow by `growth`, or refuses.
    ///
    /// A write that adds nothing passes even over the limit.
    pub async fn reserve(
        &self,
        backend: &Arc<dyn Backend>,
        quota: Quota,
        growth: Amount,
    ) -> Result<QuotaReservation> {
        let mut room = self.room(backend, quota);
        room.grow_to(growth).await?;
        Ok(room.take_reservation())
    }

    /// Returns an empty room in the folder, for a write whose size is not known yet.
    pub fn room(&self, backend: &Arc<dyn Backend>, quota: Quota) -> Room {
        Room {
            account: self.account(&quota),
            backend: backend.clone(),
            quota,
            held: Amount::default(),
            overlap: 0,
        }
    }

    /// Returns how much of the quota is used, and how much is left.
    pub async fn space(&self, backend: &Arc<dyn Backend>, quota: &Quota) -> Result<Space> {
        self.account(quota).space(backend, quota).await
    }

    fn account(&self, quota: &Quota) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        accounts.entry(quota.folder.clone()).or_default().clone()
    }
}

/// The room that is held for a write which has stored nothing yet. Dropping it gives the room back.
pub(super) struct Room {
    account: Arc<Account>,
    backend: Arc<dyn Backend>,
    quota: Quota,
    held: Amount,
    /// The bytes that are stored beside the file that the write replaces.
    overlap: u64,
}

impl Room {
    /// Refuses if the folder cannot grow by `growth`. It holds nothing, or a member could fill a
    /// team's quota by announcing an upload and not sending it.
    pub async fn check(&self, growth: Amount) -> Result<()> {
        self.admit(growth, Admission::Check).await
    }

    /// Holds at least `total`, or refuses.
    pub async fn grow_to(&mut self, total: Amount) -> Result<()> {
        let mut missing = total;
        missing -= self.held.at_most(total);

        self.admit(missing, Admission::Reserve).await?;
        self.held += missing;
        Ok(())
    }

    /// Holds an overlap of at least `total` bytes, or refuses. One chunk is free, since that is
    /// only in memory.
    pub fn overlap_to(&mut self, total: u64) -> Result<()> {
        if total > self.overlap.max(CHUNK_BYTES as u64) {
            let account = &self.account;
            account.grow_overlap(&self.quota, self.overlap, total)?;
            self.overlap = total;
        }
        Ok(())
    }

    /// Hands the room over, just before the write is stored.
    pub fn take_reservation(&mut self) -> QuotaReservation {
        QuotaReservation {
            account: self.account.clone(),
            unspent: Mutex::new(mem::take(&mut self.held)),
        }
    }

    async fn admit(&self, growth: Amount, admission: Admission) -> Result<()> {
        self.account
            .admit(&self.backend, &self.quota, growth, admission)
            .await
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.account.release(self.held);
        self.account.release_overlap(self.overlap);
    }
}

/// The room that is reserved for writes under way.
///
/// Dropping it counts all that is left as written, whether or not the writes were stored.
pub(super) struct QuotaReservation {
    account: Arc<Account>,
    unspent: Mutex<Amount>,
}

impl QuotaReservation {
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
        self.account.mark_written(spent);
    }
}

impl Drop for QuotaReservation {
    fn drop(&mut self) {
        self.mark_written(Amount::MAX);
    }
}
