//! The sending of a request that a guest makes through `wasi:http`.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::Error;
use alcove_core::units::Size;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{Request, Response};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use url::Url;
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use super::grant::BodyReader;
use super::request::{
    MAX_HEADER_BYTES, Prepared, Refusal, has_cause, prepare, report_private_address,
};
use crate::guest::capability::PerInstance;
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;

/// The most bytes of a request's body that a guest may write at once.
const BODY_CHUNK_BYTES: usize = 64 * 1024;

/// A future as Wasmtime's hooks take and return them.
type HookFuture<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

/// What one instance has of HTTP.
pub(crate) struct HttpState {
    context: WasiHttpCtx,
    hooks: Hooks,
}

impl PerInstance for HttpState {
    fn new(grants: &Arc<PluginGrants>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let hooks = Hooks {
            grants: grants.clone(),
        };
        Self { context, hooks }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.states.http.context,
            table: &mut self.table,
            hooks: &mut self.states.http.hooks,
        }
    }
}

/// Sends an instance's requests in Wasmtime's place.
struct Hooks {
    grants: Arc<PluginGrants>,
}

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: HookFuture<()>,
    ) -> HookFuture<(Response<WasiBody>, HookFuture<()>)> {
        let grants = self.grants.clone();
        let head_timeout = head_timeout(options, grants.limits.timeout.0);

        Box::new(async move {
            // A name's look-up cannot be cancelled, so giving up on a request must not free its
            // permit. The request therefore runs in a task of its own.
            let sending = tokio::spawn(async move { send(&grants, request).await });
            let Ok(Ok(outcome)) = timeout(head_timeout, sending).await else {
                return Err(HttpError::HttpResponseTimeout);
            };

            // The client drives the connection itself, so Wasmtime has nothing more to wait for.
            let connection: HookFuture<()> = Box::new(async { Ok(()) });
            Ok((outcome?, connection))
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

async fn send(
    grants: &PluginGrants,
    request: Request<WasiBody>,
) -> Result<Response<WasiBody>, HttpError> {
    let (head, body) = request.into_parts();
    let url = Url::parse(&head.uri.to_string()).map_err(|_| HttpError::HttpRequestUriInvalid)?;
    let origin = url.origin().ascii_serialization();

    let prepared = prepare(grants, head.method, url, head.headers, BodyReader::Guest).await;
    let Prepared { request, permit } = prepared.map_err(|refusal| match refusal {
        Refusal::Denied(_) => HttpError::HttpRequestDenied,
        Refusal::TooManyOpen(_) => HttpError::ConnectionLimitReached,
        Refusal::NoClient(error) => HttpError::InternalError(Some(error.to_string())),
    })?;

    let max_body = grants.limits.http_body;
    let body = Limited::new(body, max_body.bytes()).into_data_stream();
    let response = request
        .body(reqwest::Body::wrap_stream(body))
        .timeout(grants.limits.timeout.0)
        .send()
        .await
        .map_err(|error| report_failure(grants, &origin, error))?;

    Ok(Response::from(response).map(|body| limit_response_body(body, max_body, permit)))
}

/// Returns the guest's error for a request that got no response.
fn report_failure(grants: &PluginGrants, origin: &str, error: reqwest::Error) -> HttpError {
    if report_private_address(grants, origin, &error) {
        return HttpError::DestinationIpProhibited;
    }

    if has_cause::<LengthLimitError>(&error) {
        return HttpError::HttpRequestBodySize(Some(grants.limits.http_body.0));
    }
    internal_error(&error.without_url())
}

/// Returns a body that fails past `limit`. It holds `permit`, so that the request counts as open
/// until the body is dropped.
fn limit_response_body(body: reqwest::Body, limit: Size, permit: OwnedSemaphorePermit) -> WasiBody {
    let convert_error = move |error: Box<dyn StdError + Send + Sync>| {
        let _permit = &permit;
        if has_cause::<LengthLimitError>(&*error) {
            HttpError::HttpResponseBodySize(Some(limit.0))
        } else {
            internal_error(&*error)
        }
    };
    Limited::new(body, limit.bytes())
        .map_err(convert_error)
        .boxed_unsync()
}

fn internal_error(error: &dyn StdError) -> HttpError {
    HttpError::InternalError(Some(Error::caused_by(error).to_string()))
}
