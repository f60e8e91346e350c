//! HTTP bodies that are held to the byte budget.

use alcove_core::resource::{Error, Limits, Reason, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use axum::body::Body;
use futures_util::StreamExt;
use tokio::time::timeout;

/// A response body that holds its reservation until its last byte is sent.
pub(super) struct ReservedBody(pub Reserved<Vec<u8>>);

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0.value
    }
}

/// Reads a whole body, and reserves its bytes as they arrive.
pub(super) async fn receive(
    body: Body,
    budget: &ConnectionBudget,
    limits: &Limits,
) -> Result<Reserved<Vec<u8>>> {
    let stall = limits.stall;
    let stalled = |_| {
        Error::timed_out(format!(
            "no more of the call arrived for {stall} (limits.stall)"
        ))
    };

    let mut chunks = body.into_data_stream();
    let mut value = Vec::new();
    let mut reservation = Reservation::default();
    while let Some(chunk) = timeout(stall.0, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(Error::invalid)?;
        if value.len() + chunk.len() > limits.message.bytes() {
            let limit = limits.message;
            let message = format!("the call is too large: the limit is {limit} (limits.message)");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        reservation.merge(budget.try_reserve(chunk.len())?);
        value.extend_from_slice(&chunk);
    }
    Ok(Reserved { value, reservation })
}
