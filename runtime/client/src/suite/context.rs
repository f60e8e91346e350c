//! What a case works with, and the steps that several cases share.
//!
//! A case calls its resources by short names such as `f` or `d/sub`. The context puts a prefix of
//! the case's own before each, so that no case meets the resources of another case or another run.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use alcove_core::resource::{
    ByteRange, ChangeKind, Changed, ErrorKind, Operation, Result, TransferKind, Uri,
};
use bytes::Bytes;
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Subject;
use super::case::{CaseResult, ensure, expect_error, skip};
use crate::remote::{DeleteMode, IfExists, Remote, RemoteWatch, WriteOptions};
use crate::uri::child_uri;

/// The longest wait for a watch to report a change. It is long enough for a provider that polls.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(6);

/// The number of bytes of a resource that a failure quotes, so that its reason stays short.
const MAX_QUOTED_BYTES: usize = 60;

/// The context of one run of one case.
pub(super) struct CaseContext<'a> {
    pub remote: &'a Remote,
    pub subject: &'a Subject,
    /// The names of the operations that the scheme advertises.
    pub operations: &'a [String],
    /// The start of each name that the case makes.
    pub prefix: String,
    /// Whether any of its reads has succeeded.
    pub has_read: Cell<bool>,
}

impl CaseContext<'_> {
    /// Whether the scheme advertises `operation`.
    pub fn supports(&self, operation: Operation) -> bool {
        let wanted = operation.as_str();
        self.operations.iter().any(|name| name == wanted)
    }

    /// Returns the URI of the directory in which the case makes its resources.
    pub fn directory(&self) -> &str {
        let subject = self.subject;
        subject.write_under.as_ref().unwrap_or(&subject.root)
    }

    /// Returns the URI of the resource that the case calls `name`.
    pub fn uri(&self, name: &str) -> String {
        child_uri(self.directory(), format!("{}{name}", self.prefix))
    }

    pub async fn read(&self, name: &str) -> Result<Vec<u8>> {
        let content = self.remote.read(&self.uri(name)).await?;
        self.has_read.set(true);
        Ok(content.data)
    }

    pub async fn put(&self, name: &str, data: impl AsRef<[u8]>) -> Result<()> {
        self.put_with(name, data, &WriteOptions::default()).await
    }

    pub async fn put_with(
        &self,
        name: &str,
        data: impl AsRef<[u8]>,
        options: &WriteOptions,
    ) -> Result<()> {
        let uri = self.uri(name);
        self.remote.write(&uri, data.as_ref(), options).await
    }

    pub async fn mkdir(&self, name: &str) -> Result<()> {
        self.remote.mkdir(&self.uri(name)).await
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let uri = self.uri(name);
        self.remote.delete(&uri, DeleteMode::NonRecursive).await
    }

    pub async fn delete_recursively(&self, name: &str) -> Result<()> {
        let uri = self.uri(name);
        self.remote.delete(&uri, DeleteMode::Recursive).await
    }

    pub async fn transfer(
        &self,
        kind: TransferKind,
        from: &str,
        to: &str,
        if_exists: IfExists,
    ) -> Result<()> {
        let from = self.uri(from);
        let to = self.uri(to);
        self.remote.transfer(kind, &from, &to, if_exists).await
    }

    /// Returns the etag of `name`, or skips the case if the scheme gives none.
    pub async fn etag(&self, name: &str) -> CaseResult<Value> {
        let mut metadata = self.remote.resolve(&self.uri(name)).await?;
        match metadata["etag"].take() {
            Value::Null => skip("resolve gives no etag"),
            etag => Ok(etag),
        }
    }

    /// Fails unless `name` reads as `expected`.
    pub async fn expect_content(&self, name: &str, expected: impl AsRef<[u8]>) -> CaseResult {
        let expected = expected.as_ref();
        let actual = self.read(name).await?;

        let reason = format!(
            "{} holds {:?}, not {:?}",
            self.uri(name),
            excerpt(&actual),
            excerpt(expected)
        );
        ensure(actual == expected, reason)
    }

    /// Fails unless `range` of `uri` is that range of `content`, and has its size if it gives one.
    pub async fn expect_range(&self, uri: &str, range: ByteRange, content: &[u8]) -> CaseResult {
        let size = content.len() as u64;
        let download = self.remote.download(uri, range).await?;
        if let Some(given) = download.metadata.size {
            let reason = format!("{uri} has {size} bytes, but a ranged read says {given}");
            ensure(given == size, reason)?;
        }

        let chunks: Vec<Bytes> = download.body.try_collect().await?;
        let part = range.within(size);
        ensure(
            chunks.concat() == content[part.start as usize..part.end as usize],
            format!("a read of the bytes {part:?} of {uri} gives others"),
        )
    }

    /// Checks ranges at the start, in the middle, at the end and past the end of `content`.
    pub async fn expect_ranges(&self, uri: &str, content: &[u8]) -> CaseResult {
        let size = content.len() as u64;
        let from = |offset| ByteRange {
            offset,
            length: None,
        };
        let ranges = [
            ByteRange::new(0, 1),
            ByteRange::new(size / 3, size / 2),
            ByteRange::new(size.saturating_sub(2), 10),
            from(1),
            from(size),
            from(size + 10),
        ];
        for range in ranges {
            self.expect_range(uri, range, content).await?;
        }
        Ok(())
    }

    /// Fails unless a read of `name` is refused as not found.
    pub async fn expect_missing(&self, name: &str) -> CaseResult {
        let read = self.read(name).await;
        expect_error(read, ErrorKind::NotFound, "a read of what is not there")
    }

    /// Fails unless `watch` reports a change of `kind` to `name` in time.
    pub async fn expect_change(
        &self,
        watch: &mut RemoteWatch,
        name: &str,
        kind: ChangeKind,
    ) -> CaseResult {
        let uri = Uri::parse(&self.uri(name))?;
        let waiting = wait_for_change(watch, &uri, kind);
        let is_reported = timeout(CHANGE_TIMEOUT, waiting).await.unwrap_or(false);

        let kind = json!(kind);
        ensure(
            is_reported,
            format!("the watch did not report {uri} as {kind}: announce it, or find it in a poll"),
        )
    }
}

/// Returns the start of `bytes` as text.
fn excerpt(bytes: &[u8]) -> Cow<'_, str> {
    let length = bytes.len().min(MAX_QUOTED_BYTES);
    String::from_utf8_lossy(&bytes[..length])
}

/// Discards changes up to the one that is described. Returns `false` if the watch ends first.
async fn wait_for_change(watch: &mut RemoteWatch, uri: &Uri, kind: ChangeKind) -> bool {
    while let Some(changes) = watch.next().await {
        for change in changes {
            if change.kind == kind && is_change_to(&change, uri) {
                return true;
            }
        }
    }
    false
}

/// Compares the names in the two URIs, since a host need not spell a URI as the case does.
fn is_change_to(change: &Changed, uri: &Uri) -> bool {
    Uri::parse(&change.uri).is_ok_and(|changed| changed.names().eq(uri.names()))
}
