use std::fmt::Debug;

use ahp::{ClientConfig, ClientError};
use ahp_types::messages::JsonRpcError;
use ahp_ws::WebSocketTransport;

use super::{PATIENCE, Value, Watching, json, merged};

pub type Answer<T = Value> = Result<T, JsonRpcError>;

pub trait Fails {
    /// Asserts the code, and that the message holds `cause`.
    fn fails(self, code: i32, cause: &str);
    /// 0 for success.
    fn code(&self) -> i32;
}

impl<T: Debug> Fails for Answer<T> {
    #[track_caller]
    fn fails(self, code: i32, cause: &str) {
        let error = self.expect_err(&format!("wanted {code} {cause:?}"));
        assert!(
            error.code == code && error.message.contains(cause),
            "wanted {code} {cause:?}, and got {error:?}"
        );
    }

    fn code(&self) -> i32 {
        self.as_ref().map_or_else(|error| error.code, |_| 0)
    }
}

#[derive(Clone)]
pub struct Client {
    pub ahp: ahp::Client,
    /// The result of `initialize`.
    pub hello: Value,
}

impl Client {
    /// Before the handshake.
    pub async fn open(url: &str) -> Self {
        let config = ClientConfig {
            default_request_timeout: Some(PATIENCE),
            subscription_buffer: 4096,
        };
        let ahp = ahp::Client::connect(WebSocketTransport::connect(url).await.unwrap(), config)
            .await
            .unwrap();
        Self {
            ahp,
            hello: Value::Null,
        }
    }

    pub async fn named(url: &str, id: &str) -> Self {
        let Self { ahp, .. } = Self::open(url).await;
        let hello = ahp
            .initialize(
                id.to_owned(),
                vec!["1.0.0".to_owned()],
                vec!["ahp-root://".to_owned()],
            )
            .await;
        Self {
            hello: json!(hello.unwrap()),
            ahp,
        }
    }

    pub async fn call(&self, method: &str, params: Value) -> Answer {
        match self
            .ahp
            .request(method, merged(json!({ "channel": "ahp-root://" }), params))
            .await
        {
            Ok(result) => Ok(result),
            Err(ClientError::Rpc(error)) => Err(error),
            Err(other) => panic!("{method} got no answer: {other}"),
        }
    }

    pub async fn on(&self, method: &str, uri: &str) -> Answer {
        self.call(method, json!({ "uri": uri })).await
    }

    pub async fn read(&self, uri: &str) -> Answer<String> {
        Ok(self.on("resourceRead", uri).await?["data"]
            .as_str()
            .unwrap()
            .to_owned())
    }

    pub async fn record(&self, uri: &str) -> Answer {
        Ok(serde_json::from_str(&self.read(uri).await?).unwrap())
    }

    /// A directory's name ends in `/`.
    pub async fn list(&self, uri: &str) -> Answer<Vec<String>> {
        let name = |entry: &Value| {
            format!(
                "{}{}",
                entry["name"].as_str().unwrap(),
                if entry["type"] == "directory" {
                    "/"
                } else {
                    ""
                }
            )
        };
        Ok(self.on("resourceList", uri).await?["entries"]
            .as_array()
            .unwrap()
            .iter()
            .map(name)
            .collect())
    }

    pub async fn resolve(&self, uri: &str) -> Answer {
        self.on("resourceResolve", uri).await
    }

    pub async fn write(&self, uri: &str, text: impl ToString) -> Answer {
        self.write_with(uri, text, json!({})).await
    }

    pub async fn write_with(&self, uri: &str, text: impl ToString, options: Value) -> Answer {
        let params = json!({ "uri": uri, "data": text.to_string(), "encoding": "utf-8" });
        self.call("resourceWrite", merged(params, options)).await
    }

    pub async fn mkdir(&self, uri: &str) -> Answer {
        self.on("resourceMkdir", uri).await
    }

    pub async fn delete(&self, uri: &str, recursive: bool) -> Answer {
        self.call(
            "resourceDelete",
            json!({ "uri": uri, "recursive": recursive }),
        )
        .await
    }

    pub async fn rename(&self, source: &str, destination: &str) -> Answer {
        self.call(
            "resourceMove",
            json!({ "source": source, "destination": destination }),
        )
        .await
    }

    pub async fn copy(&self, source: &str, destination: &str) -> Answer {
        self.call(
            "resourceCopy",
            json!({ "source": source, "destination": destination }),
        )
        .await
    }

    /// Gives the channel. It is recursive unless `options` says not.
    pub async fn create_watch(&self, uri: &str, options: Value) -> Answer<String> {
        let params = merged(json!({ "uri": uri, "recursive": true }), options);
        Ok(self.call("createResourceWatch", params).await?["channel"]
            .as_str()
            .unwrap()
            .to_owned())
    }

    pub async fn subscribe(&self, channel: &str) -> Answer<Watching> {
        let subscription = self.ahp.attach_subscription(channel).await;
        let snapshot = self
            .call("subscribe", json!({ "channel": channel }))
            .await?["snapshot"]
            .take();
        Ok(Watching::new(subscription, snapshot))
    }

    pub async fn watch_with(&self, uri: &str, options: Value) -> Watching {
        self.subscribe(&self.create_watch(uri, options).await.unwrap())
            .await
            .unwrap()
    }

    pub async fn watch(&self, uri: &str) -> Watching {
        self.watch_with(uri, json!({})).await
    }
}
