//! Room in a Home. The count only ever errs upward, and is taken again before a refusal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::objects::Objects;
use crate::resource::{Error, Result, Size};

/// Empty files take room too, and a count lists them all.
const MAX_OBJECTS: u64 = 1_000_000;
/// How long a count is trusted although other daemons may write.
const TRUSTED: Duration = Duration::from_secs(60);
/// How long a refusal is repeated without a new count, unless this daemon has freed something.
const REPEATED: Duration = Duration::from_secs(2);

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
    pub objects: u64,
}

impl Amount {
    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, objects: self.objects + other.objects }
    }

    fn minus(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, objects: self.objects - other.objects }
    }
}

#[derive(Default)]
pub(super) struct Quotas(Mutex<HashMap<String, Arc<Account>>>);

#[derive(Default)]
struct Account {
    tally: Mutex<Tally>,
    counting: tokio::sync::Mutex<()>,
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

    /// A write that adds nothing passes even over the limit.
    pub async fn reserve(&self, objects: &dyn Objects, cap: &Cap, growth: Amount) -> Result<Room> {
        let account = self.account(cap);
        if growth.bytes == 0 && growth.objects == 0 {
            return Ok(Room(account, growth));
        }
        let _turn = account.counting.lock().await;
        let (age, may_have_shrunk) = {
            let tally = account.tally.lock();
            (tally.counted_at.map_or(Duration::MAX, |at| at.elapsed()), tally.may_have_shrunk)
        };
        if age < TRUSTED {
            match account.take(cap, growth) {
                Err(_) if may_have_shrunk || age > REPEATED => {}
                taken => return taken.map(|()| Room(account.clone(), growth)),
            }
        }
        account.count(objects, cap).await?;
        account.take(cap, growth).map(|()| Room(account.clone(), growth))
    }
}

impl Account {
    fn take(&self, cap: &Cap, growth: Amount) -> Result<()> {
        let mut tally = self.tally.lock();
        let total = tally.counted.plus(tally.written).plus(tally.under_way).plus(growth);
        if total.bytes > cap.limit.0 || total.objects > MAX_OBJECTS {
            return Err(Error::failed(format!(
                "there is no room: the quota is {} ({}) and {MAX_OBJECTS} files",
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
        let found = objects.list(&cap.folder, true, MAX_OBJECTS as usize).await?.objects;
        let mut tally = self.tally.lock();
        tally.counted = Amount { bytes: found.iter().map(|object| object.size).sum(), objects: found.len() as u64 };
        (tally.counted_at, tally.written) = (Some(Instant::now()), tally.written.minus(written_before));
        Ok(())
    }
}
