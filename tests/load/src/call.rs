//! A request, together with the response that it must get. Every workload is made of these, so no
//! figure is ever taken from wrong responses.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::{Result, ensure};

/// The channel of every request that does not name another.
const ROOT_CHANNEL: &str = "ahp-root://";

/// The bytes of a file, which many calls can share without a copy.
pub type Content = Arc<[u8]>;

/// A request and its expected response. It has no id, so it can be sent any number of times.
#[derive(Clone)]
pub struct Call {
    method: &'static str,
    params: Value,
    expected: Expected,
}

/// The response that a call must get.
#[derive(Clone)]
enum Expected {
    /// Any result will do.
    Success,
    /// The result must hold these bytes.
    Content(Content),
    /// The result must list the files with these names, which are sorted.
    Entries(Arc<[String]>),
    /// The response must be an error whose message contains this text.
    Refusal(&'static str),
}

impl Call {
    /// Returns a call that must succeed, with any result.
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

    fn expecting(self, expected: Expected) -> Self {
        Self { expected, ..self }
    }

    pub fn initialize(client_id: &str) -> Self {
        let params = json!({ "protocolVersions": ["1.0.0", "0.9.0"], "clientId": client_id });
        Self::new("initialize", params)
    }

    pub fn ping() -> Self {
        Self::new("ping", json!({}))
    }

    /// Returns a call whose only parameter is `uri`, and which must succeed with any result.
    pub fn with_uri(method: &'static str, uri: &str) -> Self {
        Self::new(method, json!({ "uri": uri }))
    }

    /// Returns a read that must yield `content`.
    pub fn read(uri: &str, content: impl Into<Content>) -> Self {
        let content = content.into();
        let encoding = if str::from_utf8(&content).is_ok() {
            "utf-8"
        } else {
            "base64"
        };
        let params = json!({ "uri": uri, "encoding": encoding });
        Self::new("resourceRead", params).expecting(Expected::Content(content))
    }

    /// Returns a read that must be refused with a message that contains `cause`. An empty `cause`
    /// accepts any refusal.
    pub fn failing_read(uri: &str, cause: &'static str) -> Self {
        Self::with_uri("resourceRead", uri).expecting(Expected::Refusal(cause))
    }

    /// Returns a listing that must yield exactly these files. Folders in it are ignored.
    pub fn list(uri: &str, sorted_names: &[String]) -> Self {
        Self::with_uri("resourceList", uri).expecting(Expected::Entries(sorted_names.into()))
    }

    pub fn write(uri: &str, content: &[u8]) -> Self {
        let params = match str::from_utf8(content) {
            Ok(text) => json!({ "uri": uri, "encoding": "utf-8", "data": text }),
            Err(_) => json!({ "uri": uri, "encoding": "base64", "data": BASE64.encode(content) }),
        };
        Self::new("resourceWrite", params)
    }

    pub fn append(uri: &str, content: &[u8]) -> Self {
        let mut call = Self::write(uri, content);
        call.params["mode"] = "append".into();
        call
    }

    pub fn copy(source: &str, destination: &str) -> Self {
        let params = json!({ "source": source, "destination": destination });
        Self::new("resourceCopy", params)
    }

    pub fn rename(source: &str, destination: &str) -> Self {
        let params = json!({ "source": source, "destination": destination });
        Self::new("resourceMove", params)
    }

    /// Returns a call that creates a recursive watch.
    pub fn create_watch(uri: &str) -> Self {
        let params = json!({ "uri": uri, "recursive": true });
        Self::new("createResourceWatch", params)
    }

    /// Returns a call that creates a token which reads `root` alone, less `hidden_globs`.
    pub fn create_token(root: &str, hidden_globs: &[&str]) -> Self {
        let params = json!({ "read": [root], "hide": hidden_globs });
        Self::new("alcove/createToken", params)
    }

    pub fn subscribe(channel: &Value) -> Self {
        Self::new("subscribe", json!({ "channel": channel }))
    }

    /// Returns the JSON-RPC request with this `id`.
    pub fn to_json(&self, id: u64) -> String {
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{}}}"#,
            self.method, self.params
        )
    }

    /// Fails unless `response` is the one that this call must get.
    pub fn check(&self, response: &Value) -> Result {
        if let Err(error) = self.expected.check(response) {
            let uri = self.params["uri"].as_str().unwrap_or_default();
            return Err(format!("{} {uri}: {error}", self.method).into());
        }
        Ok(())
    }
}

impl Expected {
    fn check(&self, response: &Value) -> Result {
        if let Some(message) = refusal_message(response) {
            let Self::Refusal(cause) = self else {
                return Err(format!("refused: {message}").into());
            };
            ensure!(
                message.contains(cause),
                "refused without naming {cause:?}: {message}"
            );
            return Ok(());
        }

        match self {
            Self::Success => {
                ensure!(response.get("result").is_some(), "the answer has no result");
                Ok(())
            }
            Self::Content(expected) => check_content(&response["result"], expected),
            Self::Entries(expected) => check_entries(&response["result"], expected),
            Self::Refusal(_) => Err("it was not refused".into()),
        }
    }
}

fn check_content(result: &Value, expected: &[u8]) -> Result {
    let found = decode_content(result)?;
    ensure!(
        found == expected,
        "wrong content, of {} bytes for {}",
        found.len(),
        expected.len()
    );
    Ok(())
}

fn check_entries(result: &Value, expected: &[String]) -> Result {
    let entries = result["entries"]
        .as_array()
        .ok_or("the answer has no entries")?;
    let mut names: Vec<_> = entries
        .iter()
        .filter(|entry| entry["type"] == "file")
        .filter_map(|entry| entry["name"].as_str())
        .collect();
    names.sort_unstable();

    ensure!(
        names == expected,
        "wrong entries, {} files for {}",
        names.len(),
        expected.len()
    );
    Ok(())
}

/// Returns the error message in `response`, or `None` if the call succeeded.
pub fn refusal_message(response: &Value) -> Option<&str> {
    let error = response.get("error")?;
    Some(error["message"].as_str().unwrap_or_default())
}

/// Returns the bytes in the `result` of a read.
pub fn decode_content(result: &Value) -> Result<Vec<u8>> {
    let data = result["data"].as_str().ok_or("the answer has no data")?;
    if result["encoding"] == "base64" {
        Ok(BASE64.decode(data)?)
    } else {
        Ok(data.into())
    }
}
