//! What the tools need of a host.

use alcove_core::resource::{
    ByteRange, Download, Entry, Metadata, Place, Result, TransferKind, Write,
};
use alcove_core::sync::{Reserved, blocking};
use alcove_search::{Batches, Query};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde_json::{Map, Value};

/// A host, as one caller sees it. Each URI is as the model spelled it.
///
/// Any future may be dropped. A change that has been sent must then still run to its end.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Returns what the handshake says of each scheme that the caller may use, by its name.
    async fn schemes(&self) -> Result<Map<String, Value>>;

    async fn places(&self) -> Result<Vec<Place>>;

    async fn resolve(&self, uri: &str) -> Result<Metadata>;

    /// Opens a range of a file. Its etag, if it has one, must be no newer than its bytes.
    async fn open(&self, uri: &str, range: ByteRange) -> Result<Download>;

    async fn list(&self, uri: &str) -> Result<Reserved<Vec<Entry>>>;

    async fn search(&self, query: Query) -> Result<Box<dyn Batches>>;

    /// Returns a stream that has an item after each change of the resource, or of its entries.
    async fn watch(&self, uri: &str) -> Result<BoxStream<'static, ()>>;

    async fn write(&self, uri: &str, write: Write) -> Result<()>;

    async fn delete(&self, uri: &str, recursive: bool) -> Result<()>;

    async fn mkdir(&self, uri: &str) -> Result<()>;

    /// Moves or copies within one scheme, and fails if the destination exists.
    async fn transfer(&self, kind: TransferKind, source: &str, destination: &str) -> Result<()>;

    /// Sees to it that the request under way may hold `bytes` in memory, until it has been answered.
    async fn make_room(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Returns what keeps the request's room and its turn from being given to another.
    fn share(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

/// Runs `work` on a thread. It runs on if the request is dropped, and so holds the request's share.
pub(crate) async fn on_thread<T: Send + 'static>(
    backend: &dyn Backend,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let share = backend.share();
    blocking(move || {
        let _share = share;
        work()
    })
    .await
}
