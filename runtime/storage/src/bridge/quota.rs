//! Room in a Home. The count only ever errs upward, and is taken again before a refusal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;

use super::objects::{Objects, add_ancestors};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;

/// Empty files and folders take room too, and a count lists them all.
pub(super) const MAX_NAMES: u64 = 1_000_000;
/// How long a count is trusted although other daemons may write.
const TRUSTED: Duration = Duration::from_secs(60);
/// How long a refusal is repeated without a new count, unless this daemon has freed something.
const REPEATED: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Cap {
    /// Everything in this folder of the store counts.
    pub folder: String,
    pub limit: Size,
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
        Self {
            bytes: self.bytes + other.bytes,
            names: self.names + other.names,
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes - other.bytes,
            names: self.names - other.names,
        }
    }
}

#[derive(Default)]
pub(super) struct Quotas(Mutex<HashMap<String, Arc<Account>>>);

#[derive(Default)]
struct Account {
    tally: Mutex<Tally>,
    counting: Arc<tokio::sync::Mutex<()>>,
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

/// Room for writes under way. Dropping it counts them, whether or not they landed.
pub(super) struct Room {
    account: Arc<Account>,
    unspent: Mutex<Amount>,
}

impl Room {
    /// Counts one of many files as written. A count during a long copy would otherwise find it twice.
    pub fn spend(&self, bytes: u64) {
        self.count_as_written(Amount { bytes, names: 1 });
    }

    fn count_as_written(&self, most: Amount) {
        let mut unspent = self.unspent.lock();
        let spent = Amount {
            bytes: most.bytes.min(unspent.bytes),
            names: most.names.min(unspent.names),
        };
        *unspent = unspent.minus(spent);
        let mut tally = self.account.tally.lock();
        tally.under_way = tally.under_way.minus(spent);
        tally.written = tally.written.plus(spent);
        tally.may_have_shrunk = true;
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.count_as_written(Amount {
            bytes: u64::MAX,
            names: u64::MAX,
        });
    }
}

impl Quotas {
    fn account(&self, cap: &Cap) -> Arc<Account> {
        self.0.lock().entry(cap.folder.clone()).or_default().clone()
    }

    pub fn note_freed(&self, cap: &Cap) {
        self.account(cap).tally.lock().may_have_shrunk = true;
    }

    /// A write that adds nothing passes even over the limit.
    pub async fn reserve(
        &self,
        objects: &Arc<dyn Objects>,
        cap: &Cap,
        growth: Amount,
    ) -> Result<Room> {
        let account = self.account(cap);
        let room = |()| Room {
            account: account.clone(),
            unspent: Mutex::new(growth),
        };
        if growth.bytes == 0 && growth.names == 0 {
            return Ok(room(()));
        }
        let age = || account.tally.lock().counted_at.map(|at| at.elapsed());
        if let Some(age) = age()
            && account.take(cap, growth).is_ok()
        {
            if let Some(turn) = account
                .counting
                .clone()
                .try_lock_owned()
                .ok()
                .filter(|_| age > TRUSTED)
            {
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
        account
            .recount(turn, objects, cap)
            .await
            .map_err(Error::failed)??;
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
        let total = tally
            .counted
            .plus(tally.written)
            .plus(tally.under_way)
            .plus(growth);
        if total.bytes > cap.limit.0 || total.names > MAX_NAMES {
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
        let found = objects
            .list(&cap.folder, true, MAX_NAMES as usize)
            .await?
            .objects;
        let counted = blocking(move || {
            let mut folders = HashSet::new();
            found
                .iter()
                .for_each(|object| add_ancestors(&mut folders, &object.key));
            let bytes = found.iter().map(|object| object.size).sum();
            Ok(Amount {
                bytes,
                names: (found.len() + folders.len()) as u64,
            })
        })
        .await?;
        let mut tally = self.tally.lock();
        tally.counted = counted;
        (tally.counted_at, tally.written) =
            (Some(Instant::now()), tally.written.minus(written_before));
        Ok(())
    }
}
