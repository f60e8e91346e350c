//! Runs the steps of a search, several at a time, and hands on their results in order.
//!
//! The queue holds all known work in the order of its results. A step that ends is replaced there by
//! its output and by the steps that follow from it. The earliest steps that wait are started first.
//! Steps are started only during [`Search::next_batch`], so a search whose client has stopped
//! reading soon holds nothing but a bounded amount of memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::Reservation;
use alcove_core::units::TimeSpan;
use async_trait::async_trait;
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::batch::{Batch, End, FoundKind, Status, Totals};
use crate::pattern::{MAX_COMPILED_BYTES, Pattern, filter_of};
use crate::query::{Query, TargetKind};
use crate::root;
use crate::step::{Output, Plan, Shared, Step, on_thread};
use crate::tree::{Bounds, Tree, cores};

/// A batch is handed on once it has this many bytes.
const BATCH_BYTES: usize = 128 * 1024;

/// How long a batch that has something waits for more.
const GATHER_TIME: Duration = Duration::from_millis(20);

/// How long a batch waits for anything. An empty one shows that the search is alive.
const MAX_SILENCE: Duration = Duration::from_millis(250);

/// Once this many bytes of results wait for an earlier step, no later step is started.
const MAX_HELD_BYTES: usize = 2 << 20;

/// The most steps that run at once, on a machine with the cores for them.
const MAX_RUNNING: usize = 16;

/// The most problems that are named. The totals count them all.
const MAX_NAMED_PROBLEMS: usize = 1000;

/// The results of a search, wherever it runs. Dropping it cancels the search.
#[async_trait]
pub trait Batches: Send {
    /// Returns the next batch. It must not be called after an error, or after the batch that has
    /// the [end](Batch::end).
    async fn next_batch(&mut self) -> Result<Batch>;
}

/// A search that is under way.
pub struct Search {
    shared: Arc<Shared>,
    queue: VecDeque<Slot>,
    running: JoinSet<Result<(Output, Vec<Step>)>>,
    max_running: usize,
    /// The bytes of the outputs in the queue.
    held_bytes: usize,
    /// The time for which it has worked. Waiting for its client does not count.
    elapsed: Duration,
    matches: u64,
    named_problems: usize,
    totals: Totals,
    _pattern_reservation: Reservation,
    _cancel_at_drop: DropGuard,
}

enum Slot {
    Waiting(Step),
    Running(Id),
    Done(Box<Output>),
}

impl Search {
    /// Begins a search. It fails if the query is malformed, or if a root is missing or refused.
    pub async fn begin(tree: Arc<dyn Tree>, bounds: Bounds, query: Query) -> Result<Self> {
        query.check()?;
        let reservation = bounds.budget.reserve(MAX_COMPILED_BYTES).await?;
        let compiling = on_thread(&bounds, move || {
            let filters: Result<Vec<_>> = query.targets.iter().map(filter_of).collect();
            Ok((Pattern::new(&query)?, filters?, query))
        });
        let (pattern, filters, query) = compiling.await?;

        let ended = CancellationToken::new();
        let shared = Arc::new(Shared {
            tree,
            bounds,
            query,
            pattern,
            ended: ended.clone(),
        });
        let mut search = Self {
            shared: shared.clone(),
            queue: VecDeque::new(),
            running: JoinSet::new(),
            // A step spends some of its time waiting, for a store or for a thread.
            max_running: MAX_RUNNING.min(2 * cores() + 2),
            held_bytes: 0,
            elapsed: Duration::ZERO,
            matches: 0,
            named_problems: 0,
            totals: Totals::default(),
            _pattern_reservation: reservation,
            _cancel_at_drop: ended.drop_guard(),
        };

        for (target, filter) in shared.query.targets.iter().zip(filters) {
            let target = Arc::new(target.clone());
            let filter = Arc::new(filter);
            for root in &target.roots {
                let root = shared.tree.parse_uri(root)?;
                let plan = Arc::new(Plan {
                    shared: shared.clone(),
                    target: target.clone(),
                    filter: filter.clone(),
                    shape: shared.tree.shape(root.scheme()),
                    scans: target.kind == TargetKind::FileText
                        && shared.tree.has_scan(root.scheme()),
                    root,
                });
                let mut output = root::open(&plan).await?;
                let next = output.complete(&plan).await?;
                search.insert(search.queue.len(), output, next);
            }
        }
        Ok(search)
    }

