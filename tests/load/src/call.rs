//! A request, together with the answer that it must get.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::{Result, ensure};

const ROOT_CHANNEL: &str = "ahp-root://";

pub type Bytes = Arc<[u8]>;

#[derive(Clone)]
pub struct Call {
    method: &'static str,
    params: Value,
    expected: Expected,
}

#[derive(Clone)]
enum Expected {
    Success,
    Content(Bytes),
    /// The sorted names of files.
    Entries(Arc<[String]>),
    /// A refusal whose message holds this.
    Refusal(&'static str),
}

impl Call {
    pub fn new(method: &'static str, mut params: Value) -> Self {
        if params["channel"].is_null() {
            params["channel"] = ROOT_CHANNEL.into();
        }
        Self {
            method,
            params,
            expected: Expected::Success,
        }
    }

    pub fn initialize(client_id: &str) -> Self {
        Self::new(
            "initialize",
            json!({ "protocolVersions": ["1.0.0", "0.9.0"], "clientId": client_id }),
        )
    }

    pub fn ping() -> Self {
        Self::new("ping", json!({}))
    }

    pub fn on(method: &'static str, uri: &str) -> Self {
        Self::new(method, json!({ "uri": uri }))
    }

    pub fn read(uri: &str, content: impl Into<Bytes>) -> Self {
        let content = content.into();
        let encoding = if str::from_utf8(&content).is_ok() {
            "utf-8"
        } else {
            "base64"
        };
        let call = Self::new("resourceRead", json!({ "uri": uri, "encoding": encoding }));
        Self {
            expected: Expected::Content(content),
            ..call
        }
    }

    pub fn failing_read(uri: &str, cause: &'static str) -> Self {
        Self {
            expected: Expected::Refusal(cause),
            ..Self::on("resourceRead", uri)
        }
    }

    pub fn list(uri: &str, sorted_names: &[String]) -> Self {
        Self {
            expected: Expected::Entries(sorted_names.into()),
            ..Self::on("resourceList", uri)
        }
    }

    pub fn write(uri: &str, content: &[u8]) -> Self {
        let (encoding, data) = match str::from_utf8(content) {
            Ok(text) => ("utf-8", text.to_owned()),
            Err(_) => ("base64", BASE64.encode(content)),
        };
        Self::new(
            "resourceWrite",
            json!({ "uri": uri, "encoding": encoding, "data": data }),
        )
    }

    pub fn append(uri: &str, content: &[u8]) -> Self {
        let mut call = Self::write(uri, content);
        call.params["mode"] = "append".into();
        call
    }

    pub fn copy(source: &str, destination: &str) -> Self {
        Self::new(
            "resourceCopy",
            json!({ "source": source, "destination": destination }),
        )
    }

    pub fn rename(source: &str, destination: &str) -> Self {
        Self::new(
            "resourceMove",
            json!({ "source": source, "destination": destination }),
        )
    }

    pub fn create_watch(uri: &str) -> Self {
        Self::new(
            "createResourceWatch",
            json!({ "uri": uri, "recursive": true }),
        )
    }

    pub fn subscribe(channel: &Value) -> Self {
        Self::new("subscribe", json!({ "channel": channel }))
    }

    pub fn message(&self, id: u64) -> String {
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{}}}"#,
            self.method, self.params
        )
    }

    pub fn check(&self, answer: &Value) -> Result {
        let subject = self.params["uri"].as_str().unwrap_or_default();
        self.expected
            .check(answer)
            .map_err(|error| format!("{} {subject}: {error}", self.method).into())
    }
}

impl Expected {
    fn check(&self, answer: &Value) -> Result {
        match (self, refusal(answer)) {
            (Self::Refusal(cause), Some(message)) => {
                ensure!(
                    message.contains(cause),
                    "refused without naming {cause:?}: {message}"
                )
            }
            (Self::Refusal(_), None) => return Err("it was not refused".into()),
            (_, Some(message)) => return Err(format!("refused: {message}").into()),
            (Self::Success, None) => {
                ensure!(answer.get("result").is_some(), "the answer has no result")
            }
            (Self::Content(wanted), None) => {
                let found = content(&answer["result"])?;
                ensure!(
                    *found == **wanted,
                    "wrong content, of {} bytes for {}",
                    found.len(),
                    wanted.len()
                );
            }
            (Self::Entries(wanted), None) => {
                let entries = answer["result"]["entries"]
                    .as_array()
                    .ok_or("the answer has no entries")?;
                let files = entries.iter().filter(|entry| entry["type"] == "file");
                let mut names: Vec<_> = files.filter_map(|entry| entry["name"].as_str()).collect();
                names.sort_unstable();
                ensure!(
                    names == **wanted,
                    "wrong entries, {} files for {}",
                    names.len(),
                    wanted.len()
                );
            }
        }
        Ok(())
    }
}

/// The message of an answer that is an error.
pub fn refusal(answer: &Value) -> Option<&str> {
    answer
        .get("error")
        .map(|error| error["message"].as_str().unwrap_or_default())
}

/// The bytes in the result of a read.
pub fn content(result: &Value) -> Result<Vec<u8>> {
    let data = result["data"].as_str().ok_or("the answer has no data")?;
    Ok(if result["encoding"] == "base64" {
        BASE64.decode(data)?
    } else {
        data.into()
    })
}
