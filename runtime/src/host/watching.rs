//! A served scheme as the source of a watch channel.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Host, Reply, Request};
use crate::access::Who;
use crate::resource::{Allowance, Call, Caller, Error, Feed, Filter, Operation, Result, Scope};
use crate::watch::{Source, Target};

struct Served {
    host: Host,
    scope: Arc<Scope>,
    allowance: Allowance,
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
        allowance: Allowance,
        keepsake: impl Send + Sync + 'static,
    ) -> Arc<dyn Source> {
        Arc::new(Served {
            host: self.clone(),
            scope,
            allowance,
            _keepsake: Box::new(keepsake),
        })
    }

    pub(crate) async fn admit_watcher(
        &self,
        who: &Who,
        scope: &Scope,
        allowance: &Allowance,
    ) -> Result<Caller> {
        let call = Call::new(self.caller(who).await?, allowance.clone());
        self.admit(&call, Operation::Watch, &scope.root)
            .await
            .map(|()| call.caller)
    }
}

#[async_trait]
impl Source for Served {
    async fn admit(&self, who: &Who) -> Result<Caller> {
        self.host
            .admit_watcher(who, &self.scope, &self.allowance)
            .await
    }

    async fn open(&self, reader: Caller) -> Result<Box<dyn Feed>> {
        match self
            .host
            .perform(
                &Call::new(reader, self.allowance.clone()),
                Request::Watch(self.scope.clone()),
            )
            .await?
        {
            Reply::Feed(feed) => Ok(feed),
            _ => Err(Error::failed("a watch gave no feed")),
        }
    }
}
