//! A connection to any AHP host, through the official client.
//!
//! Requests are built from the types of `ahp-types`. Responses are read as plain JSON instead,
//! since those types would reject all of a response in which another host leaves out or misspells
//! one field.
//!
//! An Alcove also has listings in pages, attributes and streams. With any other host, the methods
//! for those fall back on the plain protocol.

mod details;
mod download;
mod history;
mod long_results;
mod options;
mod patience;
mod reach;
mod resources;
mod route;
mod search;
mod secrets;
mod socket;
mod tokens;
mod tree;
mod upload;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use ahp::{Client, ClientConfig, ClientError};
use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::InitializeParams;
use alcove_core::resource::{Error, ErrorKind, Operation, REASON_KEY, Reason, Result};
use futures_util::TryFutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;
use uuid::Uuid;

pub(crate) use self::details::parse_metadata;
use self::long_results::Carried;
pub(crate) use self::options::{DeleteMode, IfExists, Symlinks, WatchOptions, WriteOptions};
use self::patience::Patience;
pub(crate) use self::reach::Root;
use self::route::Route;
pub(crate) use self::route::{http_client, http_url};
use self::socket::Socket;
pub(crate) use self::socket::cannot_reach;
pub(crate) use self::tokens::TokenTerms;
pub(crate) use self::watch::RemoteWatch;

/// The longest wait for a host to accept a connection or to answer a ping.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a host may be silent, though it is pinged, before it counts as gone.
pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_secs(45);

/// The number of a watch's batches that may wait in the official client. Past that, it drops
/// batches and does not say so.
const MAX_QUEUED_BATCHES: usize = 4096;

/// The largest content that goes over the WebSocket where it could be streamed. Many such calls can
/// be in flight on the one connection, whereas each stream needs a connection of its own.
pub(crate) const MAX_SMALL_BYTES: u64 = 256 * 1024;

/// The code with which the official client fails the requests of a connection that has ended.
const CONNECTION_ENDED: i32 = -32000;

/// The versions of the protocol that the handshake offers, newest first. The list in `ahp-types`
/// lacks 0.10.0.
const PROTOCOL_VERSIONS: [&str; 3] = ["1.0.0", "0.10.0", "0.9.0"];

/// An open connection to a host. Its clones share the connection.
#[derive(Clone)]
pub(crate) struct Remote {
    client: Client,
    /// What the host says of itself in the `_meta` of its handshake.
    advertised: Arc<Value>,
    /// It may hold the token, and so must never be shown.
    url: Url,
    /// Cancelled once the connection has ended.
    closed: CancellationToken,
    /// It is looked for when a stream first needs it, so that other commands do not pay for it.
    route: Arc<OnceCell<Option<Route>>>,
    /// It is set if calls that are refused as busy are repeated.
    patience: Option<Arc<Patience>>,
}

impl Remote {
    /// Connects to the host at `url`, and completes the handshake.
    pub async fn connect(url: &Url) -> Result<Self> {
        Self::connect_with(url, DEFAULT_SILENCE).await
    }

    /// Opens a connection that ends once the host has been silent for `max_silence`.
    pub async fn connect_with(url: &Url, max_silence: Duration) -> Result<Self> {
        let closed = CancellationToken::new();
        let transport = Socket::open(url, max_silence, closed.clone()).await?;
        let config = ClientConfig {
            // No timeout would suit the copy of a large tree.
            default_request_timeout: None,
            subscription_buffer: MAX_QUEUED_BATCHES,
        };
        let client = Client::connect(transport, config)
            .await
            .map_err(from_client_error)?;

        let mut remote = Self {
            client,
            advertised: Arc::default(),
            url: url.clone(),
            closed,
            route: Arc::default(),
            patience: None,
        };
        remote.advertised = Arc::new(remote.initialize().await?);
        Ok(remote)
    }

    /// Sends the handshake, and returns the `_meta` of its response.
    async fn initialize(&self) -> Result<Value> {
        let params = InitializeParams {
            channel: ROOT_RESOURCE_URI.into(),
            meta: None,
            protocol_versions: PROTOCOL_VERSIONS.map(String::from).into(),
            client_id: format!("alcovectl-{}", Uuid::new_v4()),
            client_info: None,
            initial_subscriptions: None,
            locale: None,
            capabilities: None,
        };
        let response = self.request_object("initialize", params).await?;
        Ok(response["_meta"].clone())
    }

    /// Sends a request whose response is of no use unless it is an object.
    async fn request_object(&self, method: &str, params: impl Serialize) -> Result<Value> {
        let response = self.request(method, params).await?;
        if !response.is_object() {
            let message = format!("the host's answer to {method} is not an object");
            return Err(Error::failed(message));
        }
        Ok(response)
    }

    async fn request(&self, method: &str, params: impl Serialize) -> Result<Value> {
        let result = self.request_unparsed(method, params).await?;
        result.into_value().map_err(malformed_answer)
    }

    async fn request_unparsed(&self, method: &str, params: impl Serialize) -> Result<Carried> {
        let send = || {
            self.client
                .request(method, &params)
                .map_err(from_client_error)
        };
        self.patiently(send).await.map(Carried)
    }