    /// Puts an output, and the steps that follow from it, at `index` of the queue.
    fn insert(&mut self, index: usize, output: Output, next: Vec<Step>) {
        self.totals += output.totals;
        let mut slots = Vec::with_capacity(next.len() + 1);
        if !output.is_empty() {
            self.held_bytes += output.weight;
            slots.push(Slot::Done(Box::new(output)));
        }
        slots.extend(next.into_iter().map(Slot::Waiting));

        // What lies before the index is short, and what lies after it may be very long.
        let earlier: Vec<_> = self.queue.drain(..index).collect();
        for slot in earlier.into_iter().chain(slots).rev() {
            self.queue.push_front(slot);
        }
    }

    fn start_steps(&mut self) {
        for index in 0..self.queue.len() {
            // The first step must run whatever else does, since all results wait for its own.
            let is_ahead = self.held_bytes >= MAX_HELD_BYTES;
            if index > 0 && (is_ahead || self.running.len() >= self.max_running) {
                return;
            }
            if matches!(self.queue[index], Slot::Waiting(_))
                && let Some(Slot::Waiting(step)) = self.queue.remove(index)
            {
                let id = self.running.spawn(step.run()).id();
                self.queue.insert(index, Slot::Running(id));
            }
        }
    }

    async fn complete_a_step(&mut self) -> Result<()> {
        let Some(joined) = self.running.join_next_with_id().await else {
            return Ok(());
        };
        let (id, outcome) = joined.map_err(Error::from_source)?;
        let (output, next) = outcome?;

        let is_its_slot = |slot: &Slot| matches!(slot, Slot::Running(running) if *running == id);
        if let Some(index) = self.queue.iter().position(is_its_slot) {
            self.queue.remove(index);
            self.insert(index, output, next);
        }
        Ok(())
    }

    /// Moves the results at the front of the queue to `batch`, for as long as `room` lasts.
    fn take_results(&mut self, batch: &mut Batch, room: &mut usize) {
        let max_results = self.max_results();
        while let Some(Slot::Done(output)) = self.queue.front_mut() {
            for problem in output.problems.drain(..) {
                if self.named_problems < MAX_NAMED_PROBLEMS {
                    self.named_problems += 1;
                    *room = room.saturating_sub(problem.weight());
                    batch.problems.push(problem);
                }
            }

            while *room > 0
                && let Some(found) = output.results.pop_front()
            {
                self.matches += u64::from(found.kind != FoundKind::Context);
                if self.matches > max_results {
                    return;
                }
                *room = room.saturating_sub(found.weight());
                batch.results.push(found);
            }
            if !output.is_empty() {
                return;
            }
            self.held_bytes -= output.weight;
            self.queue.pop_front();
        }
    }

    fn max_results(&self) -> u64 {
        let asked = self.shared.query.max_results.unwrap_or(u64::MAX);
        asked.min(self.shared.bounds.max_results)
    }

    fn max_time(&self) -> Duration {
        let asked = self.shared.query.timeout_ms.unwrap_or(u64::MAX);
        Duration::from_millis(asked).min(self.shared.bounds.max_time)
    }

    /// Returns how the search has ended, if it has.
    fn end(&self, elapsed: Duration) -> Option<End> {
        let bounds = &self.shared.bounds;
        let key = |is_hosts: bool, key| if is_hosts { key } else { "" };

        let reason = if self.matches > self.max_results() {
            let limit = self.max_results();
            let key = key(limit == bounds.max_results, " (limits.search_results)");
            Some(format!("it found more than {limit} results{key}"))
        } else if self.queue.is_empty() {
            None
        } else if elapsed >= self.max_time() {
            let limit = TimeSpan(self.max_time());
            let key = key(limit.0 == bounds.max_time, " (limits.search_time)");
            Some(format!("it ran for {limit}{key}"))
        } else {
            return None;
        };
        Some(End {
            status: match reason {
                Some(_) => Status::LimitReached,
                None => Status::Exhausted,
            },
            reason,
            totals: self.totals,
        })
    }
}

#[async_trait]
impl Batches for Search {
    async fn next_batch(&mut self) -> Result<Batch> {
        let began = Instant::now();
        let time_left = self.max_time().saturating_sub(self.elapsed);
        let mut batch = Batch::default();
        let mut room = BATCH_BYTES;

        loop {
            self.take_results(&mut batch, &mut room);
            batch.end = self.end(self.elapsed + began.elapsed());
            if batch.end.is_some() {
                return Ok(batch);
            }
            // They run on while the batch is on its way.
            self.start_steps();

            let wait = match room {
                0 => break,
                BATCH_BYTES => MAX_SILENCE,
                _ => GATHER_TIME,
            };
            if began.elapsed() >= wait {
                break;
            }
            let deadline = began + wait.min(time_left);
            if let Ok(outcome) = timeout_at(deadline, self.complete_a_step()).await {
                outcome?;
            }
        }
        self.elapsed += began.elapsed();
        Ok(batch)
    }
}
