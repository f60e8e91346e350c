//! The estimate of one folder's usage, and the counts that correct it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::resource::{Error, Reason, Result, Space};
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;

use super::{Amount, MAX_NAMES, Quota};
use crate::bridge::objects::{Backend, Depth};

/// How long a count is trusted although other daemons may write. After that, the next write starts
/// a new one in the background.
const MAX_COUNT_AGE: Duration = Duration::from_secs(60);

/// How long a count is good enough to refuse a write, unless this daemon may have freed something.
/// It keeps a caller who retries from causing one count after another.
const MAX_COUNT_AGE_TO_REFUSE: Duration = Duration::from_secs(2);

/// A folder of up to this many names is counted for each report of its space that follows a
/// change. A bucket lists as many in one request.
const MAX_NAMES_TO_COUNT_AT_ONCE: u64 = 1000;

/// For each further name, a count is good for this much longer to report space. A file manager asks
/// after every write, and must not keep a large Home counting.
const COUNT_AGE_PER_NAME: Duration = Duration::from_micros(200);

/// What becomes of the room that a caller asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    Reserve,
    /// It is only looked for, and stays free.
    Check,
}

/// What this daemon knows of one folder.
#[derive(Default)]
pub(super) struct Account {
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
    /// What the open reservations have yet to spend.
    reserved: Amount,
    /// The bytes that uploads have stored beside the files that they are to replace.
    overlap: u64,
    /// Whether a change since the last count began may have left the estimate too high.
    may_have_shrunk: bool,
}

impl Account {
    /// Records that something was removed, so that the folder is counted before a refusal.
    pub fn note_freed(&self) {
        self.usage.lock().may_have_shrunk = true;
    }

    /// Moves `amount` from reserved to written.
    pub fn mark_written(&self, amount: Amount) {
        let mut usage = self.usage.lock();
        usage.reserved -= amount;
        usage.written += amount;
        // The write may have failed, or have replaced something larger.
        usage.may_have_shrunk = true;
    }

    /// Frees reserved room in which nothing was written.
    pub fn release(&self, amount: Amount) {
        self.usage.lock().reserved -= amount;
    }

    /// Raises one upload's overlap from `held` to `total`, unless all overlaps together would then
    /// exceed the quota. An upload that is alone passes, as a write that adds nothing does.
    pub fn grow_overlap(&self, quota: &Quota, held: u64, total: u64) -> Result<()> {
        let mut usage = self.usage.lock();
        let of_others = usage.overlap - held;
        if of_others > 0 && of_others + total > quota.limit.0 {
            let message = format!(
                "there is no room until other uploads end: those that replace files may together \
                 hold as much as the quota, {} ({})",
                quota.limit, quota.key
            );
            return Err(Error::failed(message).with_reason(Reason::OverQuota));
        }
        usage.overlap = of_others + total;
        Ok(())
    }

    /// Frees the overlap of an upload that has ended.
    pub fn release_overlap(&self, held: u64) {
        self.usage.lock().overlap -= held;
    }

    /// Returns the room in the folder, and counts it first if the estimate is too old.
    pub async fn space(
        self: &Arc<Self>,
        backend: &Arc<dyn Backend>,
        quota: &Quota,
    ) -> Result<Space> {
        if self.needs_count_for_space() {
            let guard = self.count_lock.clone().lock_owned().await;
            if self.needs_count_for_space() {
                let count = self.spawn_count(guard, backend, quota);
                count.await.map_err(Error::from_source)??;
            }
        }

        let usage = self.usage.lock();
        let used = usage.counted + usage.written;
        Ok(Space {
            used: used.bytes,
            available: quota.limit.0.saturating_sub((used + usage.reserved).bytes),
        })
    }

    fn needs_count_for_space(&self) -> bool {
        let Some(age) = self.count_age() else {
            return true;
        };
        let usage = self.usage.lock();
        let names = usage.counted.names.min(MAX_NAMES);
        let further_names = names.saturating_sub(MAX_NAMES_TO_COUNT_AT_ONCE) as u32;
        age > MAX_COUNT_AGE || (usage.may_have_shrunk && age >= COUNT_AGE_PER_NAME * further_names)
    }

    /// Refuses `growth` unless there is room for it. It waits for a count only where the estimate
    /// cannot admit the write. A write that adds nothing passes even over the limit.
    pub async fn admit(
        self: &Arc<Self>,
        backend: &Arc<dyn Backend>,
        quota: &Quota,
        growth: Amount,
        admission: Admission,
    ) -> Result<()> {
        if growth.bytes == 0 && growth.names == 0 {
            return Ok(());
        }
        if let Some(age) = self.count_age()
            && self.try_admit(quota, growth, admission).is_ok()
        {
            if age > MAX_COUNT_AGE
                && let Ok(guard) = self.count_lock.clone().try_lock_owned()
            {
                self.spawn_count(guard, backend, quota);
            }
            return Ok(());
        }

        // Another count may end during the wait for the lock, so the estimate is tried again.
        let guard = self.count_lock.clone().lock_owned().await;
        if let Some(age) = self.count_age() {
            let Err(refusal) = self.try_admit(quota, growth, admission) else {
                return Ok(());
            };
            let is_outdated = age > MAX_COUNT_AGE_TO_REFUSE || self.usage.lock().may_have_shrunk;
            if !is_outdated {
                return Err(refusal);
            }
        }

        let count = self.spawn_count(guard, backend, quota);
        count.await.map_err(Error::from_source)??;
        self.try_admit(quota, growth, admission)
    }

    /// Refuses `growth` unless the estimate has room for it.
    fn try_admit(&self, quota: &Quota, growth: Amount, admission: Admission) -> Result<()> {
        let mut usage = self.usage.lock();
        let total = usage.counted + usage.written + usage.reserved + growth;
        if total.bytes > quota.limit.0 || total.names > MAX_NAMES {
            let message = format!(
                "there is no room: the quota is {} ({}) and {MAX_NAMES} files and folders",
                quota.limit, quota.key
            );
            return Err(Error::failed(message).with_reason(Reason::OverQuota));
        }

        if admission == Admission::Reserve {
            usage.reserved += growth;
        }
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
        backend: &Arc<dyn Backend>,
        quota: &Quota,
    ) -> JoinHandle<Result<()>> {
        let account = self.clone();
        let backend = backend.clone();
        let folder = quota.folder.clone();
        tokio::spawn(async move {
            let _guard = guard;
            account.count(&*backend, &folder).await
        })
    }

    async fn count(&self, backend: &dyn Backend, folder: &str) -> Result<()> {
        let written_before = {
            let mut usage = self.usage.lock();
            usage.may_have_shrunk = false;
            usage.written
        };

        let listing = backend
            .list(folder, Depth::Recursive, MAX_NAMES as usize)
            .await?;
        let counted = blocking(move || Ok(Amount::of_objects(&listing.objects))).await?;

        let mut usage = self.usage.lock();
        usage.counted = counted;
        usage.counted_at = Some(Instant::now());
        // What was written during the listing may be missing from it, so that part is kept.
        usage.written -= written_before;
        Ok(())
    }
}
