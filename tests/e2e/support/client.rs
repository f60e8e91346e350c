//! The official AHP client, wrapped so that each resource operation is one short call.

use std::fmt::Debug;

use ahp::{ClientConfig, ClientError};
use ahp_types::messages::JsonRpcError;
use ahp_ws::WebSocketTransport;

use super::{Subscription, TIMEOUT, Value, json, merged};

/// The channel on which the resource methods are called.
const ROOT_CHANNEL: &str = "ahp-root://";

/// The number of events that a subscription holds until the test reads them.
const SUBSCRIPTION_BUFFER: usize = 4096;

/// The result of a request, or the error with which the daemon responded.
pub type RpcResult<T = Value> = Result<T, JsonRpcError>;

/// Checks on the error of a request.
pub trait Fails {
    /// Asserts that the request failed with `code`, and that the message contains `cause`.
    fn fails(self, code: i32, cause: &str);

    /// Returns the error code, or 0 if the request succeeded.
    fn code(&self) -> i32;
}

impl<T: Debug> Fails for RpcResult<T> {
    #[track_caller]
    fn fails(self, code: i32, cause: &str) {
        let error = self.expect_err(&format!("wanted {code} {cause:?}"));
        assert!(
            error.code == code && error.message.contains(cause),
            "wanted {code} {cause:?}, and got {error:?}"
        );
    }

    fn code(&self) -> i32 {
        match self {
            Ok(_) => 0,
            Err(error) => error.code,
        }
    }
}

/// A connection to the daemon. Clones share the connection.
#[derive(Clone)]
pub struct Client {
    pub ahp: ahp::Client,
    /// The result of `initialize`, or null if the client was made by [`Client::open`].
    pub hello: Value,
}

impl Client {
    /// Connects without sending `initialize`.
    pub async fn open(url: &str) -> Self {
        let config = ClientConfig {
            default_request_timeout: Some(TIMEOUT),
            subscription_buffer: SUBSCRIPTION_BUFFER,
        };
        let transport = WebSocketTransport::connect(url).await.unwrap();
        Self {
            ahp: ahp::Client::connect(transport, config).await.unwrap(),
            hello: Value::Null,
        }
    }

    /// Connects, initializes with the client id `id`, and subscribes to the root channel.
    pub async fn named(url: &str, id: &str) -> Self {
        let Self { ahp, .. } = Self::open(url).await;

        let versions = vec!["1.0.0".to_owned()];
        let subscriptions = vec![ROOT_CHANNEL.to_owned()];
        let result = ahp.initialize(id.to_owned(), versions, subscriptions).await;
        Self {
            ahp,
            hello: json!(result.unwrap()),
        }
    }

    /// Sends a request, on the root channel unless `params` names another. Panics if no response
    /// arrives.
    pub async fn call(&self, method: &str, params: Value) -> RpcResult {
        let params = merged(json!({ "channel": ROOT_CHANNEL }), params);
        match self.ahp.request(method, params).await {
            Ok(result) => Ok(result),
            Err(ClientError::Rpc(error)) => Err(error),
            Err(other) => panic!("{method} got no answer: {other}"),
        }
    }

    /// Calls a method whose only parameter is a URI.
    pub async fn on(&self, method: &str, uri: &str) -> RpcResult {
        self.call(method, json!({ "uri": uri })).await
    }

    /// Returns the `data` of a resource as it was sent, without decoding base64.
    pub async fn read(&self, uri: &str) -> RpcResult<String> {
        let result = self.on("resourceRead", uri).await?;
        Ok(result["data"].as_str().unwrap().to_owned())
    }

    /// Reads a resource and parses it as JSON.
    pub async fn record(&self, uri: &str) -> RpcResult {
        let text = self.read(uri).await?;
        Ok(serde_json::from_str(&text).unwrap())
    }

    /// Returns the names in a directory, with `/` appended to the name of each subdirectory.
    pub async fn list(&self, uri: &str) -> RpcResult<Vec<String>> {
        let result = self.on("resourceList", uri).await?;

        let mut names = Vec::new();
        for entry in result["entries"].as_array().unwrap() {
            let mut name = entry["name"].as_str().unwrap().to_owned();
            if entry["type"] == "directory" {
                name.push('/');
            }
            names.push(name);
        }
        Ok(names)
    }

    pub async fn resolve(&self, uri: &str) -> RpcResult {
        self.on("resourceResolve", uri).await
    }

    pub async fn write(&self, uri: &str, text: impl ToString) -> RpcResult {
        self.write_with(uri, text, json!({})).await
    }

    /// Writes `text` as UTF-8. The fields of `options` add to the parameters or replace them.
    pub async fn write_with(&self, uri: &str, text: impl ToString, options: Value) -> RpcResult {
        let params = json!({ "uri": uri, "data": text.to_string(), "encoding": "utf-8" });
        self.call("resourceWrite", merged(params, options)).await
    }

    pub async fn mkdir(&self, uri: &str) -> RpcResult {
        self.on("resourceMkdir", uri).await
    }

    pub async fn delete(&self, uri: &str, recursive: bool) -> RpcResult {
        let params = json!({ "uri": uri, "recursive": recursive });
        self.call("resourceDelete", params).await
    }

    pub async fn rename(&self, source: &str, destination: &str) -> RpcResult {
        let params = json!({ "source": source, "destination": destination });
        self.call("resourceMove", params).await
    }

    pub async fn copy(&self, source: &str, destination: &str) -> RpcResult {
        let params = json!({ "source": source, "destination": destination });
        self.call("resourceCopy", params).await
    }

    /// Creates a watch and returns its channel, without subscribing to it. The watch is recursive
    /// unless `options` says otherwise.
    pub async fn create_watch(&self, uri: &str, options: Value) -> RpcResult<String> {
        let params = merged(json!({ "uri": uri, "recursive": true }), options);
        let result = self.call("createResourceWatch", params).await?;
        Ok(result["channel"].as_str().unwrap().to_owned())
    }

    pub async fn subscribe(&self, channel: &str) -> RpcResult<Subscription> {
        // The receiver is attached first, so that it misses no event that follows the response.
        let subscription = self.ahp.attach_subscription(channel).await;
        let params = json!({ "channel": channel });
        let mut result = self.call("subscribe", params).await?;
        Ok(Subscription::new(subscription, result["snapshot"].take()))
    }

    /// Creates a watch with `options` and subscribes to it. Panics if either step fails.
    pub async fn watch_with(&self, uri: &str, options: Value) -> Subscription {
        let channel = self.create_watch(uri, options).await.unwrap();
        self.subscribe(&channel).await.unwrap()
    }

    /// Creates a recursive watch and subscribes to it. Panics if either step fails.
    pub async fn watch(&self, uri: &str) -> Subscription {
        self.watch_with(uri, json!({})).await
    }
}
