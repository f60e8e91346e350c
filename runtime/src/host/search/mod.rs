//! Runs searches for callers. A search makes ordinary calls, each of which passes the pipeline.

mod tree;

use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::RulesId;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::{ConnectionBudget, FairPermit, FairSemaphore};
use alcove_search::{Batch, Batches, Bounds, Query, Search};
use alcove_storage::access::Who;
use async_trait::async_trait;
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
    /// A batch may have been found long ago, if the client was slow to read. So it is shown only
    /// under the rules that it was found under.
    async fn next_batch(&mut self) -> Result<Batch> {
        let batch = self.search.next_batch().await?;
        let call = self.tree.call().await?;
        if RulesId::of(&call.caller) != self.rules {
            return Err(Error::conflict(
                "the rules of access changed while the search ran; search again",
            ));
        }
        Ok(batch)
    }
}
