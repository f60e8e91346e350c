//! The bodies of HTTP requests, held to `limits.stall` and to the byte budget.

use alcove_core::resource::{ByteStream, Error, Limits, Reason, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use axum::body::Body;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

/// Returns a body as a stream, which fails if the client hangs up or stops sending.
pub(super) fn chunks_of(body: Body, limits: &Limits) -> ByteStream {
    let stall = limits.stall;
    stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let Ok(next) = timeout(stall.0, chunks.try_next()).await else {
            return Err(Error::timed_out(format!(
                "no more of the call arrived for {stall} (limits.stall)"
            )));
        };
        Ok(next.map_err(Error::invalid)?.map(|chunk| (chunk, chunks)))
    })
    .boxed()
}

/// Reads a whole body, and reserves its bytes as they arrive.
#[cfg_attr(
    not(feature = "files-bridge"),
    expect(dead_code, reason = "only the bridge takes whole bodies")
)]
pub(super) async fn receive(
    body: Body,
    budget: &ConnectionBudget,
    limits: &Limits,
) -> Result<Reserved<Vec<u8>>> {
    let mut chunks = chunks_of(body, limits);
    let mut value = Vec::new();
    let mut reservation = Reservation::default();
    while let Some(chunk) = chunks.try_next().await? {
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
