//! The host's one sequence of actions, and the recent ones for a client that reconnects.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Batch;

const MAX_BATCHES: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct History {
    pub seq: u64,
    /// Each with the view that it was for.
    recent: VecDeque<(u64, Arc<Batch>)>,
    bytes: usize,
}

impl History {
    pub fn record(&mut self, view: u64, batch: Arc<Batch>) {
        self.bytes += batch.items.len();
        self.recent.push_back((view, batch));
        while self.recent.len() > MAX_BATCHES || self.bytes > MAX_BYTES {
            self.bytes -= self
                .recent
                .pop_front()
                .map_or(0, |(_, oldest)| oldest.items.len());
        }
    }

    /// What these views were sent after `seen`; None if some of it may be forgotten.
    pub fn since(&self, seen: u64, views: &[u64]) -> Option<Vec<Arc<Batch>>> {
        let missed = usize::try_from(self.seq.checked_sub(seen)?).ok()?;
        let missed = self
            .recent
            .iter()
            .skip(self.recent.len().checked_sub(missed)?);
        Some(
            missed
                .filter(|(view, _)| views.contains(view))
                .map(|(_, batch)| batch.clone())
                .collect(),
        )
    }
}
