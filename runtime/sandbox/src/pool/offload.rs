//! Decides when a provider's calls may no longer begin on their callers' threads.
//!
//! Each long call on such a thread adds to a debt, which the passing of time pays off. A small debt
//! is let pass, because any call looks long if the kernel gives its core to another program, and a
//! quick provider would then pay for a hop between threads on thousands of calls.

use std::time::{Duration, Instant};

/// A long call adds this many times its length to the debt, which bounds a provider's share of the
/// callers' threads.
const DEBT_FACTOR: u32 = 100;

/// The debt that is let pass. It is that of 10 ms on a caller's thread.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Offload {
    /// When the debt will have been paid off.
    debt_ends: Option<Instant>,
}

impl Offload {
    /// Whether a call that begins at `now` must go straight to the threads for slow calls.
    pub fn holds_at(&self, now: Instant) -> bool {
        self.debt_ends.is_some_and(|end| end > now + GRACE)
    }

    pub fn record_long_call(&mut self, began: Instant, length: Duration) {
        let start = self.debt_ends.map_or(began, |end| end.max(began));
        self.debt_ends = Some(start + length * DEBT_FACTOR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG_CALL: Duration = Duration::from_millis(4);

    #[test]
    fn a_call_that_is_long_now_and_then_is_let_pass() {
        let mut offload = Offload::default();
        let start = Instant::now();
        for second in 0..10 {
            let began = start + Duration::from_secs(second);
            offload.record_long_call(began, LONG_CALL);
            assert!(!offload.holds_at(began + LONG_CALL));
        }
    }

    #[test]
    fn calls_that_are_all_long_get_a_hundredth_of_a_thread() {
        let mut offload = Offload::default();
        let start = Instant::now();
        let mut on_thread = Duration::ZERO;
        for index in 0..25_000 {
            let began = start + LONG_CALL * index;
            if !offload.holds_at(began) {
                offload.record_long_call(began, LONG_CALL);
                on_thread += LONG_CALL;
            }
        }
        // That was 100 s, and the grace adds three calls.
        assert_eq!(on_thread, Duration::from_secs(1) + 3 * LONG_CALL);
    }
}
