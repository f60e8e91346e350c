//! `wasi:http`, to the granted origins alone. The host adds the credential, so the guest never has it.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::header::{AUTHORIZATION, HOST, HeaderValue};
use hyper::{Method, Request, Response};
use serde::Deserialize;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use super::address::{PrivateAddress, PublicOnly};
use super::{Grants, Permission};
use crate::ProviderLimits;
use alcove_core::fs::read_secret;
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::sync::blocking;

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

/// An entry of `allow.http`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpEntry {
    pub origin: String,
    pub bearer_file: Option<PathBuf>,
    #[serde(default)]
    pub private: bool,
}

/// An origin in its one spelling.
pub(super) fn origin(text: &str) -> Result<String> {
    let bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    let url = Url::parse(text)
        .ok()
        .filter(|url| bare(url) && !text.contains('*'));
    let url = url.ok_or_else(|| {
        Error::invalid(format!(
            "{text:?} is not an origin such as https://api.example.com, with no path"
        ))
    })?;
    Ok(url.origin().ascii_serialization())
}

/// The `http` line that grants `wanted` too. It replaces the one there is, since TOML takes a key once.
pub(super) fn line_adding(entries: &[HttpEntry], wanted: &str, private: bool) -> String {
    let is_wanted = |entry: &HttpEntry| origin(&entry.origin).is_ok_and(|given| given == wanted);
    let new = (!entries.iter().any(is_wanted)).then(|| HttpEntry {
        origin: wanted.into(),
        bearer_file: None,
        private,
    });
    let written = |entry: &HttpEntry| {
        let quoted = |text: &str| serde_json::Value::from(text);
        let bearer = entry
            .bearer_file
            .iter()
            .map(|file| format!(", bearer_file = {}", quoted(&file.to_string_lossy())));
        let private = if entry.private || (private && is_wanted(entry)) {
            ", private = true"
        } else {
            ""
        };
        format!(
            "{{ origin = {}{}{private} }}",
            quoted(&entry.origin),
            bearer.collect::<String>()
        )
    };
    format!(
        "http = [{}]",
        entries
            .iter()
            .chain(&new)
            .map(written)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

pub(super) struct HttpGrant {
    origins: Vec<Destination>,
    requests: Arc<Semaphore>,
}

struct Destination {
    origin: String,
    may_be_private: bool,
    bearer_file: Option<PathBuf>,
    bearer: ArcSwapOption<HeaderValue>,
    /// Made at the first request, since it reads the system's certificates.
    client: OnceCell<reqwest::Client>,
}

impl HttpGrant {
    pub fn new(entries: &[HttpEntry], limits: &ProviderLimits) -> Result<Self> {
        let destination = |entry: &HttpEntry| {
            let origin = origin(&entry.origin)?;
            if entry.bearer_file.is_some() && !entry.private {
                secure_url(
                    &format!("without `private = true`, {origin}, which gets a bearer,"),
                    &origin,
                )?;
            }
            // An origin that is an address needs no exception: it is never resolved.
            let is_localhost =
                Url::parse(&origin).is_ok_and(|url| url.domain() == Some("localhost"));
            let (may_be_private, bearer_file) =
                (entry.private || is_localhost, entry.bearer_file.clone());
            Ok(Destination {
                origin,
                may_be_private,
                bearer_file,
                bearer: ArcSwapOption::empty(),
                client: OnceCell::new(),
            })
        };
        let requests = Arc::new(Semaphore::new(
            limits.http_requests.min(Semaphore::MAX_PERMITS),
        ));
        let grant = Self {
            origins: entries.iter().map(destination).collect::<Result<_>>()?,
            requests,
        };
        grant.reread_secrets().map(|()| grant)
    }

    pub fn reread_secrets(&self) -> Result<()> {
        for destination in &self.origins {
            if let Some(file) = &destination.bearer_file {
                let mut value =
                    HeaderValue::try_from(format!("Bearer {}", read_secret(file)?.trim()))
                        .map_err(Error::invalid)?;
                value.set_sensitive(true);
                destination.bearer.store(Some(Arc::new(value)));
            }
        }
        Ok(())
    }
}

impl Destination {
    async fn client(&self) -> Result<&reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(2);
        if !self.may_be_private {
            builder = builder.dns_resolver(PublicOnly);
        }
        if self.origin.starts_with("http:") {
            builder = builder.tls_certs_only([]);
        }
        self.client
            .get_or_try_init(|| {
                blocking(|| builder.build().map_err(|error| Error::caused_by(&error)))
            })
            .await
    }
}

/// An instance's way out.
pub struct Outbound(pub Arc<Grants>);

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let grants = self.0.clone();
        // The guest may shorten its wait for the response's head, and never lengthen it.
        let asked = options.and_then(|options| {
            Some(
                options
                    .first_byte_timeout?
                    .saturating_add(options.connect_timeout.unwrap_or_default()),
            )
        });
        let patience = asked
            .unwrap_or(grants.limits.timeout.0)
            .min(grants.limits.timeout.0);
        Box::new(async move {
            // A name's look-up cannot be cancelled, so giving up on a request must not free its turn.
            let sending = tokio::spawn(async move { send(&grants, request).await });
            let response = tokio::time::timeout(patience, sending)
                .await
                .ok()
                .and_then(Result::ok);
            Ok((
                response.ok_or(HttpError::HttpResponseTimeout)??,
                Box::new(async { Ok(()) }) as Pending<()>,
            ))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        64 * 1024
    }
}

async fn send(
    grants: &Grants,
    request: Request<WasiBody>,
) -> Result<Response<WasiBody>, HttpError> {
    let (mut head, body) = request.into_parts();
    let url = Url::parse(&head.uri.to_string()).map_err(|_| HttpError::HttpRequestUriInvalid)?;
    let origin = url.origin().ascii_serialization();
    let Some(destination) = grants
        .http
        .origins
        .iter()
        .find(|granted| granted.origin == origin)
    else {
        grants.deny(&Permission::Http(origin));
        return Err(HttpError::HttpRequestDenied);
    };
    // TRACE would echo the credential, and CONNECT would lead past the origin.
    let tunnels_or_echoes = [Method::TRACE, Method::CONNECT]
        .iter()
        .any(|method| head.method.as_str().eq_ignore_ascii_case(method.as_str()));
    if tunnels_or_echoes || !url.username().is_empty() || url.password().is_some() {
        return Err(HttpError::HttpRequestDenied);
    }
    let turn = grants
        .http
        .requests
        .clone()
        .try_acquire_owned()
        .map_err(|_| HttpError::ConnectionLimitReached)?;
    head.headers.remove(HOST);
    if let Some(bearer) = destination.bearer.load_full() {
        head.headers
            .insert(AUTHORIZATION, HeaderValue::clone(&bearer));
    }
    let most = grants.limits.http_body;
    let client = destination
        .client()
        .await
        .map_err(|error| HttpError::InternalError(Some(error.to_string())))?;
    let body = reqwest::Body::wrap_stream(Limited::new(body, most.bytes()).into_data_stream());
    let sending = client
        .request(head.method, url)
        .headers(head.headers)
        .body(body)
        .timeout(grants.limits.timeout.0);
    let response = sending.send().await.map_err(|error| {
        if has_cause::<PrivateAddress>(&error) {
            let line = line_adding(&grants.allow.http, &origin, true);
            grants.advise(
                format!("it was denied {origin}, which resolves to a private address"),
                &line,
            );
            return HttpError::DestinationIpProhibited;
        }
        explain(
            &error.without_url(),
            HttpError::HttpRequestBodySize(Some(most.0)),
        )
    })?;
    Ok(Response::from(response).map(|body| {
        let explain = move |error: Box<dyn std::error::Error + Send + Sync>| {
            // The request counts until its body is dropped.
            let _held = &turn;
            explain(&*error, HttpError::HttpResponseBodySize(Some(most.0)))
        };
        Limited::new(body, most.bytes())
            .map_err(explain)
            .boxed_unsync()
    }))
}

fn has_cause<E: std::error::Error + 'static>(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source()).any(|cause| cause.is::<E>())
}

fn explain(error: &(dyn std::error::Error + 'static), too_large: HttpError) -> HttpError {
    if has_cause::<LengthLimitError>(error) {
        too_large
    } else {
        HttpError::InternalError(Some(Error::caused_by(error).to_string()))
    }
}
