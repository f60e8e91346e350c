//! What all the workers of the `mix` scenario share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::action::Action;
use super::token::Ending;
use super::ways::Way;
use crate::daemon::Daemon;
use crate::test_dir::{Build, TestDir};

/// Something that a worker has done or seen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Completed(Action),
    /// A token has ended, and every action has since been refused with it.
    TokenEnded(Ending),
}

/// The daemon under test, and the progress of the run.
pub struct Context<'a> {
    pub build: &'a Build,
    pub dir: &'a TestDir,
    pub daemon: &'a Daemon,
    deadline: Instant,
    counts: Mutex<BTreeMap<(Way, Event), u64>>,
    total_actions: AtomicU64,
}

impl<'a> Context<'a> {
    /// Begins a run that lasts for `duration`.
    pub fn new(build: &'a Build, dir: &'a TestDir, daemon: &'a Daemon, duration: Duration) -> Self {
        Self {
            build,
            dir,
            daemon,
            deadline: Instant::now() + duration,
            counts: Mutex::default(),
            total_actions: AtomicU64::new(0),
        }
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Counts one occurrence of `event` on `way`.
    pub fn record(&self, way: Way, event: Event) {
        *self.lock_counts().entry((way, event)).or_default() += 1;
        if let Event::Completed(_) = event {
            self.total_actions.fetch_add(1, Relaxed);
        }
    }

    pub fn count(&self, way: Way, event: Event) -> u64 {
        let counts = self.lock_counts();
        counts.get(&(way, event)).copied().unwrap_or_default()
    }

    /// Returns how many actions all the workers have completed so far.
    pub fn total_actions(&self) -> u64 {
        self.total_actions.load(Relaxed)
    }

    fn lock_counts(&self) -> MutexGuard<'_, BTreeMap<(Way, Event), u64>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
