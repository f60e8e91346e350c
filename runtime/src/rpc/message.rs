//! JSON-RPC's envelope.
//!
//! A message can hold a whole resource, so it is never parsed into a tree. Parsing only finds
//! where the envelope's parts are, and whoever knows the method parses the params from there.

use std::fmt::Display;
use std::ops::Range;

use ahp_types::errors::json_rpc_error_codes::{INVALID_REQUEST, PARSE_ERROR};
use alcove_core::resource::Error;
use alcove_core::sync::Reservation;
use alcove_core::text::truncated;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// An id is repeated in the answer, which is not paid for, so it must be short.
const MAX_ID: usize = 128;

/// The same holds for a message that quotes its request.
const MAX_PROTOCOL_MESSAGE: usize = 1024;

/// The id of an answer to a message whose own id could not be read.
const NO_ID: &str = "null";

/// Why a request is answered with an error.
pub(super) enum Failure {
    Host(Error),
    /// The JSON of an error whose code belongs to the protocol, and to no kind of the host's.
    Protocol(String),
}

impl Failure {
    pub fn protocol(code: i32, message: impl Display, data: Option<Value>) -> Self {
        let message = truncated(message.to_string(), MAX_PROTOCOL_MESSAGE);
        let mut error = json!({ "code": code, "message": message });
        if let Some(data) = data {
            error["data"] = data;
        }
        Self::Protocol(error.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Host(error)
    }
}

/// One message, with where its parts are in its text.
pub(super) struct Message {
    text: String,
    id: Option<Range<usize>>,
    pub body: Body,
    pub reservation: Reservation,
}

pub(super) enum Body {
    /// A request, or with no id a notification.
    Call {
        method: String,
        params: Option<Range<usize>>,
    },
    Result(Range<usize>),
    Error(Range<usize>),
}

/// Text that is no JSON-RPC message.
pub(super) struct Malformed {
    /// The id to answer under.
    pub id: String,
    pub failure: Failure,
}

impl Malformed {
    fn new(id: Option<&RawValue>, code: i32, why: impl Display) -> Self {
        Self {
            id: id.map_or(NO_ID, RawValue::get).to_owned(),
            failure: Failure::protocol(code, why, None),
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// A `result` of `null` is a result, which serde would otherwise take for a missing one.
fn even_if_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl<'a> Envelope<'a> {
    fn parse(text: &'a str) -> Result<Self, Malformed> {
        let envelope: Self = serde_json::from_str(text).map_err(|error| {
            let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
            let code = if is_json {
                INVALID_REQUEST
            } else {
                PARSE_ERROR
            };
            Malformed::new(None, code, format_args!("not a JSON-RPC message: {error}"))
        })?;

        // Serde would also take an array for a struct.
        let is_object = text.trim_start().starts_with('{');
        if !is_object || envelope.id.is_some_and(|id| !is_id(id.get())) {
            let why = "a message is one object, whose id is a number or a short string";
            return Err(Malformed::new(None, INVALID_REQUEST, why));
        }

        if !envelope.jsonrpc.is_some_and(is_version_2) {
            // An answer's id is one of ours, and would name a request that the client never made.
            let is_answer = envelope.result.is_some() || envelope.error.is_some();
            let id = if is_answer { None } else { envelope.id };
            return Err(Malformed::new(
                id,
                INVALID_REQUEST,
                "`jsonrpc` must be \"2.0\"",
            ));
        }
        Ok(envelope)
    }
}

fn is_version_2(version: &RawValue) -> bool {
    // The first test spares an allocation. The second allows for escapes.
    version.get() == "\"2.0\""
        || serde_json::from_str::<String>(version.get()).is_ok_and(|text| text == "2.0")
}

fn is_id(id: &str) -> bool {
    id.len() <= MAX_ID && id.starts_with(|first| matches!(first, '0'..='9' | '-' | '"'))
}

impl Message {
    pub fn parse(bytes: Vec<u8>, reservation: Reservation) -> Result<Self, Malformed> {
        let text =
            String::from_utf8(bytes).map_err(|error| Malformed::new(None, PARSE_ERROR, error))?;
        let envelope = Envelope::parse(&text)?;

        let range_of = |part: &RawValue| {
            let start = part.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + part.get().len()
        };
        let method = envelope.method.map(|json| serde_json::from_str(json.get()));
        let body = match (method, envelope.result, envelope.error) {
            (Some(Ok(method)), _, _) => Body::Call {
                method,
                params: envelope.params.map(range_of),
            },
            (None, _, Some(error)) => Body::Error(range_of(error)),
            (None, Some(result), None) => Body::Result(range_of(result)),
            _ => {
                let why = "a request needs a method, as a string";
                return Err(Malformed::new(envelope.id, INVALID_REQUEST, why));
            }
        };
        Ok(Self {
            id: envelope.id.map(range_of),
            body,
            text,
            reservation,
        })
    }

    /// Returns the id as JSON.
    pub fn id(&self) -> Option<&str> {
        Some(&self.text[self.id.clone()?])
    }

    /// Returns the method, which is empty for an answer.
    pub fn method(&self) -> &str {
        match &self.body {
            Body::Call { method, .. } => method,
            Body::Result(_) | Body::Error(_) => "",
        }
    }

    /// Returns the JSON of its params, its result or its error.
    pub fn json(&self) -> &str {
        match &self.body {
            Body::Call { params, .. } => params.clone().map_or("{}", |range| &self.text[range]),
            Body::Result(range) | Body::Error(range) => &self.text[range.clone()],
        }
    }

    /// Parses [`Self::json`], which must be an object. The error names the field that is wrong.
    pub fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let json = self.json();
        if !json.starts_with('{') {
            return Err(Error::invalid("params must be an object"));
        }
        serde_json::from_str(json).map_err(|error| {
            // Keeping track of the field costs time, so only a second, failing, pass does it.
            let mut track = serde_path_to_error::Track::new();
            let mut again = serde_json::Deserializer::from_str(json);
            let _ = T::deserialize(serde_path_to_error::Deserializer::new(
                &mut again, &mut track,
            ));

            let method = self.method();
            Error::invalid(format!(
                "bad params for {method}, at {}: {error}",
                track.path()
            ))
        })
    }
}

/// The id of a message that was too large to keep.
#[derive(Debug, PartialEq)]
pub(super) enum RecoveredId {
    OfRequest(String),
    OfAnswer(String),
}

/// Looks for the id in the two ends of a message that was too large to keep.
pub(super) fn id_in_ends(ends: &[u8]) -> Option<RecoveredId> {
    let ends = String::from_utf8_lossy(ends);
    let inside = ends.trim().strip_prefix('{')?.strip_suffix('}')?;

    // The envelope's own fields stand before its one inner object opens, or after it closes.
    let before = inside.split('{').next()?;
    let after = inside.rsplit('}').next()?;
    let own_fields = format!("{before},{after}");

    let (_, after_key) = own_fields.split_once("\"id\"")?;
    let value = after_key.trim_start().strip_prefix(':')?;
    let id = Value::deserialize(&mut serde_json::Deserializer::from_str(value)).ok()?;
    let id = id.to_string();
    if !is_id(&id) {
        None
    } else if own_fields.contains("\"method\"") {
        Some(RecoveredId::OfRequest(id))
    } else {
        Some(RecoveredId::OfAnswer(id))
    }
}

/// Returns the text of a successful answer up to its result. After the result comes a `}`.
pub(super) fn answer_head(id: &str) -> String {
    // There is room for the start of a result too.
    let mut head = String::with_capacity(128);
    head.extend([r#"{"jsonrpc":"2.0","id":"#, id, r#","result":"#]);
    head
}

/// Returns the text of a request up to its params. After the params comes a `}`.
pub(super) fn request_head(id: u64, method: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":"#)
}

pub(super) fn answer(id: &str, result: impl Display) -> String {
    format!("{}{result}}}", answer_head(id))
}

pub(super) fn error_answer(id: &str, error: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub(super) fn notification(method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

#[cfg(test)]
mod tests {
    use super::RecoveredId::{OfAnswer, OfRequest};
    use super::id_in_ends;

    #[test]
    fn only_the_envelopes_own_id_counts() {
        for (ends, found) in [
            (
                r#"{"id":3,"method":"m","params":{"data":"aazz"}}"#,
                Some(OfRequest("3".into())),
            ),
            (
                r#"{"params":{"_meta":{"id":7},"data":"aazz"},"method":"m","id": "x"}"#,
                Some(OfRequest("\"x\"".into())),
            ),
            (
                r#"{"id":4,"result":{"method":"m","data":"aazz"}}"#,
                Some(OfAnswer("4".into())),
            ),
            (r#"{"method":"m","params":{"id":7}}"#, None),
        ] {
            assert_eq!(id_in_ends(ends.as_bytes()), found);
        }
    }
}
