//! The order of one connection's calls.
//!
//! Calls run side by side, but a client expects to read what it has just written without waiting
//! for the write's answer. So a call waits for each earlier change of the same connection whose
//! URI overlaps one of its own. A change also waits for an earlier copy of what it would change.

use std::sync::Arc;

use alcove_core::resource::{Request, Uri, Verb};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub(super) struct Order {
    /// The changes under way. `limits.calls` bounds their number.
    changes: Arc<Mutex<Vec<Arc<PendingChange>>>>,
}

struct PendingChange {
    written: Vec<Uri>,
    /// A copy's source, which a later change must not alter under it.
    copied: Option<Uri>,
    done: CancellationToken,
}

impl PendingChange {
    /// Returns `None` for a request that changes nothing.
    fn of(request: &Request) -> Option<Arc<Self>> {
        if !request.operation().changes() {
            return None;
        }
        let (written, copied) = match &request.verb {
            Verb::Copy(copy) => (vec![copy.destination.clone()], Some(request.uri.clone())),
            _ => (request.uris().cloned().collect(), None),
        };
        Some(Arc::new(Self {
            written,
            copied,
            done: CancellationToken::new(),
        }))
    }

    fn writes(&self, uri: &Uri) -> bool {
        self.written.iter().any(|written| written.overlaps(uri))
    }

    /// Whether a later request, which may be a change itself, must wait for this one.
    fn blocks(&self, later: &Request, later_change: Option<&Self>) -> bool {
        if later.uris().any(|uri| self.writes(uri)) {
            return true;
        }
        match (&self.copied, later_change) {
            (Some(source), Some(later_change)) => later_change.writes(source),
            _ => false,
        }
    }
}

impl Order {
    /// Gives a request its position. It must be called in the order in which the requests came.
    pub fn enter(&self, request: &Request) -> Position {
        let own = PendingChange::of(request);
        let mut changes = self.changes.lock();
        let earlier = changes
            .iter()
            .filter(|change| change.blocks(request, own.as_deref()))
            .cloned()
            .collect();
        changes.extend(own.clone());

        let own = own.map(|change| ChangeGuard {
            change,
            order: self.clone(),
        });
        Position { earlier, _own: own }
    }
}

/// A call's position in the order. Dropping it lets the calls behind it go.
pub(super) struct Position {
    earlier: Vec<Arc<PendingChange>>,
    _own: Option<ChangeGuard>,
}

impl Position {
    /// Waits until the changes that this call must follow have ended.
    pub async fn wait(&mut self) {
        // The latest is awaited first, since by then most of the others are done too.
        while let Some(change) = self.earlier.pop() {
            change.done.cancelled().await;
        }
    }
}

struct ChangeGuard {
    change: Arc<PendingChange>,
    order: Order,
}

impl Drop for ChangeGuard {
    fn drop(&mut self) {
        let is_other = |change: &Arc<PendingChange>| !Arc::ptr_eq(change, &self.change);
        self.order.changes.lock().retain(is_other);
        self.change.done.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use alcove_core::resource::{Transfer, Write};
    use futures_util::FutureExt;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Parses a request such as `put a/b` or `copy a b`.
    fn request(text: &str) -> Request {
        let words: Vec<_> = text.split(' ').collect();
        let uri = |index: usize| Uri::parse(&format!("x:///{}", words[index])).unwrap();
        let transfer = || Transfer {
            destination: uri(2),
            fail_if_exists: false,
        };
        let verb = match words[0] {
            "get" => Verb::Get,
            "put" => Verb::Put(Write::default()),
            "move" => Verb::Move(transfer()),
            "copy" => Verb::Copy(transfer()),
            other => panic!("no such verb: {other}"),
        };
        Request::new(uri(1), verb)
    }

    fn waits(earlier: &str, later: &str) -> bool {
        let order = Order::default();
        let _earlier = order.enter(&request(earlier));
        order.enter(&request(later)).wait().now_or_never().is_none()
    }

    #[test]
    fn a_call_waits_for_an_earlier_change_that_overlaps_it() {
        assert!(waits("put a", "get a"));
        assert!(waits("put a/b", "get a"));
        assert!(waits("put a", "put a/b"));
        assert!(waits("move a b", "get a"));
        assert!(waits("move a b", "get b"));
        assert!(waits("put b", "copy a b"));
    }

    #[test]
    fn other_calls_run_side_by_side() {
        assert!(!waits("put a", "get ab"));
        assert!(!waits("put a/b", "put a/c"));
        assert!(!waits("get a", "put a"));
    }

    #[test]
    fn a_copys_source_may_be_read_but_not_changed() {
        assert!(!waits("copy a b", "get a"));
        assert!(!waits("copy a b", "copy a c"));
        assert!(waits("copy a b", "put a/file"));
    }

    #[tokio::test(start_paused = true)]
    async fn changes_of_one_resource_run_in_the_order_of_arrival() {
        let order = Order::default();
        let began = Instant::now();
        // Each takes less time than the one before, and would overtake it if it could.
        let calls = [30, 20, 10].map(|seconds| {
            let mut position = order.enter(&request("put a"));
            tokio::spawn(async move {
                position.wait().await;
                sleep(Duration::from_secs(seconds)).await;
                drop(position);
                began.elapsed().as_secs()
            })
        });

        let ends = futures_util::future::try_join_all(calls).await.unwrap();
        assert_eq!(ends, [30, 50, 60]);
        assert!(order.changes.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_that_is_dropped_lets_nobody_pass_the_one_before_it() {
        let order = Order::default();
        let first = order.enter(&request("put a"));
        let second = order.enter(&request("put a"));
        let mut read = order.enter(&request("get a"));
        let mut waiting = read.wait().boxed();

        drop(second);
        let an_hour = Duration::from_secs(3600);
        assert!(tokio::time::timeout(an_hour, &mut waiting).await.is_err());
        drop(first);
        assert!(waiting.now_or_never().is_some());
    }
}
