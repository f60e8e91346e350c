//! Any AHP host, through the official client.

use std::sync::Arc;

use ahp::{Client, ClientConfig, ClientError, SessionSubscription, SubscriptionEvent};
use ahp_ws::WebSocketTransport;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tungstenite::protocol::WebSocketConfig;
use url::Url;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{ChangeKind, Changed, Content, Entry, Kind};
use alcove_core::resource::{Error, ErrorKind, Result, Uri};
use alcove_core::sync::Inbox;

const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
/// The client drops, with no word, the batches that wait past this many.
const WAITING_BATCHES: usize = 4096;

#[derive(Clone)]
pub(super) struct Remote {
    client: Client,
    /// The handshake's `_meta`.
    pub advertised: Value,
}

pub(super) struct RemoteWatch {
    client: Client,
    channel: String,
    root: String,
    inbox: Arc<Inbox<Changed>>,
    /// Takes batches as they come, so that a slow reader is told when some were lost.
    draining: AbortOnDropHandle<()>,
}

fn failure(error: ClientError) -> Error {
    match error {
        ClientError::Rpc(error) => {
            let kind = ErrorKind::from_code(error.code);
            Error::new(kind, format_args!("{} ({})", error.message, error.code))
        }
        other => Error::failed(format!("the connection to the host failed: {other}")),
    }
}

/// The URI of a listing's entry. The children of a root that ends in `//` are authorities.
pub(super) fn child(parent: &str, name: &str) -> String {
    format!(
        "{parent}{}{}",
        if parent.ends_with('/') { "" } else { "/" },
        Uri::encode_path(name.as_bytes())
    )
}

/// A directory's URI in the form whose children are segments. Those of `home://` would be teams,
/// and a scheme of records takes this form too.
pub(super) fn as_folder(uri: &str) -> String {
    if uri.ends_with("://") {
        format!("{uri}/")
    } else {
        uri.to_owned()
    }
}

