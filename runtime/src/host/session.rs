//! Calling a host in process.

use std::sync::Arc;

use serde::Deserialize;

use super::{Host, Reply, Request};
use crate::watch::{Batch, Sink, Subscription};
use alcove_core::resource::{
    Call, ChangeKind, Content, Entry, Error, Metadata, Result, Uri, Write,
};
use alcove_core::sync::{ConnectionBudget, Inbox};
use alcove_storage::access::Who;

/// Calls made as one caller, through the same gate and limits as a client's.
///
/// A change that has begun runs to its end, even if its future is dropped.
#[derive(Clone)]
pub struct Session {
    host: Host,
    who: Who,
    budget: ConnectionBudget,
}

impl Host {
    /// A session as the operator, whom no grant limits.
    pub fn operator(&self) -> Session {
        self.session(Who::Operator)
    }

    /// A session as a person of the users file, whom you have signed in yourself. Their grants are
    /// looked up at each call.
    pub fn person(&self, id: &str) -> Session {
        self.session(Who::Person {
            id: id.into(),
            token: None,
        })
    }

    fn session(&self, who: Who) -> Session {
        Session {
            host: self.clone(),
            budget: self.0.budget.for_connection(&who),
            who,
        }
    }
}

fn mismatch<T>() -> Result<T> {
    Err(Error::failed("the reply is not of the request's kind"))
}

impl Session {
    async fn call(&self, request: Request) -> Result<Reply> {
        let (host, changes) = (self.host.clone(), request.changes());
        let caller = host
            .caller_for(&self.who, request.operation().as_str(), &request)
            .await?;
        let call = Call::new(caller, self.budget.clone());
        let performing = self
            .host
            .0
            .tasks
            .track_future(async move { host.perform(&call, request).await });
        // A write lands, and must be audited and waited for, even if this future is dropped.
        if changes {
            tokio::spawn(performing).await.map_err(Error::failed)?
        } else {
            performing.await
        }
    }

    /// A whole resource.
    pub async fn read(&self, uri: &str) -> Result<Content> {
        if let Reply::Content(content) = self.call(Request::Read(self.host.settle(uri)?)).await? {
            Ok(content.value)
        } else {
            mismatch()
        }
    }

    /// One directory: directories first, then by name.
    pub async fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        if let Reply::Entries(entries) = self.call(Request::List(self.host.settle(uri)?)).await? {
            Ok(entries.value)
        } else {
            mismatch()
        }
    }

    /// What a URI is.
    pub async fn resolve(&self, uri: &str, follow_links: bool) -> Result<Metadata> {
        let request = Request::Resolve {
            uri: self.host.settle(uri)?,
            follow_links,
        };
        let Reply::Metadata(metadata) = self.call(request).await? else {
            return mismatch();
        };
        Ok(Metadata {
            uri: Uri::as_sent(metadata.uri, uri),
            ..metadata
        })
    }

    /// Writes, splices or creates a resource.
    pub async fn write(&self, uri: &str, write: Write) -> Result<()> {
        self.call(Request::Write {
            uri: self.host.settle(uri)?,
            write,
        })
        .await
        .map(drop)
    }

    /// Removes a file or an empty directory, or any directory when `recursive`.
    pub async fn delete(&self, uri: &str, recursive: bool) -> Result<()> {
        self.call(Request::Delete {
            uri: self.host.settle(uri)?,
            recursive,
        })
        .await
        .map(drop)
    }

    /// Makes a directory and the parents that it needs.
    pub async fn mkdir(&self, uri: &str) -> Result<()> {
        self.call(Request::Mkdir(self.host.settle(uri)?))
            .await
            .map(drop)
    }

    /// Moves within one scheme.
    pub async fn rename(
        &self,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        let (source, destination) = (self.host.settle(source)?, self.host.settle(destination)?);
        self.call(Request::Move {
            source,
            destination,
            fail_if_exists,
        })
        .await
        .map(drop)
    }

    /// Copies within one scheme.
    pub async fn copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        let (source, destination) = (self.host.settle(source)?, self.host.settle(destination)?);
        self.call(Request::Copy {
            source,
            destination,
            fail_if_exists,
        })
        .await
        .map(drop)
    }

    /// Watches a URI and its children, or all below it when `recursive`, until the result is dropped.
    pub async fn watch(&self, uri: &str, recursive: bool) -> Result<Watch> {
        let (host, target) = (
            &self.host,
            self.host
                .watch_target(uri.to_owned(), recursive, Vec::new(), Vec::new())?,
        );
        let source = host.watch_source(target.scope.clone(), self.budget.clone(), ());
        let feed = source
            .open(host.caller_for(&self.who, "watch", &uri).await?)
            .await?;
        let ticket = host.0.watches.create(
            self.who.clone(),
            target,
            source,
            feed,
            std::future::pending::<()>(),
        );
        let inbox = Arc::new(Inbox::default());
        let subscription =
            host.0
                .watches
                .join(&[ticket], &(inbox.clone() as Arc<dyn Sink>), None, |_| {
                    false
                });
        Ok(Watch {
            root: uri.to_owned(),
            inbox,
            stopping: host.0.stopping.clone(),
            _subscription: subscription,
        })
    }
}

impl Sink for Inbox<Arc<Batch>> {
    fn deliver(&self, batch: &Arc<Batch>) {
        self.push(batch.clone(), batch.items.len());
    }
}

/// One entry of a watch's batch.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Changed {
    /// Under the root as it was given.
    pub uri: String,
    /// What happened to it.
    #[serde(rename = "type")]
    pub kind: ChangeKind,
}

/// An open watch.
pub struct Watch {
    root: String,
    inbox: Arc<Inbox<Arc<Batch>>>,
    stopping: tokio_util::sync::CancellationToken,
    _subscription: Vec<Subscription>,
}

impl Watch {
    /// Waits for changes, and gives all that have come, oldest first. It is safe to cancel.
    /// `None` once the watch has ended, as it does when the host shuts down.
    pub async fn next(&mut self) -> Option<Vec<Changed>> {
        self.stopping
            .run_until_cancelled(self.inbox.ready())
            .await?;
        let (batches, lost) = self.inbox.take();
        let changes = batches.iter().flat_map(|batch| {
            serde_json::from_str::<Vec<Changed>>(&batch.items).unwrap_or_default()
        });
        Some(
            changes
                .chain(lost.then(|| Changed {
                    uri: self.root.clone(),
                    kind: ChangeKind::Updated,
                }))
                .collect(),
        )
    }
}
