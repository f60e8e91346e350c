//! What the pipeline does for content that passes as a stream, which may last long after the call
//! was admitted.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use alcove_core::resource::{
    ByteRange, ByteStream, CHUNK_BYTES, Call, Caller, Download, Error, Operation, Reply, Request,
    Result, Upload, Uri, Verb, exactly,
};
use alcove_core::sync::{ConnectionBudget, Reservation};
use alcove_storage::access::Who;
use alcove_storage::usage::UsageCounter;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Host;
use super::router::Account;

/// The bytes that a stream is taken to hold: one chunk that is being read, and one that is being
/// written. A store that holds more reserves the rest itself.
const STREAM_BYTES: u64 = 2 * CHUNK_BYTES as u64;

/// How often a stream passes the gate again. So long may it outlast a token or a grant.
const READMIT_EVERY: Duration = Duration::from_secs(1);

impl Host {
    /// Opens a range of a resource for `who`. The stream fails once they lose their access.
    pub(crate) async fn download(
        &self,
        who: &Who,
        call: &Call,
        uri: &Uri,
        range: ByteRange,
    ) -> Result<Download> {
        self.open_download(Some(who), call, uri, range).await
    }

    /// There is no `who` for a provider that opens it for its own caller.
    pub(super) async fn open_download(
        &self,
        who: Option<&Who>,
        call: &Call,
        uri: &Uri,
        range: ByteRange,
    ) -> Result<Download> {
        let call = &call_for_stream(call);
        let request = Request::new(uri.clone(), Verb::Download(range));
        let mut download = self.perform(call, request, None).await?.into_download()?;
        download.body = self.while_admitted(who, call, Operation::Get, uri, download.body);
        Ok(download)
    }

    /// Writes a resource from a stream that a provider passes on. It must not be cancelled.
    pub(super) async fn upload_for_guest(
        &self,
        call: &Call,
        uri: Uri,
        mut upload: Upload,
    ) -> Result<Reply> {
        let call = &call_for_stream(call);
        upload.body = self.while_admitted(None, call, Operation::Put, &uri, upload.body);
        let request = Request::new(uri, Verb::Upload(Box::new(upload)));
        self.perform(call, request, None).await
    }

    /// Writes a resource from a stream for `who`, and returns its etag if the store gives one.
    ///
    /// The call runs to its end even if this future is dropped. To abandon it, fail its body.
    pub(crate) async fn upload(
        &self,
        who: &Who,
        call: &Call,
        uri: &Uri,
        mut upload: Upload,
    ) -> Result<Option<String>> {
        let mut call = call_for_stream(call);
        call.client_gone = None;
        upload.body = self.while_admitted(Some(who), &call, Operation::Put, uri, upload.body);
        let request = Request::new(uri.clone(), Verb::Upload(Box::new(upload)));

        let host = self.clone();
        let performing = async move { host.perform(&call, request, None).await };
        self.run_to_end(performing).await?.into_written_etag()
    }

    /// Makes an admitted upload one that its store can trust, and that cannot hold up a shutdown.
    pub(super) async fn prepare_upload(
        &self,
        call: &Call,
        account: Option<&Account>,
        mut upload: Upload,
    ) -> Result<Upload> {
        let mut body = upload.body;
        if let Some(size) = upload.size {
            body = exactly(size, body);
        }
        body = self.until_shutdown(body);
        upload.body = metered(call, account, upload.size, body).await?;
        Ok(upload)
    }

    /// Waits for what a client is still sending, and fails once a shutdown has begun. A shutdown
    /// waits for the calls under way, so a slow client could otherwise hold it up for ever.
    pub(crate) async fn unless_stopping<T>(&self, receiving: impl Future<Output = T>) -> Result<T> {
        let received = self.stopping().run_until_cancelled(receiving).await;
        received.ok_or_else(|| Error::busy("the host is stopping, so nothing was written"))
    }

    fn until_shutdown(&self, body: ByteStream) -> ByteStream {
        stream::try_unfold((body, self.clone()), |(mut body, host)| async move {
            let next = host.unless_stopping(body.try_next()).await?;
            Ok(next?.map(|chunk| (chunk, (body, host))))
        })
        .boxed()
    }

