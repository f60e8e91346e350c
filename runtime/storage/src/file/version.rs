//! Sees to it that an etag names just one content.
//!
//! Two changes within one tick of the kernel's clock can get the same times. An etag that is given
//! out only after the tick of the last change is sure to be altered by any later one. That holds
//! even if the modification time is set back, since an etag has the change time too.

use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use rustix::fs::Timespec;
use rustix::time::{ClockId, clock_gettime};

use super::path::Stat;

/// The pause between two checks of whether the kernel's coarse clock has ticked.
const TICK_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The most such pauses in one call. The clock ticks at least every 10 ms, so these span a tick.
const MAX_TICK_POLLS: u32 = 12;

/// Returns the time that a change would get if it were made now.
pub(super) fn current_tick() -> Timespec {
    clock_gettime(ClockId::RealtimeCoarse)
}

/// The waiting that one call does for the clock. It is bounded, since a busy log never rests.
#[derive(Default)]
pub(super) struct TickWait {
    polls: u32,
}

impl TickWait {
    /// Returns what `describe` says of a file once the tick of its last change is over.
    pub fn stat(&mut self, mut describe: impl FnMut() -> Result<Stat>) -> Result<Stat> {
        loop {
            let now = current_tick();
            let stat = describe()?;
            if !stat.kind.is_file() || stat.changed < now || self.polls == MAX_TICK_POLLS {
                return Ok(stat);
            }
            self.polls += 1;
            thread::sleep(TICK_POLL_INTERVAL);
        }
    }
}

/// Describes the open file at `path` once the tick of its last change is over.
pub(super) fn stat_after_tick(file: &File, path: &Path) -> Result<Stat> {
    TickWait::default().stat(|| Stat::of(file).map_err(Error::at(path)))
}
