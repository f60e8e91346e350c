//! The requests that a guest makes through `wasi:http`.
//!
//! `limits.http_requests` bounds two things. The plugin's requests queue until no more than that
//! many wait for an answer. One instance is refused more than that many, counted until it drops
//! their bodies, since it would wait for itself.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{ByteStream, Error, ErrorKind, Reason};
use alcove_core::units::Size;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::body::Frame;
use hyper::{Request, Response};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use url::Url;
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use super::address::PrivateAddress;
use super::grant::BodyReader;
use super::outgoing::{MAX_HEADER_BYTES, Outgoing, Payload};
use super::request::{Sender, has_cause};
use crate::guest::capability::PerInstance;
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;

/// The most bytes of a request's body that a guest may write at once.
const BODY_CHUNK_BYTES: usize = 64 * 1024;

/// A future as Wasmtime's hooks take and return them.
type HookFuture<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

/// Where a request leaves the reason for which it was denied. `wasi:http` has no room for one.
type LastDenial = Arc<Mutex<Option<Error>>>;

/// What one instance has of HTTP.
pub(crate) struct HttpState {
    context: WasiHttpCtx,
    hooks: Hooks,
}

impl PerInstance for HttpState {
    fn new(grants: &Arc<PluginGrants>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let max_open = grants.limits.http_requests.min(Semaphore::MAX_PERMITS);
        let hooks = Hooks {
            sender: Sender::new(grants.clone(), None, BodyReader::Guest),
            open_requests: Arc::new(Semaphore::new(max_open)),
            last_denial: None,
        };
        Self { context, hooks }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        // The hooks cannot see the call under way, so they are told of it at each use.
        let hooks = &mut self.states.http.hooks;
        hooks.sender = Sender::new(
            self.grants.clone(),
            self.context.as_ref(),
            BodyReader::Guest,
        );
        WasiHttpCtxView {
            ctx: &mut self.states.http.context,
            table: &mut self.table,
            hooks,
        }
    }
}

impl Guest {
    /// Returns why a request of the call that has just ended was denied, if one was.
    pub fn take_http_denial(&mut self) -> Option<Error> {
        self.states.http.hooks.last_denial.take()?.lock().take()
    }
}

/// Sends an instance's requests in Wasmtime's place.
struct Hooks {
    sender: Sender,
    /// It has a permit for each request that the instance may have open.
    open_requests: Arc<Semaphore>,
    /// Each call that sends a request has its own, since a request can outlast its call.
    last_denial: Option<LastDenial>,
}

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: HookFuture<()>,
    ) -> HookFuture<(Response<WasiBody>, HookFuture<()>)> {
        let sender = self.sender.clone();
        let head_timeout = head_timeout(options, sender.grants.limits.timeout.0);
        let max_body = sender.grants.limits.http_body;
        let permit = self.open_requests.clone().try_acquire_owned();
        let last_denial = self.last_denial.get_or_insert_default().clone();

        Box::new(async move {
            let permit = permit.map_err(|_| HttpError::ConnectionLimitReached)?;
            let sending = sender.send(lift_request(request, max_body)?);
            let Ok(outcome) = timeout(head_timeout, sending).await else {
                return Err(HttpError::HttpResponseTimeout);
            };
            let response = outcome.map_err(|error| lower_failure(error, max_body, &last_denial))?;

            // The client drives the connection itself, so Wasmtime has nothing more to wait for.
            let connection: HookFuture<()> = Box::new(async { Ok(()) });
            let response = response.map(|body| lower_body(body, max_body, permit, last_denial));
            Ok((response, connection))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BODY_CHUNK_BYTES
    }
}

/// Returns how long to wait for the head of a response. The guest may shorten that wait, but never
/// lengthen it past `limit`.
fn head_timeout(options: Option<RequestOptions>, limit: Duration) -> Duration {
    let Some(options) = options else {
        return limit;
    };
    let Some(first_byte) = options.first_byte_timeout else {
        return limit;
    };
    let connect = options.connect_timeout.unwrap_or_default();
    first_byte.saturating_add(connect).min(limit)
}

fn lift_request(request: Request<WasiBody>, max_body: Size) -> Result<Outgoing, HttpError> {
    let (head, body) = request.into_parts();
    let url = Url::parse(&head.uri.to_string()).map_err(|_| HttpError::HttpRequestUriInvalid)?;

    let body = Limited::new(body, max_body.bytes()).into_data_stream();
    let body = body.map_err(|error| match error.downcast::<LengthLimitError>() {
        Ok(too_long) => Error::from_source(*too_long),
        Err(error) => Error::caused_by(&*error),
    });
    Ok(Outgoing {
        method: head.method,
        url,
        headers: head.headers,
        body: Payload::Streamed(body.boxed()),
    })
}

/// Returns the guest's error for a request that got no response.
fn lower_failure(error: Error, max_body: Size, last_denial: &LastDenial) -> HttpError {
    if has_cause::<PrivateAddress>(&error) {
        return HttpError::DestinationIpProhibited;
    }
    if has_cause::<LengthLimitError>(&error) {
        return HttpError::HttpRequestBodySize(Some(max_body.0));
    }
    if error.reason() == Some(Reason::TimedOut) {
        return HttpError::HttpResponseTimeout;
    }
    if error.is(ErrorKind::Denied) {
        *last_denial.lock() = Some(error);
        return HttpError::HttpRequestDenied;
    }
    HttpError::InternalError(Some(error.to_string()))
}

/// Returns a body that fails past `limit`. It holds `permit`, so that the request counts as open
/// until the body is dropped.
fn lower_body(
    body: ByteStream,
    limit: Size,
    permit: OwnedSemaphorePermit,
    last_denial: LastDenial,
) -> WasiBody {
    let limited = Limited::new(StreamBody::new(body.map_ok(Frame::data)), limit.bytes());
    let lowered = limited.map_err(move |error| {
        let _permit = &permit;
        match error.downcast::<Error>() {
            Ok(error) => lower_failure(*error, limit, &last_denial),
            Err(_) => HttpError::HttpResponseBodySize(Some(limit.0)),
        }
    });
    lowered.boxed_unsync()
}
