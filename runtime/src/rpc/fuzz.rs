use serde::de::IgnoredAny;

use super::message::{Failure, Message, answer, id_in_ends, refusal};
use alcove_core::sync::Reservation;

/// Whatever comes, the answer to it is JSON.
pub(crate) fn envelope(input: &[u8]) {
    id_in_ends(input);
    let reply = match Message::parse(input.to_vec(), Reservation::default()) {
        Ok(message) => {
            let _ = message.params::<serde_json::Value>();
            answer(message.id().unwrap_or("null"), message.json())
        }
        Err((id, Failure::Verbatim(error))) => refusal(&id, error),
        Err((_, Failure::Ours(error))) => panic!("not one of JSON-RPC's own codes: {error}"),
    };
    assert!(
        serde_json::from_str::<IgnoredAny>(&reply).is_ok(),
        "{reply}"
    );
}
