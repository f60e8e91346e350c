//! JSON-RPC's envelope.

use std::fmt::Display;
use std::ops::Range;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use alcove_core::resource::Error;
use alcove_core::sync::Reservation;
use alcove_core::text::truncated;

pub(super) const PARSE_ERROR: i32 = -32700;
pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const NO_SESSION: i32 = -32001;
pub(super) const NO_AGENT: i32 = -32002;
pub(super) const TAKEN: i32 = -32003;
pub(super) const NO_VERSION: i32 = -32005;
const MAX_ID: usize = 128;

/// The `error` of an answer.
pub(super) enum Failure {
    Ours(Error),
    /// JSON: with one of the protocol's own codes, or as another client gave it.
    Verbatim(String),
}

impl Failure {
    pub fn coded(code: i32, message: impl Display, data: Option<Value>) -> Self {
        let mut error = json!({ "code": code, "message": truncated(message.to_string(), 1024) });
        data.into_iter().for_each(|data| error["data"] = data);
        Self::Verbatim(error.to_string())
    }

    pub fn code(&self) -> i32 {
        match self {
            Self::Ours(error) => error.kind().code(),
            Self::Verbatim(json) => serde_json::from_str::<Value>(json)
                .ok()
                .and_then(|error| error["code"].as_i64())
                .unwrap_or(-1) as i32,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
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
    Call {
        method: String,
        params: Option<Range<usize>>,
    },
    Result(Range<usize>),
    Error(Range<usize>),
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

fn even_if_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Message {
    /// The error comes with the id to answer under.
    pub fn parse(bytes: Vec<u8>, reservation: Reservation) -> Result<Self, (String, Failure)> {
        let refuse =
            |id: &str, code, why: &dyn Display| (id.to_owned(), Failure::coded(code, why, None));
        let text = String::from_utf8(bytes).map_err(|error| refuse("null", PARSE_ERROR, &error))?;
        let envelope: Envelope = serde_json::from_str(&text).map_err(|error| {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            refuse(
                "null",
                if is_json {
                    INVALID_REQUEST
                } else {
                    PARSE_ERROR
                },
                &format_args!("not a JSON-RPC message: {error}"),
            )
        })?;
        if !text.trim_start().starts_with('{') || envelope.id.is_some_and(|id| !is_id(id.get())) {
            return Err(refuse(
                "null",
                INVALID_REQUEST,
                &"a message is one object, whose id is a number or a short string",
            ));
        }
        let is_version_2 = |version: &RawValue| {
            version.get() == "\"2.0\""
                || serde_json::from_str::<String>(version.get()).is_ok_and(|text| text == "2.0")
        };
        if !envelope.jsonrpc.is_some_and(is_version_2) {
            // The id of an answer is one of ours, and would name a request that the client never made.
            let id = envelope
                .id
                .filter(|_| envelope.result.is_none() && envelope.error.is_none());
            return Err(refuse(
                id.map_or("null", RawValue::get),
                INVALID_REQUEST,
                &"`jsonrpc` must be \"2.0\"",
            ));
        }
        let place = |part: &RawValue| {
            let start = part.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + part.get().len()
        };
        let body = match (
            envelope
                .method
                .map(|method| serde_json::from_str(method.get())),
            envelope.result,
            envelope.error,
        ) {
            (Some(Ok(method)), ..) => Body::Call {
                method,
                params: envelope.params.map(place),
            },
            (None, _, Some(error)) => Body::Error(place(error)),
            (None, Some(result), None) => Body::Result(place(result)),
            _ => {
                return Err(refuse(
                    envelope.id.map_or("null", RawValue::get),
                    INVALID_REQUEST,
                    &"a request needs a method, as a string",
                ));
            }
        };
        Ok(Self {
            id: envelope.id.map(place),
            body,
            text,
            reservation,
        })
    }

    pub fn id(&self) -> Option<&str> {
        self.id.clone().map(|id| &self.text[id])
    }

    pub fn method(&self) -> &str {
        if let Body::Call { method, .. } = &self.body {
            method
        } else {
            ""
        }
    }

    /// Its params, result or error.
    pub fn json(&self) -> &str {
        match &self.body {
            Body::Call { params: None, .. } => "{}",
            Body::Call {
                params: Some(part), ..
            }
            | Body::Result(part)
            | Body::Error(part) => &self.text[part.clone()],
        }
    }

    pub fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        if !self.json().starts_with('{') {
            return Err(Error::invalid("params must be an object"));
        }
        serde_json::from_str(self.json()).map_err(|error| {
            // Keeping track of the field costs time, so it is done only for a second, failing, pass.
            let (mut track, mut again) = (
                serde_path_to_error::Track::new(),
                serde_json::Deserializer::from_str(self.json()),
            );
            let _ = std::marker::PhantomData::<T>.deserialize(
                serde_path_to_error::Deserializer::new(&mut again, &mut track),
            );
            Error::invalid(format!(
                "bad params for {}, at {}: {error}",
                self.method(),
                track.path()
            ))
        })
    }
}

/// The id in the two ends of a message that was too large to keep, and whether it is a request's.
pub(super) fn id_in_ends(ends: &[u8]) -> Option<(String, bool)> {
    let ends = String::from_utf8_lossy(ends);
    // The envelope's own fields stand before its one inner object opens, or after it closes.
    let inside = ends.trim().strip_prefix('{')?.strip_suffix('}')?;
    let outer = [inside.split('{').next()?, inside.rsplit('}').next()?].join(",");
    let value = outer
        .split_once("\"id\"")?
        .1
        .trim_start()
        .strip_prefix(':')?;
    let id = Value::deserialize(&mut serde_json::Deserializer::from_str(value))
        .ok()?
        .to_string();
    is_id(&id).then(|| (id, outer.contains("\"method\"")))
}

fn is_id(id: &str) -> bool {
    id.len() <= MAX_ID
        && id.starts_with(|first: char| first.is_ascii_digit() || "-\"".contains(first))
}

/// The text of a successful answer up to its result, after which comes a `}`.
pub(super) fn answer_head(id: &str) -> String {
    let mut head = String::with_capacity(128);
    head.extend([r#"{"jsonrpc":"2.0","id":"#, id, r#","result":"#]);
    head
}

pub(super) fn answer(id: &str, result: impl Display) -> String {
    format!("{}{result}}}", answer_head(id))
}

pub(super) fn refusal(id: &str, error: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub(super) fn notification(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_envelopes_own_id_counts() {
        for (ends, found) in [
            (
                r#"{"id":3,"method":"m","params":{"data":"aazz"}}"#,
                Some(("3", true)),
            ),
            (
                r#"{"params":{"_meta":{"id":7},"data":"aazz"},"method":"m","id": "x"}"#,
                Some(("\"x\"", true)),
            ),
            (
                r#"{"id":4,"result":{"method":"m","data":"aazz"}}"#,
                Some(("4", false)),
            ),
            (r#"{"method":"m","params":{"id":7}}"#, None),
        ] {
            assert_eq!(
                super::id_in_ends(ends.as_bytes()),
                found.map(|(id, is_request)| (id.to_owned(), is_request))
            );
        }
    }
}
