//! The fuzz targets of the ways in. That for JSON-RPC's envelope is here.

use alcove_core::sync::Reservation;
use serde::de::IgnoredAny;

#[cfg(feature = "console")]
pub(crate) use super::console::fuzz::markdown;
pub(crate) use super::dav::fuzz::webdav;
pub(crate) use super::frames::fuzz::frames;
use super::message::{Failure, Malformed, Message, answer, error_answer, id_in_ends};

/// Panics unless the answer to `input`, whatever that is, would be JSON.
pub(crate) fn envelope(input: &[u8]) {
    id_in_ends(input);
    let reply = match Message::parse(input.to_vec(), Reservation::default()) {
        Ok(message) => {
            let _ = message.params::<serde_json::Value>();
            answer(message.id().unwrap_or("null"), message.json())
        }
        Err(Malformed { id, failure }) => match failure {
            Failure::Protocol(error) => error_answer(&id, error),
            Failure::Host(error) => panic!("not one of JSON-RPC's own codes: {error}"),
        },
    };
    let parsed = serde_json::from_str::<IgnoredAny>(&reply);
    assert!(parsed.is_ok(), "{reply}");
}
