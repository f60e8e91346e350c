//! The way in for a program that embeds the host.

mod stream;

use std::sync::Arc;

use alcove_core::resource::{
    Attributes, Call, ChangeKind, Changed, Content, Entry, Metadata, Operation, Page, PageRequest,
    Reply, Request, Result, Transfer, Uri, Verb, Write,
};
use alcove_core::sync::{ConnectionBudget, Inbox};
use alcove_storage::access::Who;
use tokio_util::sync::CancellationToken;

pub use self::stream::Reader;
use crate::host::{Host, WatchMaker};
use crate::watch::{Batch, Globs, Replay, Sink, Subscription};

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
        Session::new(self, Who::Operator)
    }

    /// A session as a person of the users file, whom you have signed in yourself. Their grants are
    /// looked up at each call.
    pub fn person(&self, id: &str) -> Session {
        let who = Who::Person {
            id: id.into(),
            token: None,
        };
        Session::new(self, who)
    }

    /// A session as whoever holds `token`: a person of the users file, or a token from
    /// `alcovectl token create`. Its calls, streams and watches stop working when the token does.
    pub async fn sign_in(&self, token: &str) -> Result<Session> {
        Ok(Session::new(self, self.authenticate(token).await?))
    }
}

impl Session {
    fn new(host: &Host, who: Who) -> Self {
        let budget = host.budget_for(&who);
        Self::with_budget(host, who, budget)
    }

    pub(crate) fn with_budget(host: &Host, who: Who, budget: ConnectionBudget) -> Self {
        Self {
            host: host.clone(),
            who,
            budget,
        }
    }

    /// Reads a whole resource, up to `limits.resource`. [`Self::open`] reads one of any size.
    pub async fn read(&self, uri: &str) -> Result<Content> {
        let reply = self.call(uri, Verb::Get).await?;
        Ok(reply.into_content()?.value)
    }

