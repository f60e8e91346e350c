//! The state that all the client threads of the `crowd` scenario share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::call::Content;
use crate::daemon::Daemon;
use crate::test_dir::{Build, TestDir};

/// Something that a client has done or seen. Each kind must happen at least once in a run, so that
/// no kind of work or of fault is skipped unnoticed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    ReadBurst,
    Write,
    ChangeReported,
    WatchRenewed,
    Reconnection,
    NonReaderDropped,
    StalledClientDropped,
    DisconnectMidCall,
    Trap,
    SpinStopped,
    Reload,
}

impl Event {
    /// Every kind, in the order of the table's rows.
    pub const ALL: [Self; 11] = [
        Self::ReadBurst,
        Self::Write,
        Self::ChangeReported,
        Self::WatchRenewed,
        Self::Reconnection,
        Self::NonReaderDropped,
        Self::StalledClientDropped,
        Self::DisconnectMidCall,
        Self::Trap,
        Self::SpinStopped,
        Self::Reload,
    ];

    /// Returns the name of the row that counts this kind.
    pub fn label(self) -> &'static str {
        match self {
            Self::ReadBurst => "bursts of reads",
            Self::Write => "writes",
            Self::ChangeReported => "changes reported",
            Self::WatchRenewed => "watches renewed",
            Self::Reconnection => "reconnections",
            Self::NonReaderDropped => "deaf clients dropped",
            Self::StalledClientDropped => "stalled clients dropped",
            Self::DisconnectMidCall => "clients that vanished mid-call",
            Self::Trap => "traps",
            Self::SpinStopped => "spins stopped",
            Self::Reload => "reloads",
        }
    }
}

/// The daemon under test, the files that every client reads, and the progress of the run.
pub struct SharedState<'a> {
    pub build: &'a Build,
    pub dir: &'a TestDir,
    pub daemon: &'a Daemon,
    /// The sorted names of the files in the folder `shared`.
    pub file_names: Vec<String>,
    /// The content of the file `large`.
    pub large_content: Content,
    /// Set when the run's time is up.
    pub stopped: AtomicBool,
    pub event_counts: Mutex<BTreeMap<Event, u64>>,
}

impl SharedState<'_> {
    /// Sleeps for a random time below `max_millis`, and returns whether the run is still going.
    pub fn pause_and_continue(&self, rng: &mut Rng, max_millis: u64) -> bool {
        thread::sleep(Duration::from_millis(rng.u64(..max_millis)));
        !self.stopped.load(Relaxed)
    }

    /// Tells every client to finish after its next pause.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Counts one occurrence of `event`.
    pub fn record(&self, event: Event) {
        let mut counts = self
            .event_counts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *counts.entry(event).or_default() += 1;
    }
}
