//! One scheme of a provider, as a store. Nothing that the guest answers is taken on trust.
//!
//! A [`SchemeCall`] is one caller's request on its way to the guest. The other modules implement
//! the verbs on it, and this one picks among them. What the host does for a component that lacks
//! an interface for streams or pages is in `fallback`.

mod call;
mod change;
mod condition;
mod download;
mod fallback;
mod feed;
mod feed_reach;
mod gather;
mod lift;
mod page;
mod partial_copy;
mod place;
mod read;
mod search;
mod splice;
mod trees;
mod upload;
mod write;

use std::sync::Arc;

use alcove_core::access::Reach;
use alcove_core::resource::{
    Call, Description, Error, Links, Operation, Reply, Result, Store, Uri, Verb,
};
use alcove_storage::usage::UsageCounter;
use async_trait::async_trait;

use self::call::{Scheme, SchemeCall};
use crate::guest::ReadPurpose;
use crate::provider::Provider;

/// The store of one scheme.
struct ComponentStore {
    scheme: Arc<Scheme>,
    usage: Option<Arc<UsageCounter>>,
}

impl Provider {
    /// Returns the store of the scheme at `index` in [`Self::schemes`]. It charges `usage` for the
    /// time that its guests run.
    pub fn store(
        self: &Arc<Self>,
        index: usize,
        usage: Option<Arc<UsageCounter>>,
    ) -> Arc<dyn Store> {
        let scheme = Arc::new(Scheme::new(self.clone(), index));
        Arc::new(ComponentStore { scheme, usage })
    }
}

impl ComponentStore {
    fn begin<'a>(&'a self, call: &'a Call) -> SchemeCall<'a> {
        let usage = self.usage.as_ref().filter(|_| call.is_charged);
        SchemeCall::new(&self.scheme, call, usage)
    }
}

#[async_trait]
impl Store for ComponentStore {
    fn description(&self) -> Arc<Description> {
        self.scheme.description()
    }

    async fn authorize(&self, call: &Call, uri: &Uri, operation: Operation) -> bool {
        self.begin(call).authorize(uri, operation).await
    }

    async fn canonical_uri(&self, call: &Call, uri: &Uri, links: Links) -> Result<Option<Uri>> {
        let subject = self.scheme.subject(&call.caller, uri, Reach::WayDown);
        let call = self.begin(call).about(subject.as_ref());
        if !call.tells_of_aliases() {
            return Ok(None);
        }
        Ok(call.locate(uri, links).await?.canonical)
    }

    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply> {
        let least_reach = if call.is_cut_to_grants {
            Reach::WayDown
        } else {
            Reach::Allowed
        };
        let subject = self.scheme.subject(&call.caller, uri, least_reach);
        let call = self.begin(call).about(subject.as_ref());
        let done = |()| Reply::Done;
        // The large futures are boxed, or each small read would allocate and copy room for them.
        match verb {
            Verb::Get => call.read(uri, ReadPurpose::Reply).await.map(Reply::Content),
            Verb::Download(range) => {
                let download = call.download(uri, range).await?;
                Ok(Reply::Download(Box::new(download)))
            }
            Verb::List => call.list(uri).await.map(Reply::Entries),
            Verb::ListPage(request) => Box::pin(call.list_page(uri, request))
                .await
                .map(Reply::Page),
            Verb::Search(request) => Box::pin(call.search(uri, *request)).await.map(Reply::Page),
            Verb::Scan(scan) => Ok(Box::pin(call.scan(uri, scan)).await),
            Verb::Space => call.space(uri).await.map(Reply::Space),
            Verb::Resolve { follow_links } => {
                call.resolve(uri, follow_links).await.map(Reply::Metadata)
            }
            Verb::Watch(scope) => call.watch(scope).await.map(Reply::Feed),
            Verb::Put(write) => Box::pin(call.write(uri, write)).await.map(done),
            Verb::Upload(upload) => {
                let etag = Box::pin(call.upload(uri, *upload)).await?;
                Ok(Reply::Written { etag })
            }
            Verb::SetAttributes(attributes) => call.set_attributes(uri, attributes).await.map(done),
            Verb::Delete { recursive } => call.delete(uri, recursive).await.map(done),
            Verb::Mkdir => call.mkdir(uri).await.map(done),
            Verb::Move(transfer) => call.rename(uri, &transfer).await.map(done),
            Verb::Copy(transfer) => call.copy(uri, &transfer).await.map(done),
            other => Err(Error::no_such_operation(uri.scheme(), other.operation())),
        }
    }
}