impl Remote {
    pub async fn connect(url: &Url) -> Result<Self> {
        // The URL itself may hold the token.
        let place = url.origin().ascii_serialization();
        let unlimited = WebSocketConfig::default()
            .max_message_size(None)
            .max_frame_size(None);
        let connecting =
            tokio_tungstenite::connect_async_with_config(url.as_str(), Some(unlimited), true);
        let (socket, _) = match tokio::time::timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(tungstenite::Error::Http(response))) if response.status() == 401 => {
                return Err(Error::sign_in(format!(
                    "{place} wants another token (401): give one with --token-file or ALCOVE_TOKEN"
                )));
            }
            Ok(Err(error)) => {
                return Err(Error::failed(format!(
                    "cannot reach {place}: {error}; is `alcove serve` running?"
                )));
            }
            Err(_) => return Err(Error::failed(format!("{place} does not answer"))),
        };
        // A copy of a large tree takes as long as it takes.
        let config = ClientConfig {
            default_request_timeout: None,
            subscription_buffer: WAITING_BATCHES,
        };
        let client = Client::connect(WebSocketTransport::from_stream(socket), config)
            .await
            .map_err(failure)?;
        let mut remote = Self {
            client,
            advertised: Value::Null,
        };
        let hello = json!({ "protocolVersions": ["1.0.0", "0.10.0", "0.9.0"], "clientId": format!("alcovectl-{}", uuid::Uuid::new_v4()) });
        remote.advertised = remote.call("initialize", hello).await?["_meta"].take();
        Ok(remote)
    }

    pub async fn call(&self, method: &str, mut params: Value) -> Result<Value> {
        params["channel"] = ROOT_RESOURCE_URI.into();
        self.client.request(method, params).await.map_err(failure)
    }

    pub async fn read(&self, uri: &str) -> Result<Content> {
        // Left to choose, some hosts answer with text whatever the bytes are.
        let result = self
            .call("resourceRead", json!({ "uri": uri, "encoding": "base64" }))
            .await?;
        let text = result["data"]
            .as_str()
            .ok_or_else(|| Error::failed("the host's answer has no data"))?;
        let data = if result["encoding"] == "base64" {
            STANDARD.decode(text).map_err(Error::failed)?
        } else {
            text.into()
        };
        Ok(Content::new(
            data,
            result["contentType"].as_str().map(str::to_owned),
        ))
    }

    /// `options` is an object of further params.
    pub async fn write(&self, uri: &str, data: &[u8], mut options: Value) -> Result<()> {
        (options["uri"], options["encoding"], options["data"]) =
            (uri.into(), "base64".into(), STANDARD.encode(data).into());
        self.call("resourceWrite", options).await.map(drop)
    }

    /// Without any entry whose name could lead outside the directory.
    pub async fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let result = self.call("resourceList", json!({ "uri": uri })).await?;
        let entry = |entry: &Value| {
            let name = entry["name"]
                .as_str()
                .filter(|name| Uri::is_name(name.as_bytes()))?
                .to_owned();
            Some(Entry::new(
                name,
                if entry["type"] == "directory" {
                    Kind::Directory
                } else {
                    Kind::File
                },
            ))
        };
        Ok(result["entries"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(entry)
            .collect())
    }

    pub async fn resolve(&self, uri: &str) -> Result<Value> {
        self.call("resourceResolve", json!({ "uri": uri })).await
    }

    pub async fn mkdir(&self, uri: &str) -> Result<()> {
        self.call("resourceMkdir", json!({ "uri": uri }))
            .await
            .map(drop)
    }

    pub async fn delete(&self, uri: &str, recursive: bool) -> Result<()> {
        self.call(
            "resourceDelete",
            json!({ "uri": uri, "recursive": recursive }),
        )
        .await
        .map(drop)
    }

    /// `resourceMove` or `resourceCopy`.
    pub async fn transfer(
        &self,
        method: &str,
        source: &str,
        destination: &str,
        fail_if_exists: bool,
    ) -> Result<()> {
        self.call(
            method,
            json!({ "source": source, "destination": destination, "failIfExists": fail_if_exists }),
        )
        .await
        .map(drop)
    }

    pub async fn watch(&self, params: Value) -> Result<RemoteWatch> {
        let root = params["uri"].as_str().unwrap_or_default().to_owned();
        let channel = self.call("createResourceWatch", params).await?["channel"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let (_, subscription) = self
            .client
            .subscribe(channel.clone())
            .await
            .map_err(failure)?;
        let inbox = Arc::new(Inbox::default());
        let draining = AbortOnDropHandle::new(tokio::spawn(drain(subscription, inbox.clone())));
        Ok(RemoteWatch {
            client: self.client.clone(),
            channel,
            root,
            inbox,
            draining,
        })
    }

    pub async fn is_connected(&self) -> bool {
        tokio::time::timeout(CONNECT_TIMEOUT, self.client.ping())
            .await
            .is_ok_and(|answer| answer.is_ok())
    }
}

async fn drain(mut subscription: SessionSubscription, inbox: Arc<Inbox<Changed>>) {
    while let Some(event) = subscription.recv().await {
        let SubscriptionEvent::Action(envelope) = event else {
            continue;
        };
        for change in Vec::<Changed>::deserialize(&json!(envelope.action)["changes"]["items"])
            .unwrap_or_default()
        {
            let bytes = change.uri.len();
            inbox.push(change, bytes);
        }
    }
}

impl RemoteWatch {
    /// None once the connection has ended.
    pub async fn next(&mut self) -> Option<Vec<Changed>> {
        if !self.draining.is_finished() {
            tokio::select! { () = self.inbox.ready() => {}, _ = &mut self.draining => {} }
        }
        let alcove_core::sync::Taken {
            items: mut changes,
            lost,
        } = self.inbox.take();
        changes.extend(lost.then(|| Changed::new(self.root.clone(), ChangeKind::Updated)));
        Some(changes).filter(|changes| !changes.is_empty())
    }
}

impl Drop for RemoteWatch {
    fn drop(&mut self) {
        let (client, channel) = (self.client.clone(), self.channel.clone());
        tokio::runtime::Handle::try_current()
            .into_iter()
            .next()
            .map(|runtime| runtime.spawn(async move { client.unsubscribe(channel).await }));
    }
}