    /// Lists one directory: directories first, then by name.
    pub async fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let reply = self.call(uri, Verb::List).await?;
        Ok(reply.into_entries()?.value)
    }

    /// Lists one page of a directory, with each entry's size, time and etag. `cursor` is `None`
    /// for the first page, and then the [`Page::next`] of the one before.
    pub async fn list_page(&self, uri: &str, cursor: Option<&str>) -> Result<Page> {
        let page = PageRequest::at(cursor.map(str::to_owned));
        let reply = self.call(uri, Verb::ListPage(page)).await?;
        Ok(reply.into_page()?.value)
    }

    /// Finds out what a URI names.
    pub async fn resolve(&self, uri: &str, follow_links: bool) -> Result<Metadata> {
        let reply = self.call(uri, Verb::Resolve { follow_links }).await?;
        let mut metadata = reply.into_metadata()?;
        metadata.uri = Uri::as_sent(metadata.uri, uri);
        Ok(metadata)
    }

    /// Writes, splices or creates a resource.
    pub async fn write(&self, uri: &str, write: Write) -> Result<()> {
        self.call(uri, Verb::Put(write)).await?;
        Ok(())
    }

    /// Sets a file's modification time or executable bit. A scheme that keeps neither refuses.
    pub async fn set_attributes(&self, uri: &str, attributes: Attributes) -> Result<()> {
        self.call(uri, Verb::SetAttributes(attributes)).await?;
        Ok(())
    }

    /// Removes a file or an empty directory, or any directory when `recursive`.
    pub async fn delete(&self, uri: &str, recursive: bool) -> Result<()> {
        self.call(uri, Verb::Delete { recursive }).await?;
        Ok(())
    }

    /// Makes a directory and the parents that it needs.
    pub async fn mkdir(&self, uri: &str) -> Result<()> {
        self.call(uri, Verb::Mkdir).await?;
        Ok(())
    }

    /// Moves a resource within one scheme.
    pub async fn rename(
        &self,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        self.transfer(Verb::Move, source, destination, fail_if_exists)
            .await
    }

    /// Copies a resource within one scheme.
    pub async fn copy(&self, source: &str, destination: &str, fail_if_exists: bool) -> Result<()> {
        self.transfer(Verb::Copy, source, destination, fail_if_exists)
            .await
    }

    /// Watches a URI and its children, or all below it when `recursive`, until the result is
    /// dropped.
    pub async fn watch(&self, uri: &str, recursive: bool) -> Result<Watch> {
        let host = &self.host;
        let target = host.watch_target(uri.to_owned(), recursive, Globs::default())?;
        let call = self
            .begin(Operation::Watch, &target.scope.root, None)
            .await?;
        let maker = WatchMaker {
            who: self.who.clone(),
            gone: CancellationToken::new(),
            permit: None,
        };
        let ticket = host.create_watch(&call, target, maker, None).await?;

        let inbox = Arc::new(Inbox::default());
        let sink: Arc<dyn Sink> = inbox.clone();
        let subscriptions = host
            .watches()
            .join(&[ticket], &sink, None, |_| Replay::NotSent);
        Ok(Watch {
            root: uri.to_owned(),
            inbox,
            session: self.clone(),
            subscriptions,
        })
    }

    /// Answers one JSON call of the files bridge, as `POST /v1/files` does. Unlike
    /// [`bridge::serve`](crate::bridge::serve), it passes the gate.
    #[cfg(feature = "files-bridge")]
    pub async fn bridge(&self, json: Vec<u8>) -> Result<Vec<u8>> {
        use alcove_core::sync::blocking;
        use alcove_storage::bridge::HomeRequest;

        let host = self.host.clone();
        let caller = host.caller_for(&self.who, "connect", &"bridge").await?;
        let call = Call::new(caller, self.budget.clone());
        let request = blocking(move || HomeRequest::parse(&json)).await?;

        let performing = async move { host.perform_on_home(&call, request).await };
        Ok(self.host.run_to_end(performing).await?.json.value)
    }

    async fn begin(
        &self,
        operation: Operation,
        uri: &Uri,
        destination: Option<&Uri>,
    ) -> Result<Call> {
        let caller = self
            .host
            .caller_for_uris(&self.who, operation, uri, destination);
        Ok(Call::new(caller.await?, self.budget.clone()))
    }

    async fn transfer(
        &self,
        verb: fn(Transfer) -> Verb,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        let source = self.host.parse_uri(source)?;
        let transfer = Transfer {
            destination: self.host.parse_uri(destination)?,
            fail_if_exists,
        };
        self.perform(Request::new(source, verb(transfer))).await?;
        Ok(())
    }

    pub(crate) async fn call(&self, uri: &str, verb: Verb) -> Result<Reply> {
        let uri = self.host.parse_uri(uri)?;
        self.perform(Request::new(uri, verb)).await
    }

    async fn perform(&self, request: Request) -> Result<Reply> {
        let operation = request.operation();
        let destination = request.verb.destination();
        let call = self.begin(operation, &request.uri, destination).await?;

        let host = self.host.clone();
        let performing = async move { host.perform(&call, request, None).await };
        if operation.changes() {
            self.host.run_to_end(performing).await
        } else {
            self.host.tasks().track_future(performing).await
        }
    }
}

impl Sink for Inbox<Arc<Batch>> {
    fn deliver(&self, batch: &Arc<Batch>) {
        self.push(batch.clone(), batch.changes.weight());
    }
}

/// An open watch.
pub struct Watch {
    root: String,
    inbox: Arc<Inbox<Arc<Batch>>>,
    session: Session,
    subscriptions: Vec<Subscription>,
}

impl Watch {
    /// Waits for changes, and returns all that have come, oldest first. It is safe to cancel.
    ///
    /// Returns `None` once the watch has ended, as it does when the host shuts down or the
    /// session's narrowed token ends.
    pub async fn next(&mut self) -> Option<Vec<Changed>> {
        let Session { host, who, .. } = &self.session;
        tokio::select! {
            biased;
            () = host.stopping().cancelled() => return None,
            _ = host.token_ended(who) => {
                self.subscriptions.clear();
                return None;
            }
            () = self.inbox.ready() => {}
        }
        let taken = self.inbox.take();

        let mut changes = Vec::new();
        for batch in taken.items {
            changes.extend_from_slice(batch.changes.items());
        }
        if taken.lost {
            changes.push(Changed::new(self.root.clone(), ChangeKind::Updated));
        }
        Some(changes)
    }
}
