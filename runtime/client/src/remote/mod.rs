//! A connection to any AHP host, through the official client.
//!
//! Requests are built from the types of `ahp-types`. Responses are read as plain JSON instead,
//! since those types would reject all of a response in which another host leaves out or misspells
//! one field.

mod options;
mod resources;
mod watch;

use std::time::Duration;

use ahp::{Client, ClientConfig, ClientError};
use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::InitializeParams;
use ahp_ws::WebSocketTransport;
use alcove_core::resource::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::timeout;
use tungstenite::http::StatusCode;
use tungstenite::protocol::WebSocketConfig;
use url::Url;
use uuid::Uuid;

pub(crate) use self::options::{
    DeleteMode, IfExists, Symlinks, TransferKind, WatchOptions, WriteOptions,
};
pub(crate) use self::watch::RemoteWatch;

/// The longest wait for a host to accept a connection or to answer a ping.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The number of a watch's batches that may wait in the official client. Past that, it drops
/// batches and does not say so.
const MAX_QUEUED_BATCHES: usize = 4096;

/// The versions of the protocol that the handshake offers, newest first. The list in `ahp-types`
/// lacks 0.10.0.
const PROTOCOL_VERSIONS: [&str; 3] = ["1.0.0", "0.10.0", "0.9.0"];

/// An open connection to a host. Its clones share the connection.
#[derive(Clone)]
pub(crate) struct Remote {
    client: Client,
    /// What the host says of itself in the `_meta` of its handshake.
    advertised: Value,
}

impl Remote {
    /// Connects to the host at `url`, and completes the handshake.
    pub async fn connect(url: &Url) -> Result<Self> {
        let transport = open_websocket(url).await?;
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
            advertised: Value::Null,
        };
        remote.advertised = remote.initialize().await?;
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
        let mut response = self.request("initialize", params).await?;
        Ok(response["_meta"].take())
    }

    async fn request(&self, method: &str, params: impl Serialize) -> Result<Value> {
        let response = self.client.request(method, params).await;
        response.map_err(from_client_error)
    }

    /// Whether the host answers a ping in time.
    pub async fn is_connected(&self) -> bool {
        let response = timeout(CONNECT_TIMEOUT, self.client.ping()).await;
        matches!(response, Ok(Ok(_)))
    }

    /// Returns the description of each scheme that the host serves, by the scheme's name.
    pub fn schemes(&self) -> Map<String, Value> {
        // No provider serves `file:`, so only the grants describe it.
        let mut file = self.advertised["ahpd.grants"]["file"].clone();
        file["root"] = "file:///".into();

        let mut schemes = Map::new();
        schemes.insert("file".to_owned(), file);
        if let Some(providers) = self.advertised["ahpd.resourceProviders"].as_object() {
            schemes.extend(providers.clone());
        }
        schemes
    }

    /// Returns the names of a scheme's operations, or `None` if the host does not serve it.
    pub fn operations(&self, scheme: &str) -> Option<Vec<String>> {
        let operations = &self.advertised["ahpd.grants"][scheme]["operations"];
        serde_json::from_value(operations.clone()).ok()
    }

    /// Returns the size of the largest resource that the host accepts, if it advertises one.
    pub fn max_resource_bytes(&self) -> Option<u64> {
        self.advertised["alcove.maxResource"].as_u64()
    }

    /// Whether the host is an Alcove that runs on this machine, with the same mounts.
    pub fn shares_our_filesystem(&self) -> bool {
        match alcove_core::fs::filesystem_view() {
            Some(view) => self.advertised["alcove.filesystem"] == view,
            None => false,
        }
    }
}

async fn open_websocket(url: &Url) -> Result<WebSocketTransport> {
    let config = WebSocketConfig::default()
        .max_message_size(None)
        .max_frame_size(None);
    let disable_nagle = true;
    let connecting =
        tokio_tungstenite::connect_async_with_config(url.as_str(), Some(config), disable_nagle);

    // The URL may hold the token, so an error names only the origin and keeps no source.
    let origin = url.origin().ascii_serialization();
    let Ok(result) = timeout(CONNECT_TIMEOUT, connecting).await else {
        return Err(Error::timed_out(format!("{origin} does not answer")));
    };
    match result {
        Ok((socket, _response)) => Ok(WebSocketTransport::from_stream(socket)),
        Err(tungstenite::Error::Http(response))
            if response.status() == StatusCode::UNAUTHORIZED =>
        {
            Err(Error::sign_in(format!(
                "{origin} wants another token (401): give one with --token-file or ALCOVE_TOKEN"
            )))
        }
        Err(error) => Err(Error::failed(format!(
            "cannot reach {origin}: {error}; is `alcove serve` running?"
        ))),
    }
}

/// Converts an error of the official client. A host's refusal gets the kind that its code names.
fn from_client_error(error: ClientError) -> Error {
    let converted = match &error {
        ClientError::Rpc(refusal) => {
            let kind = ErrorKind::from_code(refusal.code);
            Error::new(kind, format_args!("{} ({})", refusal.message, refusal.code))
        }
        other => Error::failed(format!("the connection to the host failed: {other}")),
    };
    converted.with_source(error)
}
