//! Repeats a call that the host refused as busy. Such a call has changed nothing.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use alcove_core::resource::{Reason, Result};
use alcove_core::text::printable;
use tokio::time::{Instant, sleep};

/// The longest pause before the first repeat. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// The longest pause before any repeat.
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// How long the host may refuse everything before a call is given up. While other calls succeed,
/// they may be what keeps it busy.
const MAX_BUSY_TIME: Duration = Duration::from_secs(30);

/// How long the host may refuse everything before the user is told why nothing happens.
const MAX_SILENT_TIME: Duration = Duration::from_secs(3);

/// What the calls of one command share.
pub(super) struct Patience {
    last_success: Mutex<Instant>,
    notice: Once,
}

impl Patience {
    pub fn new() -> Self {
        Self {
            last_success: Mutex::new(Instant::now()),
            notice: Once::new(),
        }
    }

    pub async fn run<T, F>(&self, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let refusal = match call().await {
                Ok(value) => {
                    *self.last_success() = Instant::now();
                    return Ok(value);
                }
                Err(error) if error.reason() == Some(Reason::Busy) => error,
                Err(error) => return Err(error),
            };
            let busy_time = began.max(*self.last_success()).elapsed();
            let asked_wait = refusal.retry_after().unwrap_or_default();
            if busy_time + asked_wait >= MAX_BUSY_TIME {
                return Err(refusal);
            }
            if busy_time + asked_wait >= MAX_SILENT_TIME {
                let tell = || eprintln!("still trying: {}", printable(&refusal.to_string()));
                self.notice.call_once(tell);
            }

            // Calls that were refused together should not come back together.
            sleep(asked_wait + pause.mul_f32(fastrand::f32())).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    fn last_success(&self) -> MutexGuard<'_, Instant> {
        let locking = self.last_success.lock();
        locking.unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use alcove_core::resource::Error;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_host_that_stays_busy_is_given_up() {
        let began = Instant::now();
        let patience = Patience::new();
        let result: Result<()> = patience.run(|| async { Err(Error::busy("no")) }).await;

        assert_eq!(result.unwrap_err().reason(), Some(Reason::Busy));
        assert!(began.elapsed() >= MAX_BUSY_TIME);
    }

    #[tokio::test(start_paused = true)]
    async fn a_host_that_names_a_wait_is_not_asked_sooner() {
        for (seconds, expected_calls) in [(20, 2), (60, 1)] {
            let calls = Cell::new(0);
            let call = || async {
                calls.set(calls.get() + 1);
                let wait = Some(Duration::from_secs(seconds));
                Err::<(), _>(Error::busy("no").with_retry_after(wait))
            };

            assert!(Patience::new().run(call).await.is_err());
            assert_eq!(calls.get(), expected_calls);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn any_other_error_is_not_repeated() {
        let calls = Cell::new(0);
        let call = || async {
            calls.set(calls.get() + 1);
            Err::<(), _>(Error::failed("no"))
        };

        assert!(Patience::new().run(call).await.is_err());
        assert_eq!(calls.get(), 1);
    }
}
