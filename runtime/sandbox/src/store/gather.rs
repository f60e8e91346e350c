//! Makes a whole content of a stream.

use alcove_core::resource::{ByteStream, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use futures_util::TryStreamExt;

/// Returns all of `body`, which has `size` bytes if that is given. `check_size` sees each size
/// before it is reserved or allocated.
pub(super) async fn gather(
    mut body: ByteStream,
    size: Option<u64>,
    budget: &ConnectionBudget,
    check_size: impl Fn(u64) -> Result<()>,
) -> Result<Reserved<Vec<u8>>> {
    let mut data = Vec::new();
    let mut reservation = Reservation::default();
    let mut reserved = 0;
    if let Some(size) = size {
        check_size(size)?;
        reserved = size as usize;
        reservation = budget.reserve(reserved).await?;
        data.reserve_exact(reserved);
    }

    while let Some(chunk) = body.try_next().await? {
        let total = data.len() + chunk.len();
        if total > reserved {
            check_size(total as u64)?;
            reservation.merge(budget.try_reserve(total - reserved)?);
            reserved = total;
        }
        data.extend_from_slice(&chunk);
    }
    Ok(Reserved {
        value: data,
        reservation,
    })
}
