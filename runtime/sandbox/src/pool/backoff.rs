//! The pause after an instance has failed to start.
//!
//! Without it, every call would pay for another attempt, and add its fault to the log.

use std::time::Duration;

use alcove_core::resource::{Error, Result};
use tokio::time::Instant;

/// The pause after the first failure. Each further failure in a row doubles it.
const FIRST_DELAY: Duration = Duration::from_millis(100);

/// The longest pause, so that a provider whose trouble has passed soon serves again.
const MAX_DELAY: Duration = Duration::from_secs(30);

/// Says whether an instance may be started yet.
#[derive(Default)]
pub(super) struct Backoff {
    /// The last attempt, if it failed.
    failure: Option<Failure>,
}

struct Failure {
    error: Error,
    delay: Duration,
    retry_at: Instant,
}

impl Backoff {
    /// Repeats the error of the last attempt until its pause is over.
    pub fn check(&self) -> Result<()> {
        let Some(failure) = &self.failure else {
            return Ok(());
        };
        if Instant::now() >= failure.retry_at {
            return Ok(());
        }

        let error = &failure.error;
        let delay = humantime::format_duration(failure.delay);
        let message = format!("{error}; it is tried again within {delay}");
        Err(error.clone().with_message(message))
    }

    pub fn record_failure(&mut self, error: Error) {
        let delay = match &self.failure {
            Some(last) => (last.delay * 2).min(MAX_DELAY),
            None => FIRST_DELAY,
        };
        self.failure = Some(Failure {
            error,
            delay,
            retry_at: Instant::now() + delay,
        });
    }

    pub fn record_success(&mut self) {
        self.failure = None;
    }
}

#[cfg(test)]
mod tests {
    use alcove_core::resource::Reason;
    use tokio::time::advance;

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn fail(backoff: &mut Backoff) {
        backoff.record_failure(Error::failed("it trapped"));
    }

    /// Asserts that starts are refused for exactly `delay` from now, and waits that out.
    async fn assert_pauses_for(backoff: &Backoff, delay: Duration) {
        advance(delay - MILLISECOND).await;
        assert!(backoff.check().is_err(), "it ended before {delay:?}");

        advance(MILLISECOND).await;
        assert!(backoff.check().is_ok(), "it lasted longer than {delay:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_start_does_not_wait() {
        assert!(Backoff::default().check().is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_repeats_the_failure_and_names_the_pause() {
        let mut backoff = Backoff::default();
        backoff.record_failure(Error::timed_out("it hung"));

        let refusal = backoff.check().unwrap_err();

        assert_eq!(
            refusal.to_string(),
            "it hung; it is tried again within 100ms"
        );
        assert_eq!(refusal.reason(), Some(Reason::TimedOut));
    }

    #[tokio::test(start_paused = true)]
    async fn each_failure_in_a_row_doubles_the_pause() {
        let mut backoff = Backoff::default();

        for millis in [100, 200, 400, 800] {
            fail(&mut backoff);
            assert_pauses_for(&backoff, Duration::from_millis(millis)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_stops_growing_at_its_cap() {
        let mut backoff = Backoff::default();

        for _ in 0..100 {
            fail(&mut backoff);
        }

        assert_pauses_for(&backoff, MAX_DELAY).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_success_resets_the_pause() {
        let mut backoff = Backoff::default();
        fail(&mut backoff);
        fail(&mut backoff);

        backoff.record_success();
        assert!(backoff.check().is_ok());

        fail(&mut backoff);
        assert_pauses_for(&backoff, FIRST_DELAY).await;
    }
}
