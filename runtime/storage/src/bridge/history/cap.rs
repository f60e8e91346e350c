//! Keeps one owner's history within `limits.history`, by refusing changes and never by evicting.
//!
//! A writer who floods it must not keep the others from working, nor anybody from undoing the
//! damage. So its last quarter is only for writers who have added little, or a little more if they
//! restore.
//!
//! Its size is estimated as a quota's is: the last count, and all that was admitted since.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;
use parking_lot::Mutex;

use super::{Author, Entry, History};
use crate::bridge::objects::{Depth, add_ancestors};
use crate::bridge::quota::{Amount, MAX_NAMES};

/// The most entries and folders. It leaves room to delete as many files as a quota allows.
const MAX_HISTORY_NAMES: u64 = 4 * MAX_NAMES;

/// The part of the cap that anybody may fill.
const OPEN_PERCENT: u64 = 75;

/// The part of the cap that counts as little for one writer, and the same for one who restores.
const LITTLE_PERCENT: u64 = 10;
const LITTLE_PERCENT_TO_RESTORE: u64 = 25;

/// How long a count is trusted although other daemons may write. After that, the next change starts
/// a new one in the background.
const MAX_COUNT_AGE: Duration = Duration::from_secs(600);

/// A count is good enough to refuse a change for this many times as long as it took. That keeps a
/// caller who retries from causing one count after another.
const REST_PER_COUNT: u32 = 100;

/// How much of the cap a change may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::bridge) enum Standing {
    Ordinary,
    Restore,
    /// The operator's own deletes and restores, which are never refused.
    Exempt,
}

/// Tells the room that entries take. Each path is a folder in the history, and a folder counts once.
#[derive(Default)]
pub(in crate::bridge) struct Meter<'a> {
    folders: HashSet<&'a str>,
}

impl<'a> Meter<'a> {
    /// Returns what an entry of `bytes` at `path` adds to those that were measured before it.
    pub fn measure(&mut self, path: &'a str, bytes: u64) -> Amount {
        let known = self.folders.len();
        self.folders.insert(path);
        add_ancestors(&mut self.folders, path);

        let names = (1 + self.folders.len() - known) as u64;
        Amount { bytes, names }
    }
}

/// The room that one change asks for.
pub(super) struct Claim<'a> {
    writer: &'a str,
    amount: Amount,
    cap: Size,
    standing: Standing,
}

impl Standing {
    pub(super) fn claim(self, author: &Author, amount: Amount, cap: Size) -> Claim<'_> {
        Claim {
            writer: author.writer(),
            amount,
            cap,
            standing: self,
        }
    }
}

/// What this daemon knows of one owner's history.
#[derive(Default)]
pub(super) struct Account {
    usage: Mutex<Usage>,
    /// It lets only one count run at a time. `usage` may be locked while it is held.
    count_lock: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Usage {
    estimate: Tally,
    /// What was admitted since the last count began, which that count may have missed.
    admitted: Tally,
    /// When the last count ended, if there has been one.
    counted_at: Option<Instant>,
    /// Until when the estimate is good enough to refuse a change.
    exact_until: Option<Instant>,
}

#[derive(Default)]
struct Tally {
    total: Amount,
    by_writer: HashMap<String, Amount>,
}

impl Tally {
    fn add(&mut self, writer: &str, amount: Amount) {
        self.total += amount;
        *self.by_writer.entry(writer.to_owned()).or_default() += amount;
    }

    fn has_room_for(&self, claim: &Claim) -> bool {
        let fits = |held: Amount, percent: u64| {
            let Amount { bytes, names } = held + claim.amount;
            let max_bytes = u128::from(claim.cap.0) * u128::from(percent) / 100;
            u128::from(bytes) <= max_bytes && names <= MAX_HISTORY_NAMES * percent / 100
        };
        let little_percent = match claim.standing {
            Standing::Exempt => return true,
            Standing::Ordinary => LITTLE_PERCENT,
            Standing::Restore => LITTLE_PERCENT_TO_RESTORE,
        };

        let own = self.by_writer.get(claim.writer).copied();
        let has_added_little = fits(own.unwrap_or_default(), little_percent);
        fits(self.total, OPEN_PERCENT) || (has_added_little && fits(self.total, 100))
    }
}

impl Account {
    /// Records that the estimate may be too high, so that it is counted before a refusal.
    pub fn note_freed(&self) {
        self.usage.lock().exact_until = None;
    }

    /// Adds a claim to the estimate, or refuses it.
    pub async fn admit(
        self: &Arc<Self>,
        history: &Arc<History>,
        owner: &str,
        claim: Claim<'_>,
    ) -> Result<()> {
        if self.try_admit(&claim) {
            self.recount_if_old(history, owner);
            return Ok(());
        }

        let _counting = self.count_lock.lock().await;
        // Another count may have ended during the wait for the lock.
        if self.try_admit(&claim) {
            return Ok(());
        }
        if self.usage.lock().exact_until < Some(Instant::now()) {
            self.count(history, owner).await?;
            if self.try_admit(&claim) {
                return Ok(());
            }
        }

        let message = format!(
            "the history has no room for what this would replace or remove ({}, limits.history). \
             New files can still be made, and the operator can purge it",
            claim.cap
        );
        Err(Error::failed(message).with_reason(Reason::OverQuota))
    }

    /// Counts the history, and returns the entries that have expired.
    pub async fn count_now(&self, history: &History, owner: &str) -> Result<Vec<Entry>> {
        let _counting = self.count_lock.lock().await;
        self.count(history, owner).await
    }

    fn try_admit(&self, claim: &Claim) -> bool {
        let mut usage = self.usage.lock();
        let is_admitted = usage.counted_at.is_some() && usage.estimate.has_room_for(claim);
        if is_admitted {
            usage.estimate.add(claim.writer, claim.amount);
            usage.admitted.add(claim.writer, claim.amount);
        }
        is_admitted
    }

    fn recount_if_old(self: &Arc<Self>, history: &Arc<History>, owner: &str) {
        let counted_at = self.usage.lock().counted_at;
        if counted_at.is_some_and(|time| time.elapsed() > MAX_COUNT_AGE)
            && let Ok(counting) = self.count_lock.clone().try_lock_owned()
        {
            let account = self.clone();
            let history = history.clone();
            let owner = owner.to_owned();
            tokio::spawn(async move {
                let _counting = counting;
                account.count(&history, &owner).await
            });
        }
    }

    /// Does the work of [`Self::count_now`], for a caller who holds `count_lock`.
    async fn count(&self, history: &History, owner: &str) -> Result<Vec<Entry>> {
        let began = Instant::now();
        self.usage.lock().admitted = Tally::default();
        let mut entries = history.entries(owner, "", Depth::Recursive).await?;

        let horizon = history.horizon();
        let (mut tally, expired) = blocking(move || {
            let mut tally = Tally::default();
            let mut meter = Meter::default();
            for entry in entries.iter().filter(|entry| entry.ended_at > horizon) {
                let amount = meter.measure(entry.path(), entry.size);
                tally.add(entry.ended_by.writer(), amount);
            }
            entries.retain(|entry| entry.ended_at <= horizon);
            Ok((tally, entries))
        })
        .await?;

        let mut usage = self.usage.lock();
        for (writer, amount) in mem::take(&mut usage.admitted).by_writer {
            tally.add(&writer, amount);
        }
        usage.estimate = tally;
        usage.counted_at = Some(Instant::now());
        usage.exact_until = Some(Instant::now() + began.elapsed() * REST_PER_COUNT);
        Ok(expired)
    }
}
