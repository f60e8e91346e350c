//! The share of a credential's headroom that one write has taken.

use alcove_core::resource::Result;
use parking_lot::Mutex;

use super::Bucket;
use super::commit::PutError;
use crate::bridge::Held;
use crate::bridge::credential::HeadroomReservation;

/// Headroom that stays spent unless it is refunded.
pub(super) struct Headroom {
    credential: Held,
    taken: Mutex<Vec<HeadroomReservation>>,
}

impl Headroom {
    pub fn of(bucket: &Bucket) -> Self {
        Self {
            credential: bucket.credential.clone(),
            taken: Mutex::default(),
        }
    }

    /// Takes `bytes` for a write of one request, and awaits the write only if there are so many.
    pub async fn spend(
        bucket: &Bucket,
        bytes: u64,
        write: impl Future<Output = Result<String, PutError>>,
    ) -> Result<String> {
        let reservation = bucket.credential.reserve_headroom(bytes).await?;
        let outcome = write.await;
        if let Err(PutError::NotStored(_)) = outcome {
            reservation.refund();
        }
        Ok(outcome?)
    }

    /// Takes `bytes`, or refuses before they are sent.
    pub async fn take(&self, bytes: u64) -> Result<()> {
        let reservation = self.credential.reserve_headroom(bytes).await?;
        self.taken.lock().push(reservation);
        Ok(())
    }

    /// Gives back all that was taken, once it is certain that none of it is stored.
    pub fn refund(&self) {
        for reservation in self.taken.lock().drain(..) {
            reservation.refund();
        }
    }
}
