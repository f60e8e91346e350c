//! Carries a long list through the official client as text, so that it is parsed only once.
//!
//! That client builds a tree of JSON values from each answer, and copies it twice. For a listing or
//! a search's results, that takes several times as long as the host takes to find them.

use ahp::TransportMessage;
use ahp_types::messages::{JsonRpcMessage, JsonRpcSuccessResponse, JsonRpcVersion};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// How an Alcove begins such results. Any other answer merely takes the slower way.
const BEGINNINGS: [&str; 2] = [r#"{"entries":"#, r#"{"search":"#];

/// The only key of the object that stands for a result.
const UNPARSED: &str = "alcovectl.unparsed";

/// Returns a message from the host in the form that the official client is given.
pub(super) fn wrap(text: &str) -> TransportMessage {
    let Some((id, result)) = split_answer(text) else {
        return TransportMessage::Text(text.to_owned());
    };
    TransportMessage::Parsed(JsonRpcMessage::SuccessResponse(JsonRpcSuccessResponse {
        jsonrpc: JsonRpcVersion::V2,
        id,
        result: json!({ UNPARSED: result }),
    }))
}

/// Returns the id and the result of such an answer. JSON-RPC allows it no fourth member.
fn split_answer(text: &str) -> Option<(u64, &str)> {
    let members = text.strip_prefix(r#"{"jsonrpc":"2.0","id":"#)?;
    let (id, rest) = members.strip_suffix('}')?.split_once(',')?;
    let result = rest.strip_prefix(r#""result":"#)?;
    let is_long = BEGINNINGS.iter().any(|it| result.starts_with(it));
    is_long.then_some((id.parse().ok()?, result))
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
