//! What has been charged to whom.

mod index;
mod ledger;
mod meter;
mod record;

pub(crate) use self::ledger::Ledger;
pub(crate) use self::meter::{Meter, principal};
