//! A watch that goes on when the provider of its scheme is replaced, or is removed and comes back.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Call, Caller, Change, ChangeKind, Feed, Request, Result, Scope};
use alcove_core::sync::ConnectionBudget;
use async_trait::async_trait;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Host, Publishers};

/// How often a watch that has lost its provider looks for another.
const RETRY: Duration = Duration::from_secs(1);

struct LastingFeed {
    host: Host,
    scope: Arc<Scope>,
    budget: ConnectionBudget,
    /// It is `None` from the end of one provider until another has opened the watch.
    current: Option<Opened>,
    /// Whether the reader has been told that the root is gone.
    is_reported_gone: bool,
}

/// The feed of one provider.
struct Opened {
    feed: Box<dyn Feed>,
    retired: CancellationToken,
}

impl Host {
    /// Opens a watch through the pipeline.
    pub(super) async fn open_feed(
        &self,
        call: &Call,
        scope: Arc<Scope>,
        publishers: Option<&dyn Publishers>,
    ) -> Result<Box<dyn Feed>> {
        if self.provider_of(scope.root.scheme()).is_none() {
            let opening = self.perform(call, Request::watch(scope), publishers);
            return opening.await?.into_feed();
        }
        Ok(Box::new(LastingFeed {
            current: Some(self.open_on_provider(call, &scope).await?),
            host: self.clone(),
            scope,
            budget: call.budget.clone(),
            is_reported_gone: false,
        }))
    }

    async fn open_on_provider(&self, call: &Call, scope: &Arc<Scope>) -> Result<Opened> {
        // This comes first, so that a replacement during the call is not missed.
        let scheme = self.inner.router.scheme(scope.root.scheme());
        let retired = scheme.map(|scheme| scheme.retired.clone());

        let reply = self
            .perform(call, Request::watch(scope.clone()), None)
            .await?;
        Ok(Opened {
            feed: reply.into_feed()?,
            retired: retired.unwrap_or_default(),
        })
    }
}

impl LastingFeed {
    fn drop_if_retired(&mut self) {
        self.current.take_if(|it| it.retired.is_cancelled());
    }

    /// Tries whatever serves the scheme now, and returns what the reader is to be told of that.
    async fn reopen(&mut self, reader: &Caller) -> Option<ChangeKind> {
        if self.host.serves(&self.scope.root) {
            let call = Call::new(reader.clone(), self.budget.clone());
            self.current = self.host.open_on_provider(&call, &self.scope).await.ok();
        }

        let was_gone = self.is_reported_gone;
        self.is_reported_gone = self.current.is_none();
        match (was_gone, self.is_reported_gone) {
            (false, false) => Some(ChangeKind::Updated),
            (false, true) => Some(ChangeKind::Deleted),
            (true, false) => Some(ChangeKind::Added),
            (true, true) => None,
        }
    }
}

#[async_trait]
impl Feed for LastingFeed {
    async fn ready(&mut self) {
        match &mut self.current {
            Some(Opened { feed, retired }) => {
                retired.run_until_cancelled(feed.ready()).await;
            }
            None => sleep(RETRY).await,
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        self.drop_if_retired();
        if let Some(opened) = &mut self.current {
            return opened.feed.take(reader).await;
        }
        let kind = self.reopen(reader).await;
        Vec::from_iter(kind.map(|kind| Change::new(self.scope.root.clone(), kind)))
    }

    fn withhold(&mut self) {
        self.drop_if_retired();
        if let Some(opened) = &mut self.current {
            opened.feed.withhold();
        }
    }
}
