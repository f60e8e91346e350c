//! The host's one sequence of batches, and the recent ones for a client that reconnects.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Batch;
use super::batch::Changes;
use super::view::ViewState;

/// These two bound what is kept. A client that has missed more is told to look again.
const MAX_BATCHES: usize = 1000;
const MAX_WEIGHT: usize = 4 << 20;

#[derive(Default)]
pub(super) struct History {
    /// The number of the latest batch, on any channel.
    seq: u64,
    /// The latest batches, with no gap in their numbers.
    recent: VecDeque<Sent>,
    weight: usize,
}

struct Sent {
    view_id: u64,
    batch: Arc<Batch>,
}

impl History {
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// Gives `changes` the next number, and remembers them as a batch of `view`.
    pub fn record(&mut self, view: &ViewState, changes: Changes) -> Arc<Batch> {
        self.seq += 1;
        self.weight += changes.weight();
        let batch = Arc::new(Batch {
            channel: view.channel.clone(),
            seq: self.seq,
            changes,
            root: view.root.clone(),
        });
        self.recent.push_back(Sent {
            view_id: view.id,
            batch: batch.clone(),
        });

        while (self.recent.len() > MAX_BATCHES || self.weight > MAX_WEIGHT)
            && let Some(oldest) = self.recent.pop_front()
        {
            self.weight -= oldest.batch.changes.weight();
        }
        batch
    }

    /// Returns what these views were sent after `last_seen`, or `None` if some of it may have been
    /// forgotten.
    pub fn since(&self, last_seen: u64, view_ids: &[u64]) -> Option<Vec<Arc<Batch>>> {
        let missed = usize::try_from(self.seq.checked_sub(last_seen)?).ok()?;
        let first = self.recent.len().checked_sub(missed)?;
        let batches = self
            .recent
            .range(first..)
            .filter(|sent| view_ids.contains(&sent.view_id))
            .map(|sent| sent.batch.clone());
        Some(batches.collect())
    }
}
