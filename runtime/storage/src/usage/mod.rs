//! What has been charged to whom.

mod index;
mod ledger;
mod meter;
mod record;

pub use self::ledger::Ledger;
pub use self::meter::{UsageCounter, principal};
