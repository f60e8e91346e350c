//! The one rule for when a request to a bucket is sent again, and how long it waits first.

use std::time::Duration;

use super::failure::Failure;

/// The bound on the first pause. It doubles after each.
const FIRST_PAUSE: Duration = Duration::from_millis(25);

/// The bound stops doubling here. GCS and R2 take one write a second to a key.
const MAX_PAUSE: Duration = Duration::from_millis(1500);

/// The sum of the pauses after which a request fails. It is less than a provider's default timeout,
/// so that an outage shows with its own cause.
const MAX_TOTAL: Duration = Duration::from_secs(6);

/// The same, where the bucket itself says how long to wait.
const MAX_TOTAL_IF_ASKED: Duration = Duration::from_secs(30);

/// The pauses between the attempts at one request.
pub(super) struct Retries {
    bound: Duration,
    total: Duration,
}

impl Retries {
    pub fn new() -> Self {
        Self {
            bound: FIRST_PAUSE,
            total: Duration::ZERO,
        }
    }

    /// Waits before the next attempt, or returns `false` at once if there is to be none.
    pub async fn pause_after(&mut self, failure: &Failure) -> bool {
        if !failure.is_transient {
            return false;
        }
        self.total += failure.time_lost;
        let Some(pause) = self.next_pause(failure.retry_after) else {
            return false;
        };
        failure.log_retry();
        tokio::time::sleep(pause).await;
        true
    }

    fn next_pause(&mut self, retry_after: Option<Duration>) -> Option<Duration> {
        // The jitter keeps requests that failed together from coming back together.
        let mut pause = self.bound.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.bound = (self.bound * 2).min(MAX_PAUSE);

        let mut max_total = MAX_TOTAL;
        if let Some(asked) = retry_after.filter(|asked| !asked.is_zero()) {
            pause += asked;
            max_total = MAX_TOTAL_IF_ASKED;
        }
        self.total += pause;
        (self.total <= max_total).then_some(pause)
    }
}

/// Calls `attempt` until it succeeds or the rule gives up. It must do no harm if it acts twice.
pub(super) async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut retries = Retries::new();
    loop {
        match attempt().await {
            Err(failure) if retries.pause_after(&failure).await => {}
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn pauses(retry_after: Option<Duration>) -> Vec<Duration> {
        let mut retries = Retries::new();
        iter::from_fn(|| retries.next_pause(retry_after)).collect()
    }

    #[test]
    fn pauses_grow_and_end() {
        let pauses = pauses(None);
        assert!(pauses.len() >= 8);
        assert!(pauses[0] <= FIRST_PAUSE && pauses[7] >= MAX_PAUSE / 2);
        assert!(pauses.iter().sum::<Duration>() <= MAX_TOTAL);
    }

    #[test]
    fn no_two_requests_pause_alike() {
        assert_ne!(pauses(None), pauses(None));
    }

    #[test]
    fn a_pause_is_at_least_what_the_bucket_asks_for() {
        let asked = Duration::from_secs(8);
        let pauses = pauses(Some(asked));
        assert_eq!(pauses.len(), 3);
        assert!(pauses.iter().all(|&pause| pause >= asked));
    }

    #[test]
    fn a_wait_that_is_too_long_is_not_begun() {
        assert_eq!(pauses(Some(Duration::from_secs(3600))), []);
    }
}
