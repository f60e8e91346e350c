//! Carries a long list through the official client as text, so that it is parsed only once.
//!
//! That client builds a tree of JSON values from each answer, and copies it twice. For a listing or
//! a search's results, that takes several times as long as the host takes to find them.

use ahp::TransportMessage;
use ahp_types::messages::{JsonRpcMessage, JsonRpcSuccessResponse, JsonRpcVersion};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// How an Alcove begins such results. Any other answer merely takes the slower way.
const BEGINNINGS: [&str; 2] = [r#""result":{"entries":"#, r#""result":{"search":"#];

/// The bytes at the start of an answer in which its result has begun.
const HEAD_BYTES: usize = 80;

/// The only key of the object that stands for a result.
const UNPARSED: &str = "alcovectl.unparsed";

#[derive(Deserialize)]
struct Answer<'a> {
    id: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

/// Returns a message from the host in the form that the official client is given.
pub(super) fn wrap(text: &str) -> TransportMessage {
    let head = text.get(..HEAD_BYTES).unwrap_or_default();
    if BEGINNINGS.iter().any(|beginning| head.contains(beginning))
        && let Ok(Answer { id, result }) = serde_json::from_str(text)
    {
        let response = JsonRpcSuccessResponse {
            jsonrpc: JsonRpcVersion::V2,
            id,
            result: json!({ UNPARSED: result.get() }),
        };
        return TransportMessage::Parsed(JsonRpcMessage::SuccessResponse(response));
    }
    TransportMessage::Text(text.to_owned())
}

/// A result as it has come through the official client.
pub(super) struct Carried(pub Value);

impl Carried {
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match self.0[UNPARSED].as_str() {
            Some(json) => serde_json::from_str(json),
            None => T::deserialize(&self.0),
        }
    }

    pub fn into_value(self) -> serde_json::Result<Value> {
        if self.0[UNPARSED].is_string() {
            return self.parse();
        }
        Ok(self.0)
    }
}