    /// Opens another connection to the same host.
    pub async fn connect_again(&self) -> Result<Self> {
        Self::connect(&self.url).await
    }

    /// Returns a clone that repeats each request which the host refuses as busy.
    pub fn patient(&self) -> Self {
        Self {
            patience: Some(Arc::new(Patience::new())),
            ..self.clone()
        }
    }

    /// Makes a call. A [patient](Self::patient) clone repeats it while it is refused as busy.
    pub async fn patiently<T, F>(&self, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match &self.patience {
            Some(patience) => patience.run(call).await,
            None => call().await,
        }
    }

    /// Fails if `error`, which one call met, means that every later call would fail too.
    pub async fn check_connection(&self, error: &Error) -> Result<()> {
        // A host that is stopping still answers pings.
        if error.is(ErrorKind::SignIn) || error.is_shutting_down() {
            return Err(error.clone());
        }
        if !error.is(ErrorKind::Failed) {
            return Ok(());
        }

        // Any answer will do, even a refusal or a malformed one.
        let is_lost = match self.closed.run_until_cancelled(self.client.ping()).await {
            None | Some(Err(ClientError::Shutdown)) => true,
            Some(Err(ClientError::Rpc(refusal))) => refusal.code == CONNECTION_ENDED,
            Some(_) => false,
        };
        if is_lost {
            return Err(Error::failed("the connection to the host was lost"));
        }
        Ok(())
    }

    /// Whether a content of this size is best sent whole, over the WebSocket.
    pub fn is_small(&self, size: Option<u64>) -> bool {
        let limit = self.max_resource_bytes().unwrap_or(MAX_SMALL_BYTES);
        size.is_some_and(|size| size <= limit.min(MAX_SMALL_BYTES))
    }

    /// Whether the content of `uri` can pass in chunks.
    pub async fn can_stream(&self, uri: &str) -> bool {
        self.route_for(uri).await.is_some()
    }

    /// Returns the route that streams `uri`, if the host has one and it can be reached.
    async fn route_for(&self, uri: &str) -> Option<&Route> {
        if !self.has_transfers(uri) {
            return None;
        }
        let find = || Box::pin(Route::find(&self.url, self.closed.clone()));
        self.route.get_or_init(find).await.as_ref()
    }

    /// Whether the connection is known to have ended.
    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Whether the two are clones of one connection.
    pub fn is_same_connection(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.advertised, &other.advertised)
    }

    /// Whether the host answers a ping in time.
    pub async fn is_connected(&self) -> bool {
        let response = timeout(CONNECT_TIMEOUT, self.client.ping()).await;
        matches!(response, Ok(Ok(_)))
    }

    /// Returns the names of a scheme's operations, or `None` if the host does not serve it.
    pub fn operations(&self, scheme: &str) -> Option<Vec<String>> {
        let operations = &self.advertised["ahpd.grants"][scheme]["operations"];
        serde_json::from_value(operations.clone()).ok()
    }

    /// Whether a scheme has an operation. One of which the host says nothing is taken to have all.
    pub fn has_operation(&self, scheme: &str, operation: Operation) -> bool {
        let names = self.operations(scheme);
        names.is_none_or(|names| names.iter().any(|name| name == operation.as_str()))
    }

    /// Returns the size of the largest resource that the host accepts, if it advertises one.
    pub fn max_resource_bytes(&self) -> Option<u64> {
        self.advertised["alcove.maxResource"].as_u64()
    }

    /// Whether the host says that the caller is its operator, whom nothing confines.
    pub fn is_operator(&self) -> bool {
        self.advertised["alcove.isOperator"] == true
    }

    /// Whether the host is an Alcove that runs on this machine, with the same mounts.
    pub fn shares_our_filesystem(&self) -> bool {
        match alcove_core::fs::filesystem_view() {
            Some(view) => self.advertised["alcove.filesystem"] == view,
            None => false,
        }
    }
}

/// Converts an error of the official client. A host's refusal gets the kind that its code names.
fn from_client_error(error: ClientError) -> Error {
    let converted = match &error {
        ClientError::Rpc(refusal) => {
            let error = from_refusal(refusal.code, &refusal.message);
            match &refusal.data {
                Some(data) if data["alcove.busy"] == true => {
                    let wait = data["alcove.retryAfterMs"].as_u64();
                    let error = error.with_retry_after(wait.map(Duration::from_millis));
                    error.with_reason(Reason::Busy)
                }
                Some(data) => with_reason_in(data, error),
                None => error,
            }
        }
        other => Error::failed(format!("the connection to the host failed: {other}")),
    };
    converted.with_source(error)
}

/// Gives `error` the reason that the `data` of the host's refusal names, if it names one.
fn with_reason_in(data: &Value, error: Error) -> Error {
    match data[REASON_KEY].as_str().and_then(Reason::from_wire) {
        Some(reason) => error.with_reason(reason),
        None => error,
    }
}

fn malformed_answer(error: serde_json::Error) -> Error {
    Error::failed(format!("the host's answer is malformed: {error}"))
}

fn from_refusal(code: i32, message: &str) -> Error {
    Error::new(
        ErrorKind::from_code(code),
        format_args!("{message} ({code})"),
    )
}
