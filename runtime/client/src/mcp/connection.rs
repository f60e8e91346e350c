//! The MCP server's connection to the host.
//!
//! The server may outlive any one run of the host. It therefore connects when it first needs to,
//! and connects again whenever the connection has broken.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::Result;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::Endpoint;
use crate::remote::{Remote, RemoteWatch};

/// The pause between attempts to reopen a watch, so that a host that is down costs no busy loop.
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// The task that passes on the changes of one resource. Dropping it ends the subscription.
pub(super) type Subscription = AbortOnDropHandle<()>;

/// A connection that is opened on demand. Its clones share the connection.
#[derive(Clone)]
pub(super) struct Connection {
    endpoint: Endpoint,
    current: Arc<Mutex<Option<Remote>>>,
}

impl Connection {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            current: Arc::default(),
        }
    }

    /// Returns a connection that has just answered a ping, or else a new one.
    ///
    /// Checking first, rather than retrying a request that failed, means that no write is ever
    /// sent twice.
    pub async fn remote(&self) -> Result<Remote> {
        let mut current = self.current.lock().await;
        if let Some(remote) = current.as_ref()
            && remote.is_connected().await
        {
            return Ok(remote.clone());
        }

        let remote = self.endpoint.connect().await?;
        *current = Some(remote.clone());
        Ok(remote)
    }

    /// Watches `uri`, and calls `notify` with it after each batch of changes.
    ///
    /// If the connection breaks, the watch is reopened. `notify` is then called too, since the
    /// resource may have changed meanwhile.
    pub async fn subscribe<F: Future + Send>(
        &self,
        uri: &str,
        notify: impl Fn(String) -> F + Send + 'static,
    ) -> Result<Subscription> {
        let mut watch = self.watch(uri).await?;

        let connection = self.clone();
        let uri = uri.to_owned();
        let task = tokio::spawn(async move {
            loop {
                if watch.next().await.is_none() {
                    watch = connection.reopen_watch(&uri).await;
                }
                notify(uri.clone()).await;
            }
        });
        Ok(AbortOnDropHandle::new(task))
    }

    async fn watch(&self, uri: &str) -> Result<RemoteWatch> {
        let remote = self.remote().await?;
        remote.watch(uri).await
    }

    /// Tries to watch `uri` for as long as it takes.
    async fn reopen_watch(&self, uri: &str) -> RemoteWatch {
        loop {
            match self.watch(uri).await {
                Ok(watch) => return watch,
                Err(_) => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }
}
