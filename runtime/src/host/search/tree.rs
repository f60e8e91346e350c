//! The pipeline as the tree that a search walks.

use std::time::Duration;

use alcove_core::resource::{
    ByteRange, ByteStream, Call, Error, Metadata, Operation, Page, PageRequest, Reason, Reply,
    Request, Result, Scan, SearchRequest, Shape, Uri, Verb,
};
use alcove_core::sync::{ConnectionBudget, Reserved};
use alcove_search::Tree;
use alcove_storage::access::Who;
use async_trait::async_trait;
use tokio::task::coop::consume_budget;
use tokio_util::sync::CancellationToken;

use crate::host::Host;

/// The files of one group that a provider is asked for at once. Each may be a request to a server.
const CONCURRENT_READS: usize = 4;

/// The pauses before each repeat of a call that was refused as busy.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(50),
    Duration::from_millis(250),
    Duration::from_secs(1),
];

/// All that one caller may reach. They are looked up for each call, as on a connection.
pub(super) struct CallersTree {
    pub host: Host,
    pub who: Who,
    pub budget: ConnectionBudget,
    /// It is cancelled when the search ends, so that its queued calls are dropped.
    pub ended: CancellationToken,
}

impl CallersTree {
    pub async fn call(&self) -> Result<Call> {
        let caller = self.host.caller_for(&self.who, "search", &"").await?;
        let mut call = Call::new(caller, self.budget.clone());
        call.client_gone = Some(self.ended.clone());
        Ok(call)
    }

    async fn perform(&self, uri: &Uri, verb: impl Fn() -> Verb) -> Result<Reply> {
        patiently(|| async {
            let request = Request::new(uri.clone(), verb());
            self.host.perform(&self.call().await?, request, None).await
        })
        .await
    }
}

#[async_trait]
impl Tree for CallersTree {
    fn parse_uri(&self, text: &str) -> Result<Uri> {
        self.host.parse_uri(text)
    }

    fn shape(&self, scheme: &str) -> Shape {
        self.host.shape(scheme)
    }

    async fn resolve(&self, uri: &Uri) -> Result<Metadata> {
        let verb = || Verb::Resolve { follow_links: true };
        self.perform(uri, verb).await?.into_metadata()
    }

    async fn list_page(&self, folder: &Uri, cursor: Option<String>) -> Result<Reserved<Page>> {
        let verb = || Verb::ListPage(PageRequest::at(cursor.clone()));
        self.perform(folder, verb).await?.into_page()
    }

    async fn read(&self, uri: &Uri) -> Result<Reserved<Vec<u8>>> {
        let content = self.perform(uri, || Verb::Get).await?.into_content()?;
        Ok(Reserved {
            value: content.value.data,
            reservation: content.reservation,
        })
    }

    fn concurrent_reads(&self) -> usize {
        CONCURRENT_READS
    }

    fn has_scan(&self, scheme: &str) -> bool {
        let description = self.host.inner.router.description(scheme);
        description.is_some_and(|it| it.has_scan)
    }

    async fn scan(&self, folder: &Uri, scan: Scan) {
        let Ok(call) = self.call().await else {
            return;
        };
        // A refusal by the gate would be audited, though the caller has not asked for this.
        let access = call.caller.access();
        let is_allowed = |operation| access.allows(operation, folder);
        // Only the guest could say what a query means.
        if is_allowed(Operation::List) && is_allowed(Operation::Get) && folder.query().is_none() {
            let request = Request::new(folder.clone(), Verb::Scan(scan));
            let _left_to_other_calls = self.host.perform(&call, request, None).await;
        }
    }

    async fn open(&self, uri: &Uri) -> Result<ByteStream> {
        let opening = || async {
            let call = self.call().await?;
            let range = ByteRange::ALL;
            self.host.download(&self.who, &call, uri, range).await
        };
        Ok(patiently(opening).await?.body)
    }

    async fn is_worth_trying(&self, uri: &Uri) -> bool {
        let Ok(call) = self.call().await else {
            return false;
        };
        self.host.readmit(&call, Operation::Get, uri).await.is_ok()
    }

    async fn candidates(&self, root: &Uri, request: SearchRequest) -> Result<Reserved<Page>> {
        let description = self.host.inner.router.description(root.scheme());
        let call = self.call().await?;
        let access = call.caller.access().with_shape(self.shape(root.scheme()));
        // Whoever has only parts of the root is better served by a walk of those.
        if !description.is_some_and(|it| it.has_search) || !access.allows(Operation::List, root) {
            return Err(Error::unsupported("there is no search of its own"));
        }

        let verb = || Verb::Search(Box::new(request.clone()));
        self.perform(root, verb).await?.into_page()
    }
}

/// Makes a call, and repeats it a few times while it is refused as busy.
async fn patiently<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    // A quick call never yields by itself.
    consume_budget().await;
    for pause in PAUSES {
        match call().await {
            Err(error) if error.reason() == Some(Reason::Busy) && is_over_in(&error, pause) => {
                tokio::time::sleep(pause).await;
            }
            outcome => return outcome,
        }
    }
    call().await
}

/// A service that has said how long to stay away is not asked before then.
fn is_over_in(error: &Error, pause: Duration) -> bool {
    error.retry_after().is_none_or(|wait| wait <= pause)
}
