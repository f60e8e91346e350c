use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{
    Allowance, Caller, Charged, Content, Entry, Error, Feed, Metadata, Operation, Operations,
    Result, Scope, Uri, Write,
};

/// One call, as a store sees it.
pub(crate) struct Call {
    pub caller: Caller,
    pub allowance: Allowance,
    /// Set for a call that changes nothing: once its client has gone, it need not wait for its turn.
    pub client_gone: Option<CancellationToken>,
}

impl Call {
    pub fn new(caller: Caller, allowance: Allowance) -> Self {
        Self {
            caller,
            allowance,
            client_gone: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Shape {
    #[default]
    Tree,
    Records,
}

/// What a store says of itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub shape: Shape,
    pub operations: Operations,
    pub manifest: Option<serde_json::Value>,
}

/// What serves one scheme. The host calls only the operations in its description, and only
/// once the gate has let the call through.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    fn description(&self) -> Arc<Description>;

    /// Whether the store opens to this reader what their grants do not.
    async fn authorize(&self, _call: &Call, _uri: &Uri, _operation: Operation) -> bool {
        false
    }

    async fn read(&self, call: &Call, uri: &Uri) -> Result<Charged<Content>>;
    /// Sorted.
    async fn list(&self, call: &Call, uri: &Uri) -> Result<Charged<Vec<Entry>>>;
    async fn resolve(&self, call: &Call, uri: &Uri, follow_links: bool) -> Result<Metadata>;
    async fn write(&self, call: &Call, uri: &Uri, write: Write) -> Result<()>;
    async fn delete(&self, call: &Call, uri: &Uri, recursive: bool) -> Result<()>;
    async fn mkdir(&self, call: &Call, uri: &Uri) -> Result<()>;
    async fn rename(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
    async fn copy(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
    async fn watch(&self, call: &Call, scope: Arc<Scope>) -> Result<Box<dyn Feed>>;
}

/// Runs work that may block, off the runtime's own threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::failed)?
}
