//! When an instance's call is stopped.
//!
//! A write that has been sent to a store may land whatever becomes of the guest, and "timed out"
//! would then be false. So a change of a Home that is under way at the deadline is waited for, and
//! the guest gets a little time to pass on its outcome. That is granted once in a call.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A guest that waits for an import is left one part in this many of its timeout, in which to pass
/// on how the wait ended.
const TIME_LEFT_FRACTION: u32 = 10;

/// The deadline of the call under way.
pub(crate) struct Deadline {
    /// The time that the guest is left after an import.
    margin: Duration,
    state: Mutex<State>,
}

struct State {
    at: Instant,
    is_changing: bool,
    was_extended: bool,
}

impl State {
    fn new(at: Instant) -> Self {
        Self {
            at,
            is_changing: false,
            was_extended: false,
        }
    }
}

impl Deadline {
    pub fn new(timeout: Duration) -> Self {
        Self {
            margin: timeout / TIME_LEFT_FRACTION,
            state: Mutex::new(State::new(Instant::now())),
        }
    }

    /// Begins a call that is stopped `at` that time.
    pub fn reset(&self, at: Instant) {
        *self.state.lock() = State::new(at);
    }

    /// Returns when an import must stop waiting, so that the guest is refused and not stopped.
    pub fn for_import(&self) -> Instant {
        self.state.lock().at - self.margin
    }

    /// Waits until the call is to be stopped.
    pub async fn reached(&self) {
        loop {
            let next_look = {
                let state = self.state.lock();
                let now = Instant::now();
                if now < state.at {
                    state.at
                } else if state.is_changing && !state.was_extended {
                    now + self.margin
                } else {
                    return;
                }
            };
            sleep_until(next_look).await;
        }
    }

    /// Awaits a change of a Home, past the deadline if need be. The store bounds the wait.
    #[cfg(any(test, feature = "files-bridge"))]
    pub async fn wait_for_change<T>(&self, change: impl Future<Output = T>) -> T {
        if self.state.lock().was_extended {
            // This one would not be waited for, so it is not begun.
            return std::future::pending().await;
        }
        self.state.lock().is_changing = true;
        let outcome = change.await;

        let mut state = self.state.lock();
        state.is_changing = false;
        let needed = Instant::now() + self.margin;
        if needed > state.at {
            state.at = needed;
            state.was_extended = true;
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    /// Returns how many changes of `seconds` each a call begins, and when it is stopped.
    async fn changes_until_stopped(seconds: u64) -> (u32, Duration) {
        let began = Instant::now();
        let deadline = Deadline::new(TIMEOUT);
        deadline.reset(began + TIMEOUT);

        let mut count = 0;
        loop {
            let change = async {
                count += 1;
                sleep(Duration::from_secs(seconds)).await;
            };
            tokio::select! {
                () = deadline.wait_for_change(change) => {}
                () = deadline.reached() => return (count, began.elapsed()),
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_change_that_is_under_way_is_waited_for() {
        assert_eq!(
            changes_until_stopped(60).await,
            (1, Duration::from_secs(61))
        );
        assert_eq!(changes_until_stopped(4).await, (3, Duration::from_secs(13)));
    }
}
