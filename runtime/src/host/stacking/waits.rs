//! Which providers are waiting for which, so that no ring of them ever waits for itself.
//!
//! Two calls can deadlock though neither has a cycle of its own: one holds the only instance of
//! `a:` and needs `b:`, while the other holds that of `b:` and needs `a:`. Whichever would close
//! the ring is refused at once, as busy. That can only happen among providers that are granted each
//! other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use parking_lot::Mutex;

/// The names of a provider that waits, and of the one that it waits for.
type Edge = (String, String);

#[derive(Default)]
pub(in crate::host) struct Waits {
    /// The number of calls under way along each edge. These never form a ring.
    edges: Mutex<HashMap<Edge, usize>>,
}

/// Counts one call as under way until it is dropped.
pub(super) struct Wait {
    waits: Arc<Waits>,
    edge: Edge,
}

impl Waits {
    pub(super) fn begin(self: &Arc<Self>, waiter: &str, target: &str) -> Result<Wait> {
        let mut edges = self.edges.lock();
        if leads_to(&edges, target, waiter) {
            return Err(Error::busy(format!(
                "{waiter}: cannot call {target}: while {target}: waits for it, which is a cycle"
            )));
        }

        let edge = (waiter.to_owned(), target.to_owned());
        *edges.entry(edge.clone()).or_default() += 1;
        Ok(Wait {
            waits: self.clone(),
            edge,
        })
    }
}

fn leads_to(edges: &HashMap<Edge, usize>, start: &str, goal: &str) -> bool {
    let mut seen = HashSet::new();
    let mut unvisited = vec![start];
    while let Some(provider) = unvisited.pop() {
        if provider == goal {
            return true;
        }
        for (waiter, target) in edges.keys() {
            if waiter == provider && seen.insert(target) {
                unvisited.push(target);
            }
        }
    }
    false
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut edges = self.waits.edges.lock();
        if let Some(count) = edges.get_mut(&self.edge) {
            *count -= 1;
            if *count == 0 {
                edges.remove(&self.edge);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_that_would_close_a_ring_is_refused_while_the_others_last() {
        let waits = Arc::<Waits>::default();
        let first = waits.begin("a", "b").unwrap();
        let second = waits.begin("a", "b").unwrap();
        let _next = waits.begin("b", "c").unwrap();
        assert!(waits.begin("c", "a").is_err());

        drop(first);
        assert!(waits.begin("c", "a").is_err());

        drop(second);
        assert!(waits.begin("c", "a").is_ok());
    }

    #[test]
    fn two_ways_to_one_provider_are_no_ring() {
        let waits = Arc::<Waits>::default();
        let _direct = waits.begin("a", "c").unwrap();
        let _first = waits.begin("a", "b").unwrap();

        assert!(waits.begin("b", "c").is_ok());
    }
}
