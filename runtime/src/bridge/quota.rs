//! Room in a Home. The count only ever errs upward, and is taken again before a refusal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::objects::{Objects, add_ancestors};
use crate::resource::{Error, Result, Size, blocking};

/// Empty files and folders take room too, and a count lists them all.
const MAX_NAMES: u64 = 1_000_000;
/// How long a count is trusted although other daemons may write.
const TRUSTED: Duration = Duration::from_secs(60);
/// How long a refusal is repeated without a new count, unless this daemon has freed something.
const REPEATED: Duration = Duration::from_secs(2);

/// Moves, copies and deletes of trees at once, for one owner. Each may hold a file in memory.
const LONG_JOBS: usize = 4;

#[derive(Clone)]
pub(super) struct Cap {
    /// Everything in this folder of the store counts.
    pub folder: String,
    pub limit: Size,
    pub lent: u64,
    /// The config key that sets it.
    pub key: &'static str,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub bytes: u64,
    /// Of files and of folders.
    pub names: u64,
}

impl Amount {
    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, names: self.names + other.names }
    }

    fn minus(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, names: self.names - other.names }
    }
}

#[derive(Default)]
pub(super) struct Quotas(Mutex<HashMap<String, Arc<Account>>>);

struct Account {
    tally: Mutex<Tally>,
    counting: Arc<tokio::sync::Mutex<()>>,
    long_jobs: Arc<Semaphore>,
}

impl Default for Account {
    fn default() -> Self {
        Self { tally: Mutex::default(), counting: Arc::default(), long_jobs: Arc::new(Semaphore::new(LONG_JOBS)) }
    }
}

#[derive(Default)]
struct Tally {
    counted: Amount,
    counted_at: Option<Instant>,
    /// Since the count began.
    written: Amount,
    under_way: Amount,
    may_have_shrunk: bool,
}

/// Room for a write under way. Dropping it counts the write, whether or not it landed.
pub(super) struct Room(Arc<Account>, Amount);

impl Drop for Room {
    fn drop(&mut self) {
        let tally = &mut *self.0.tally.lock();
        (tally.under_way, tally.written, tally.may_have_shrunk) =
            (tally.under_way.minus(self.1), tally.written.plus(self.1), true);
    }
}

impl Quotas {
    fn account(&self, cap: &Cap) -> Arc<Account> {
        self.0.lock().entry(cap.folder.clone()).or_default().clone()
    }

    pub fn note_freed(&self, cap: &Cap) {
        self.account(cap).tally.lock().may_have_shrunk = true;
    }

    pub async fn turn_for_long_job(&self, cap: &Cap) -> Result<OwnedSemaphorePermit> {
        self.account(cap).long_jobs.clone().acquire_owned().await.map_err(Error::failed)
    }

    /// A write that adds nothing passes even over the limit.
    pub async fn reserve(&self, objects: &Arc<dyn Objects>, cap: &Cap, growth: Amount) -> Result<Room> {
        let account = self.account(cap);
        let room = |()| Room(account.clone(), growth);
        if growth.bytes == 0 && growth.names == 0 {
            return Ok(room(()));
        }
        let age = || account.tally.lock().counted_at.map(|at| at.elapsed());
        if let Some(age) = age()
            && account.take(cap, growth).is_ok()
        {
            if let Some(turn) = account.counting.clone().try_lock_owned().ok().filter(|_| age > TRUSTED) {
                account.recount(turn, objects, cap);
            }
            return Ok(room(()));
        }
        let turn = account.counting.clone().lock_owned().await;
        if let Some(age) = age() {
            match account.take(cap, growth) {
                Err(_) if age > REPEATED || account.tally.lock().may_have_shrunk => {}
                taken => return taken.map(room),
            }
        }
        account.recount(turn, objects, cap).await.map_err(Error::failed)??;
        account.take(cap, growth).map(room)
    }
}

impl Account {
    /// In a task of its own, since a large Home takes longer to count than a guest's call may last.
    fn recount(
        self: &Arc<Self>,
        turn: OwnedMutexGuard<()>,
        objects: &Arc<dyn Objects>,
        cap: &Cap,
    ) -> JoinHandle<Result<()>> {
        let (account, objects, cap) = (self.clone(), objects.clone(), cap.clone());
        tokio::spawn(async move {
            let _turn = turn;
            account.count(&*objects, &cap).await
        })
    }

    fn take(&self, cap: &Cap, growth: Amount) -> Result<()> {
        let mut tally = self.tally.lock();
        let total = tally.counted.plus(tally.written).plus(tally.under_way).plus(growth);
        if total.bytes > cap.limit.0.saturating_add(cap.lent) || total.names > MAX_NAMES {
            return Err(Error::failed(format!(
                "there is no room: the quota is {} ({}) and {MAX_NAMES} files and folders",
                cap.limit, cap.key
            )));
        }
        tally.under_way = tally.under_way.plus(growth);
        Ok(())
    }

    async fn count(&self, objects: &dyn Objects, cap: &Cap) -> Result<()> {
        let written_before = {
            let mut tally = self.tally.lock();
            tally.may_have_shrunk = false;
            tally.written
        };
        let found = objects.list(&cap.folder, true, MAX_NAMES as usize).await?.objects;
        let counted = blocking(move || {
            let mut folders = HashSet::new();
            found.iter().for_each(|object| add_ancestors(&mut folders, &object.key));
            let bytes = found.iter().map(|object| object.size).sum();
            Ok(Amount { bytes, names: (found.len() + folders.len()) as u64 })
        })
        .await?;
        let mut tally = self.tally.lock();
        tally.counted = counted;
        (tally.counted_at, tally.written) = (Some(Instant::now()), tally.written.minus(written_before));
        Ok(())
    }
}
