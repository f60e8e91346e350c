//! The bodies of HTTP requests, held to `limits.stall` and to the byte budget.

use std::fmt;

use alcove_core::resource::{ByteStream, Error, Limits, Reason, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use alcove_core::units::{Size, TimeSpan};
use axum::body::Body;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

/// The source of a timeout that was the client's own fault.
#[derive(Debug)]
pub(super) struct Stalled(TimeSpan);

impl fmt::Display for Stalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "no more of the call arrived for {} (limits.stall)",
            self.0
        )
    }
}

impl std::error::Error for Stalled {}

/// Returns a body as a stream, which fails if the client hangs up or stops sending.
pub(super) fn chunks_of(body: Body, limits: &Limits) -> ByteStream {
    let stall = limits.stall;
    stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let Ok(next) = timeout(stall.0, chunks.try_next()).await else {
            let stalled = Stalled(stall);
            return Err(Error::timed_out(&stalled).with_source(stalled));
        };
        Ok(next.map_err(Error::invalid)?.map(|chunk| (chunk, chunks)))
    })
    .boxed()
}

/// Reads a whole body, and reserves its bytes as they arrive.
///
/// `limits.message` bounds it, and so does `route_limit` where a route has a lower one.
#[cfg_attr(
    not(any(feature = "cli", feature = "files-bridge")),
    expect(dead_code, reason = "only the bridge and MCP take whole bodies")
)]
pub(super) async fn receive(
    body: Body,
    budget: &ConnectionBudget,
    limits: &Limits,
    route_limit: Option<Size>,
) -> Result<Reserved<Vec<u8>>> {
    let (limit, key) = match route_limit {
        Some(limit) if limit.0 < limits.message.0 => (limit, ""),
        _ => (limits.message, " (limits.message)"),
    };

    let mut chunks = chunks_of(body, limits);
    let mut value = Vec::new();
    let mut reservation = Reservation::default();
    while let Some(chunk) = chunks.try_next().await? {
        if value.len() + chunk.len() > limit.bytes() {
            let message = format!("the call is too large: the limit is {limit}{key}");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        reservation.merge(budget.try_reserve(chunk.len())?);
        value.extend_from_slice(&chunk);
    }
    Ok(Reserved { value, reservation })
}