    /// Returns `body`, which fails once `who` is no longer admitted to `operation` on `uri`.
    ///
    /// There is no `who` for a provider's stream. The sign-in is then checked on the stream that
    /// its own client has.
    fn while_admitted(
        &self,
        who: Option<&Who>,
        call: &Call,
        operation: Operation,
        uri: &Uri,
        body: ByteStream,
    ) -> ByteStream {
        let body = match who {
            Some(Who::Operator) => return body,
            Some(who) => self.until_token_ends(who, body),
            None => body,
        };
        let admission = Admission {
            host: self.clone(),
            who: who.cloned(),
            caller: call.caller.clone(),
            budget: call.budget.clone(),
            operation,
            uri: uri.clone(),
            link_target: call.link_target.clone().unwrap_or_default(),
            checked: Instant::now(),
        };
        stream::try_unfold((body, admission), |(mut body, mut admission)| async move {
            // The check follows the wait, so that it also covers an upload's late last byte.
            let next = body.try_next().await?;
            admission.renew_if_due().await?;
            Ok(next.map(|chunk| (chunk, (body, admission))))
        })
        .boxed()
    }
}

/// Returns a call like `call`, in which a store can note where its links have led.
fn call_for_stream(call: &Call) -> Call {
    let mut for_stream = Call::new(call.caller.clone(), call.budget.clone());
    for_stream.client_gone = call.client_gone.clone();
    for_stream.link_target = Some(Arc::default());
    for_stream
}

/// What a stream needs in order to pass the gate again.
struct Admission {
    host: Host,
    who: Option<Who>,
    /// The caller as they were when the stream began.
    caller: Caller,
    budget: ConnectionBudget,
    operation: Operation,
    uri: Uri,
    link_target: Arc<OnceLock<Uri>>,
    checked: Instant,
}

impl Admission {
    async fn renew_if_due(&mut self) -> Result<()> {
        if self.checked.elapsed() < READMIT_EVERY {
            return Ok(());
        }
        let caller = match &self.who {
            Some(who) => self.host.current_caller(who).await?,
            None => self.host.renewed(&self.caller).await?,
        };
        let call = Call::new(caller, self.budget.clone());
        self.host.readmit(&call, self.operation, &self.uri).await?;
        if let Some(target) = self.link_target.get() {
            self.host.admit(&call, self.operation, target).await?;
        }
        self.checked = Instant::now();
        Ok(())
    }
}

/// Returns a store's download of `range`, held to its length and paid for by the caller.
pub(super) async fn prepare_download(
    call: &Call,
    account: Option<&Account>,
    range: ByteRange,
    mut download: Download,
) -> Result<Download> {
    let mut body = download.body;
    let mut length = range.length;
    if let Some(size) = download.metadata.size {
        let covered = range.within(size);
        length = Some(covered.end - covered.start);
        body = exactly(covered.end - covered.start, body);
    }
    download.body = metered(call, account, length, body).await?;
    Ok(download)
}

/// Returns `body` with its memory reserved for as long as it lives, and its bytes charged.
async fn metered(
    call: &Call,
    account: Option<&Account>,
    length: Option<u64>,
    body: ByteStream,
) -> Result<ByteStream> {
    let held = length.unwrap_or(u64::MAX).min(STREAM_BYTES);
    let meter = StreamMeter {
        _reservation: call.budget.reserve(held as usize).await?,
        usage: account.and_then(|account| account.usage.clone()),
        caller: call.caller.clone(),
    };
    Ok(body
        .inspect_ok(move |chunk| meter.charge(chunk.len()))
        .boxed())
}

/// What pays for a stream.
struct StreamMeter {
    _reservation: Reservation,
    usage: Option<Arc<UsageCounter>>,
    caller: Caller,
}

impl StreamMeter {
    fn charge(&self, bytes: usize) {
        if let Some(usage) = &self.usage {
            usage.charge_bytes(&self.caller, bytes as u64);
        }
    }
}
