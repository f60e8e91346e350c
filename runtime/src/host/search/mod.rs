//! Runs searches for callers. A search makes ordinary calls, each of which passes the pipeline.

mod tree;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::RulesId;
use alcove_core::resource::{Call, Error, Operation, Result};
use alcove_core::sync::{ConnectionBudget, FairPermit, FairSemaphore};
use alcove_search::{Batch, Batches, Bounds, FoundKind, Query, Search};
use alcove_storage::access::Who;
use async_trait::async_trait;
use tokio::task::coop::consume_budget;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::tree::CallersTree;
use super::Host;

/// The most searches that one person has open, with all their tokens.
const MAX_PER_PERSON: usize = 8;

/// The most searches that are open. The byte budget usually runs out first.
const MAX_OPEN: usize = 1024;

/// How long a search waits for one of the same person's to end.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// What the searches of a host share.
pub(super) struct Searches {
    open: FairSemaphore,
    threads: FairSemaphore,
}

impl Default for Searches {
    fn default() -> Self {
        Self {
            open: FairSemaphore::new(MAX_OPEN).per_person(MAX_PER_PERSON),
            threads: Bounds::threads(),
        }
    }
}

/// One caller's search, which ends when this is dropped.
pub(crate) struct HostSearch {
    search: Search,
    tree: Arc<CallersTree>,
    /// The rules under which it began.
    rules: RulesId,
    _permit: FairPermit,
    _ended: DropGuard,
}

impl Host {
    /// Begins a search for `who`. It fails if a root is missing or refused.
    pub(crate) async fn search(
        &self,
        who: Who,
        budget: ConnectionBudget,
        query: Query,
    ) -> Result<HostSearch> {
        let caller = self.caller_for(&who, "search", &"").await?;
        let person = caller.fairness_key();
        let searches = &self.inner.searches;
        let Ok(permit) = timeout(MAX_WAIT, searches.open.acquire(person)).await else {
            return Err(Error::busy(format!(
                "{MAX_PER_PERSON} searches of yours are open; try again when one has ended"
            )));
        };

        let threads = searches.threads.clone();
        let bounds = Bounds::new(self.limits(), budget.clone(), threads, person);
        let ended = CancellationToken::new();
        let tree = Arc::new(CallersTree {
            host: self.clone(),
            who,
            budget,
            ended: ended.clone(),
        });
        let ended = ended.drop_guard();

        let limit = self.limits().search_time;
        let Ok(begun) = timeout(limit.0, Search::begin(tree.clone(), bounds, query)).await else {
            return Err(Error::timed_out(format!(
                "the roots were not opened in {limit} (limits.search_time)"
            )));
        };
        Ok(HostSearch {
            search: begun?,
            tree,
            rules: RulesId::of(&caller),
            _permit: permit,
            _ended: ended,
        })
    }
}

#[async_trait]
impl Batches for HostSearch {
    async fn next_batch(&mut self) -> Result<Batch> {
        let batch = self.search.next_batch().await?;
        let call = self.tree.call().await?;
        if RulesId::of(&call.caller) == self.rules {
            return Ok(batch);
        }
        Ok(still_in_reach(&self.tree.host, &call, batch).await)
    }
}

/// Takes out of a batch what a change of the rules has put out of reach. It may have been found
/// long ago, if the client was slow to read.
async fn still_in_reach(host: &Host, call: &Call, mut batch: Batch) -> Batch {
    let results = batch.results.iter().map(|found| {
        let key = (found.resource.to_string(), operation_behind(found.kind));
        (key, false)
    });
    let problems = batch.problems.iter();
    let problems = problems.map(|it| ((it.resource.clone(), Operation::List), false));
    let mut verdicts: HashMap<_, _> = results.chain(problems).collect();

    for ((resource, operation), is_in_reach) in &mut verdicts {
        consume_budget().await;
        if let Ok(uri) = host.parse_uri(resource) {
            *is_in_reach = host.readmit(call, *operation, &uri).await.is_ok();
        }
    }

    let is_in_reach = |resource: &str, operation| verdicts[&(resource.to_owned(), operation)];
    let results = &mut batch.results;
    results.retain(|found| is_in_reach(&found.resource, operation_behind(found.kind)));
    let problems = &mut batch.problems;
    problems.retain(|problem| is_in_reach(&problem.resource, Operation::List));
    batch
}

fn operation_behind(kind: FoundKind) -> Operation {
    match kind {
        FoundKind::Match | FoundKind::Context => Operation::Get,
        FoundKind::File | FoundKind::Directory => Operation::List,
    }
}
