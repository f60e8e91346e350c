//! A search, which an Alcove runs for itself. On any other host it runs here, and walks the tree.

use std::sync::Arc;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{Error, Limits, Result};
use alcove_core::sync::Budget;
use alcove_core::units::TimeSpan;
use alcove_search::{Batch, Batches, Bounds, Query, Search};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::tree::RemoteTree;
use super::{Remote, malformed_answer};

impl Remote {
    /// Begins a search. It fails if the query is malformed, or if a root is missing or refused.
    pub async fn search(&self, query: Query) -> Result<Box<dyn Batches>> {
        let is_served = query.roots().all(|root| self.has_transfers(root));
        if !is_served || self.advertised["alcove.search"].is_null() {
            return self.search_here(query).await;
        }

        let mut first = self
            .root_request("alcove/createSearch", json!(query))
            .await?;
        Ok(Box::new(HostsSearch {
            remote: self.clone(),
            id: Some(first["search"].take()),
            next: Next::Received(Batch::deserialize(first).map_err(malformed_answer)?),
        }))
    }

    /// A search that has failed as busy has ended, so the request is not repeated.
    async fn read_search(mut self, id: Value) -> Result<Batch> {
        self.patience = None;
        let params = json!({ "channel": ROOT_RESOURCE_URI, "search": id });
        let result = self.request_unparsed("alcove/readSearch", params).await?;
        result.parse().map_err(malformed_answer)
    }

    async fn search_here(&self, query: Query) -> Result<Box<dyn Batches>> {
        let mut limits = Limits::default();
        // These two keep a daemon free for others. Here the user can end a search at any time.
        limits.search_time.0 = TimeSpan::LONGEST;
        limits.search_results = u64::MAX;

        let budget = Budget::for_operator_alone(&limits).for_connection("");
        let tree = RemoteTree::new(self.clone(), budget.clone());
        let bounds = Bounds::new(&limits, budget, Bounds::threads(), "");
        Ok(Box::new(
            Search::begin(Arc::new(tree), bounds, query).await?,
        ))
    }
}

/// A search that runs on the host. Dropping it cancels that.
struct HostsSearch {
    remote: Remote,
    /// It is `None` once the search has ended.
    id: Option<Value>,
    next: Next,
}

/// The next batch. It is asked for ahead, so that the host works while this program prints.
enum Next {
    Received(Batch),
    Requested(AbortOnDropHandle<Result<Batch>>),
}

#[async_trait]
impl Batches for HostsSearch {
    async fn next_batch(&mut self) -> Result<Batch> {
        let batch = match &mut self.next {
            Next::Received(batch) => std::mem::take(batch),
            Next::Requested(task) => task.await.map_err(Error::from_source)??,
        };

        if batch.end.is_some() {
            self.id = None;
        }
        if let Some(id) = self.id.clone() {
            let reading = tokio::spawn(self.remote.clone().read_search(id));
            self.next = Next::Requested(AbortOnDropHandle::new(reading));
        }
        Ok(batch)
    }
}

impl Drop for HostsSearch {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), Handle::try_current()) {
            let remote = self.remote.clone();
            let params = json!({ "search": id });
            runtime.spawn(async move { remote.root_request("alcove/cancelSearch", params).await });
        }
    }
}
