//! A provider's calls on other resources, which enter the pipeline at its top, as their caller.

mod gated_feed;
mod waits;

use std::sync::{Arc, Weak};

use alcove_core::resource::{Call, Error, Reply, Request, Result, Uri, Verb};
use alcove_sandbox::Pipeline;
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};

use self::gated_feed::GatedFeed;
use self::waits::Wait;
pub(super) use self::waits::Waits;
use super::{Host, Inner};

/// The most providers that one call may pass through. Each holds an instance while it waits.
const MAX_DEPTH: usize = 8;

/// The host as its guests reach it. It is weak, since the host owns them.
struct GuestEntry(Weak<Inner>);

impl GuestEntry {
    fn host(&self) -> Result<Host> {
        let inner = self.0.upgrade();
        let host = inner.map(|inner| Host { inner });
        host.ok_or_else(|| Error::failed("the host has stopped"))
    }
}

#[async_trait]
impl Pipeline for GuestEntry {
    fn parse_uri(&self, text: &str) -> Result<Uri> {
        self.host()?.parse_uri(text)
    }

    async fn perform(&self, call: Call, request: Request) -> Result<Reply> {
        self.host()?.perform_for_guest(call, request).await
    }
}

impl Host {
    pub(super) fn open_to_guests(&self) {
        let entry = || Box::new(GuestEntry(Arc::downgrade(&self.inner))) as _;
        self.inner.services.pipeline.get_or_init(entry);
    }

    /// No publishing client is asked, since a guest is on no connection.
    async fn perform_for_guest(self, mut call: Call, request: Request) -> Result<Reply> {
        let wait = self.begin_wait(&call, &request.uri)?;
        // A guest that makes a stream is called again and again for the caller who opened that.
        // Only the operator's own rules never change.
        if call.caller.id().is_some() || call.caller.token().is_some() {
            call.caller = self.renewed(&call.caller).await?;
        }

        // The large futures are boxed, or each small read would allocate and copy room for them.
        match request.verb {
            Verb::Watch(scope) => {
                let feed = Box::pin(self.open_feed(&call, scope.clone(), None)).await?;
                let feed = GatedFeed::new(self, scope, call.budget, feed);
                Ok(Reply::Feed(Box::new(feed)))
            }
            Verb::Download(range) => {
                let opening = self.open_download(None, &call, &request.uri, range);
                let mut download = Box::pin(opening).await?;
                // Reading the body may call the other provider again.
                let still_waiting = move |_: &_| {
                    let _wait = &wait;
                };
                download.body = download.body.inspect(still_waiting).boxed();
                Ok(Reply::Download(Box::new(download)))
            }
            _ if request.operation().changes() => {
                let host = self.clone();
                let changing = async move { host.change_for_guest(&call, request).await };
                self.run_to_end(changing.boxed()).await
            }
            _ => self.perform(&call, request, None).await,
        }
    }

    async fn change_for_guest(&self, call: &Call, request: Request) -> Result<Reply> {
        let Request { uri, verb } = request;
        let held = match verb {
            Verb::Upload(upload) => return self.upload_for_guest(call, uri, *upload).await,
            Verb::Put(ref write) => write.data.len(),
            _ => 0,
        };
        let _reservation = call.budget.reserve(held).await?;
        self.perform(call, Request::new(uri, verb), None).await
    }

    /// Refuses a call that could never end, and notes that its provider now waits for another.
    fn begin_wait(&self, call: &Call, uri: &Uri) -> Result<Option<Wait>> {
        let target = self.provider_of(uri.scheme());
        let Some((delegation, target)) = call.caller.delegation().zip(target) else {
            return Ok(None);
        };

        let is_cycle = delegation.providers().any(|name| name == target.name());
        let is_too_deep = delegation.providers().count() >= MAX_DEPTH;
        if is_cycle || is_too_deep {
            let mut chain: Vec<_> = delegation.providers().collect();
            chain.reverse();
            chain.push(target.name());
            let chain = chain.join(": calls ");
            if is_cycle {
                return Err(Error::failed(format!("{chain}:, which is a cycle")));
            }
            return Err(Error::failed(format!(
                "{chain}:, which is more than {MAX_DEPTH} providers deep"
            )));
        }

        // One that calls no other cannot be waiting for this one.
        if !target.has_resources() {
            return Ok(None);
        }
        let waits = &self.inner.waits;
        waits.begin(&delegation.provider, target.name()).map(Some)
    }
}
