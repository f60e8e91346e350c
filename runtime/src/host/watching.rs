//! Connects a watch channel to the pipeline, which opens each of its feeds.

use std::sync::Arc;

use alcove_core::resource::{Call, Caller, Error, Feed, Filter, Operation, Result, Scope, Uri};
use alcove_core::sync::ConnectionBudget;
use alcove_storage::access::Who;
use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::{Host, Publishers};
use crate::watch::{Globs, Reader, Source, Target, Ticket};

/// Whoever makes a watch.
pub(crate) struct WatchMaker {
    pub who: Who,
    /// It is cancelled when they leave, which ends a channel that nobody has subscribed to.
    pub gone: CancellationToken,
    /// It counts the channel against their `limits.watches`, for as long as the channel lives.
    pub permit: Option<OwnedSemaphorePermit>,
}

impl Host {
    /// Parses what a watch is about. Compiling globs takes a while.
    pub(crate) fn watch_target(
        &self,
        root: String,
        recursive: bool,
        globs: Globs,
    ) -> Result<Target> {
        let scope = Scope {
            root: self.parse_uri(&root)?,
            recursive,
            filter: Filter::new(&globs.includes, &globs.excludes)?,
        };
        Ok(Target {
            root,
            scope: Arc::new(scope),
            globs,
        })
    }

    /// Opens a watch through the pipeline, and makes a channel of it.
    pub(crate) async fn create_watch(
        &self,
        call: &Call,
        target: Target,
        maker: WatchMaker,
        publishers: Option<Box<dyn Publishers>>,
    ) -> Result<Ticket> {
        let source = Arc::new(PipelineSource {
            host: self.clone(),
            scope: target.scope.clone(),
            budget: call.budget.clone(),
            publishers,
            _permit: maker.permit,
        });
        let feed = source.open_feed(call).await?;
        Ok(self
            .watches()
            .create(maker.who, target, source, feed, maker.gone))
    }

    /// Puts the reader of a watch on `root` through the gate, as before each batch.
    pub(super) async fn admit_reader(&self, call: Call, root: &Uri) -> Result<Reader> {
        let pass = self.admit(&call, Operation::Watch, root).await?;
        Ok(Reader {
            caller: call.caller,
            shape: self.shape(root.scheme()),
            canonical_root: pass.canonical,
        })
    }

    /// Lets `who` join a channel that exists already. Returns `None` if there is no such channel.
    pub(crate) async fn admit_subscriber(
        &self,
        channel: &str,
        who: &Who,
    ) -> Result<Option<Ticket>> {
        let outcome = self.watches().admit(channel, who).await;
        self.audited(who, Operation::Watch.as_str(), &channel, outcome)
    }
}

struct PipelineSource {
    host: Host,
    scope: Arc<Scope>,
    /// The maker's budget pays for the feeds of every reader.
    budget: ConnectionBudget,
    publishers: Option<Box<dyn Publishers>>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl PipelineSource {
    async fn open_feed(&self, call: &Call) -> Result<Box<dyn Feed>> {
        let publishers = self.publishers.as_deref();
        let scope = self.scope.clone();
        self.host.open_feed(call, scope, publishers).await
    }
}

#[async_trait]
impl Source for PipelineSource {
    async fn admit(&self, who: &Who) -> Result<Reader> {
        let caller = self.host.current_caller(who).await?;
        let call = Call::new(caller, self.budget.clone());
        self.host.admit_reader(call, &self.scope.root).await
    }

    async fn open(&self, reader: Caller) -> Result<Box<dyn Feed>> {
        let call = Call::new(reader, self.budget.clone());
        match self.open_feed(&call).await {
            // This reader asked the publisher nothing, so its error is no answer to pass on.
            Err(error) if error.relayed().is_some() => Err(Error::failed(error)),
            outcome => outcome,
        }
    }
}
