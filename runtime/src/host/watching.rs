//! A served scheme as the source of a watch channel.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Host, Reply, Request};
use crate::watch::{Source, Target};
use alcove_core::resource::{Call, Caller, Error, Feed, Filter, Operation, Result, Scope};
use alcove_core::sync::ConnectionBudget;
use alcove_storage::access::Who;

struct Served {
    host: Host,
    scope: Arc<Scope>,
    budget: ConnectionBudget,
    /// Whatever its maker wants kept for as long as the channel lives.
    _keepsake: Box<dyn Send + Sync>,
}

impl Host {
    pub(crate) fn watch_target(
        &self,
        root: String,
        recursive: bool,
        includes: Vec<String>,
        excludes: Vec<String>,
    ) -> Result<Target> {
        let scope = Scope {
            root: self.settle(&root)?,
            recursive,
            filter: Filter::new(&includes, &excludes)?,
        };
        Ok(Target {
            root,
            scope: Arc::new(scope),
            includes,
            excludes,
        })
    }

    pub(crate) fn watch_source(
        &self,
        scope: Arc<Scope>,
        budget: ConnectionBudget,
        keepsake: impl Send + Sync + 'static,
    ) -> Arc<dyn Source> {
        Arc::new(Served {
            host: self.clone(),
            scope,
            budget,
            _keepsake: Box::new(keepsake),
        })
    }

    pub(crate) async fn admit_watcher(
        &self,
        who: &Who,
        scope: &Scope,
        budget: &ConnectionBudget,
    ) -> Result<Caller> {
        let call = Call::new(self.caller(who).await?, budget.clone());
        self.admit(&call, Operation::Watch, &scope.root)
            .await
            .map(|()| call.caller)
    }
}

#[async_trait]
impl Source for Served {
    async fn admit(&self, who: &Who) -> Result<Caller> {
        self.host
            .admit_watcher(who, &self.scope, &self.budget)
            .await
    }

    async fn open(&self, reader: Caller) -> Result<Box<dyn Feed>> {
        match self
            .host
            .perform(
                &Call::new(reader, self.budget.clone()),
                Request::Watch(self.scope.clone()),
            )
            .await?
        {
            Reply::Feed(feed) => Ok(feed),
            _ => Err(Error::failed("a watch gave no feed")),
        }
    }
}
