//! The share of a credential's headroom that one write has taken.

use alcove_core::resource::Result;
use parking_lot::Mutex;

use super::Bucket;
use crate::bridge::Held;
use crate::bridge::credential::HeadroomReservation;

/// Headroom that stays spent unless it is refunded. S3's keys have none, so there it does nothing.
pub(super) struct Headroom {
    credential: Option<Held>,
    taken: Mutex<Vec<HeadroomReservation>>,
}

impl Headroom {
    pub fn of(bucket: &Bucket) -> Self {
        Self {
            credential: bucket.cloud.bearer_credential().cloned(),
            taken: Mutex::default(),
        }
    }

    /// Takes `bytes`, or refuses before they are sent.
    pub async fn take(&self, bytes: u64) -> Result<()> {
        if let Some(credential) = &self.credential {
            // The token comes first, since a refresh may bring a new figure for the headroom.
            credential.token().await?;
            let reservation = credential.reserve_headroom(bytes)?;
            self.taken.lock().push(reservation);
        }
        Ok(())
    }

    /// Gives back all that was taken, once it is certain that none of it is stored.
    pub fn refund(&self) {
        let taken = std::mem::take(&mut *self.taken.lock());
        if let Some(credential) = &self.credential {
            for reservation in &taken {
                credential.refund_headroom(reservation);
            }
        }
    }
}
